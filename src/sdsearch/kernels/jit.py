"""The one compilation policy: serial, free of the GIL, and cached on disk."""

import logging
import threading
from collections.abc import Callable
from functools import cache, wraps
from pathlib import Path
from typing import Any

import numba
from numba.core import event

from sdsearch.files import sha256

log = logging.getLogger(__name__)

SOURCE_DIGEST = sha256(b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.glob("*.py")))))
"""Numba's own cache key misses a change to a callee in another file."""

_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}
_INLINE: dict[str, Any] = {"no_cpython_wrapper": True, "forceinline": True}
_compiling = threading.Lock()


def inlined(function: Callable[..., Any]) -> Callable[..., Any]:
    """A piece of a kernel, callable only from compiled code."""
    return numba.njit(**_OPTIONS, **_INLINE)(function)


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """An entry point. The first call fixes the argument types, so it compiles only once."""
    function.__qualname__ += f"_{SOURCE_DIGEST[:12]}"
    compiled = numba.njit(nogil=True, **_OPTIONS)(function)
    try:
        compiled.enable_caching()
    except RuntimeError:
        log.warning("No writable cache: set NUMBA_CACHE_DIR to compile once and not on each run.")

    @wraps(function)
    def call(*args: Any) -> Any:
        with _compiling:
            if not compiled.signatures:
                with event.install_listener("numba:compile", _Announcer()):
                    compiled.compile(tuple(map(numba.typeof, args)))
                compiled.disable_compile()
        return compiled(*args)

    return call


@cache
def _announce() -> None:
    log.warning("Compiling the engine. This happens once per installation and takes some seconds.")


class _Announcer(event.Listener):
    def on_start(self, event: Any) -> None:
        _announce()

    def on_end(self, event: Any) -> None:
        pass
