"""The errors that sdsearch raises on purpose. Each message says what to do next.

An error or a note is written once, with the command line's flags. In Python it shows the keyword
that each flag stands for, so "raise --max-toys" reads "raise `max_toys`".
"""

import importlib
import re
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType

KEYWORDS = {"--global": "global_p0", "--mass": "mass"}
"""Python's spelling of a flag, or of a flag with its value. Each declared option adds its own."""

_COMMAND_OR_FLAG = re.compile(
    r"sdsearch [a-z0-9-]+(?: --[a-z-]+)+"  # A command to type in a shell keeps its flags.
    r"|(?<![^\s(])(?P<flag>--[a-z][a-z-]*)"
    r"(?: (?P<name>[^\s=]+)=(?P<number>[-+\w.]*\w)| (?P<text>'[^']*')|(?P<value> [a-z-]+)?)"
    r"(?![\w/]|\.\w)"
)
_on_command_line = False


@contextmanager
def command_line(active: bool = True) -> Iterator[None]:
    """Within this, messages keep their flags."""
    global _on_command_line
    _on_command_line = active
    try:
        yield
    finally:
        _on_command_line = False


def on_command_line() -> bool:
    return _on_command_line


def _as_keyword(match: re.Match[str]) -> str:
    flag = match["flag"]
    if flag is None:
        return match[0]
    if match[0] in KEYWORDS:
        return f"`{KEYWORDS[match[0]]}`"
    keyword = KEYWORDS.get(flag, flag[2:].replace("-", "_"))
    if match["name"]:
        return f"`{keyword}={{{match['name']!r}: {match['number']}}}`"
    return f"`{keyword}={match['text']}`" if match["text"] else f"`{keyword}`{match['value'] or ''}"


def for_caller(text: str) -> str:
    """A message with its flags on the command line, and with their keywords in Python."""
    return text if _on_command_line else _COMMAND_OR_FLAG.sub(_as_keyword, text)


class SdsearchError(Exception):
    """Base class. The command line prints the message, with no traceback, and exits with 1."""

    def __str__(self) -> str:
        return for_caller(self.message())

    def __repr__(self) -> str:
        return f"{type(self).__name__}({str(self)!r})"

    def message(self) -> str:
        """The text as it was written, with flags."""
        return super().__str__()


class InputError(SdsearchError):
    """A file, workspace or config cannot be used as it is."""


class UsageError(SdsearchError):
    """The options are wrong or contradict each other. The command line exits with 2."""


class NoResultError(SdsearchError):
    """The input is valid, but no trustworthy number came out."""


def refuse_if(broken: object, message: str) -> None:
    if broken:
        raise UsageError(message)


def import_extra(module: str, extra: str, purpose: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise SdsearchError(
            f"{purpose} needs {module}, which is not installed. In a clone of sdsearch run: "
            f'pip install ".[{extra}]"   or, anywhere: pip install {module}'
        ) from error
