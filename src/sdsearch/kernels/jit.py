"""The one compilation policy: serial, free of the GIL, and cached on disk."""

import logging
import pickle
import threading
from collections.abc import Callable
from functools import cache, wraps
from pathlib import Path
from typing import Any

import numba
from numba.core import caching, event
from numba.extending import overload

from sdsearch.errors import SdsearchError
from sdsearch.files import sha256
from sdsearch.kernels.layout import PlainLayout

log = logging.getLogger(__name__)

SOURCE_DIGEST = sha256(b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.glob("*.py")))))
"""Numba's own cache key misses a change to a callee in another file."""

_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}
_INLINE: dict[str, Any] = {"no_cpython_wrapper": True, "forceinline": True}
_compiling = threading.Lock()


def inlined(function: Callable[..., Any]) -> Callable[..., Any]:
    """A piece of a kernel, callable only from compiled code."""
    return numba.njit(**_OPTIONS, **_INLINE)(function)


def extra(otherwise: Any = None) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """A piece that a `PlainLayout` has no use for. With one, it only returns `otherwise`."""

    def register(function: Callable[..., Any]) -> Callable[..., Any]:
        options: Any = _OPTIONS | _INLINE

        @overload(function, jit_options=options, strict=False)
        def choose(*args: Any) -> Callable[..., Any]:
            return (lambda *args: otherwise) if args[0].instance_class is PlainLayout else function

        return function

    return register


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """An entry point. It compiles once for each class of its first argument, with the types of
    the first such call."""
    function.__qualname__ += f"_{SOURCE_DIGEST[:12]}"
    compiled, ready = numba.njit(nogil=True, **_OPTIONS)(function), set()

    @wraps(function)
    def call(*args: Any) -> Any:
        if numba.config.DISABLE_JIT:  # type: ignore[attr-defined]
            raise SdsearchError(
                "NUMBA_DISABLE_JIT is set, and the engine runs only compiled. Unset it."
            )
        with _compiling:
            if type(args[0]) not in ready:
                compiled._can_compile = True
                with event.install_listener("numba:compile", _Announcer()):
                    _compile(compiled, tuple(map(numba.typeof, args)))
                compiled.disable_compile()
                ready.add(type(args[0]))
        return compiled(*args)

    return call


def _compile(function: Any, signature: tuple[Any, ...]) -> None:
    """Load a kernel from the cache, or compile it. Trouble with the cache only costs time."""
    try:
        function._cache = _QuickCache(function.py_func)
    except RuntimeError:
        _warn_once("No writable cache: set NUMBA_CACHE_DIR to compile once and not on each run.")
    try:
        try:
            function.compile(signature)
        except (pickle.UnpicklingError, EOFError):  # The cache is damaged.
            function._cache.flush()
            function.compile(signature)
    except OSError as error:
        _warn_once(
            f"Cannot keep the compiled engine in {function.stats.cache_path}: {error.strerror}. "
            "Set NUMBA_CACHE_DIR to another folder to compile once and not on each run."
        )
        function._cache.disable()
        function.compile(signature)


@cache
def _warn_once(message: str) -> None:
    log.warning(message)


class _QuickCache(caching.FunctionCache):
    """Numba's cache, without the half second of imports that only compiling needs.

    That is safe while kernels allocate no memory and call no linear algebra library.
    """

    def load_overload(self, signature: Any, context: Any) -> Any:
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)


class _Announcer(event.Listener):
    def on_start(self, event: Any) -> None:
        _warn_once(
            "Compiling the engine. Each part compiles once per installation, in some seconds."
        )

    def on_end(self, event: Any) -> None:
        pass
