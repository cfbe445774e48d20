"""Typed, immutable results and how they are stored."""

from importlib import import_module
from types import ModuleType


def __getattr__(name: str) -> ModuleType:
    """So that `sdsearch.results.store` needs no import of its own."""
    if name != "store":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return import_module(f"{__name__}.store")
