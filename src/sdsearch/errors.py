"""The errors that sdsearch raises on purpose. Each message says what to do next."""

import importlib
from types import ModuleType


class SdsearchError(Exception):
    """Base class. The command line prints the message, with no traceback, and exits with 1."""


class InputError(SdsearchError):
    """A file, workspace or config cannot be used as it is."""


class UsageError(SdsearchError):
    """The options are wrong or contradict each other. The command line exits with 2."""


class NoResultError(SdsearchError):
    """The input is valid, but no trustworthy number came out."""


def import_extra(module: str, extra: str, purpose: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise SdsearchError(
            f"{purpose} needs {module}, which is not installed. In a clone of sdsearch run: "
            f'pip install ".[{extra}]"   or, anywhere: pip install {module}'
        ) from error
