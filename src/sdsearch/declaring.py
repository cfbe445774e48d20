"""How an option is declared once, for Python, the command line and stored results.

An option is a field of a class that is marked with `@options`:

    cl: Annotated[float, Field(ge=0.5, lt=1), Option("The confidence level.")] = 0.95

Editors read its name, type and default as those of any dataclass. Pydantic checks and converts
its value, whether that is a Python object or the text after a flag.
"""

import dataclasses
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from os import PathLike
from types import SimpleNamespace
from typing import Any, Literal, TypeVar, dataclass_transform, get_args, get_origin, get_type_hints

from pydantic import BeforeValidator, ConfigDict, TypeAdapter, ValidationError

from sdsearch.errors import KEYWORDS, UsageError

T = TypeVar("T")


@dataclasses.dataclass(frozen=True)
class Option:
    """What help() and --help say of an option."""

    help: str
    metavar: str | None = None
    flags: tuple[str, ...] = ()
    """Its spellings on the command line, if not the keyword with dashes."""
    repeatable: bool = False
    python_only: bool = False
    checked: bool = True
    """False passes the value on as it is, for objects that pydantic cannot check."""


@dataclasses.dataclass(frozen=True)
class Declaration:
    """One field of a class of options."""

    name: str
    annotation: Any
    default: Any
    positional: bool

    @cached_property
    def type(self) -> Any:
        """The annotation without its checks and help."""
        if not self.option.checked:  # It may name classes that are not imported.
            return get_args(self.annotation)[0]
        return get_type_hints(SimpleNamespace(__annotations__={"it": self.annotation}))["it"]

    @property
    def option(self) -> Option:
        return [item for item in get_args(self.annotation) if isinstance(item, Option)][-1]

    @property
    def flags(self) -> tuple[str, ...]:
        return self.option.flags or ("--" + self.name.replace("_", "-"),)

    @property
    def flag(self) -> str:
        return self.flags[-1]

    @property
    def choices(self) -> tuple[str, ...]:
        return get_args(self.type) if get_origin(self.type) is Literal else ()

    @cached_property
    def _adapter(self) -> TypeAdapter[Any]:
        config = ConfigDict(allow_inf_nan=False, arbitrary_types_allowed=True)
        return TypeAdapter(self.annotation, config=config)

    def convert(self, value: Any) -> Any:
        if not self.option.checked:
            return value
        plain = value.tolist() if hasattr(value, "tolist") else value  # NumPy's types
        try:
            return self._adapter.validate_python(plain)
        except ValidationError as error:
            fault = error.errors()[0]
            reason = fault["msg"].removeprefix("Value error, ").rstrip(".")
            raise UsageError(f"{self.flag}: {reason}. It is {fault['input']!r:.80}.") from None


@dataclass_transform(
    frozen_default=True, kw_only_default=True, field_specifiers=(dataclasses.field,)
)
def options(cls: type[T]) -> type[T]:
    """Mark a class whose fields are options. It is a frozen dataclass that takes keywords."""
    cls = dataclasses.dataclass(frozen=True, kw_only=True, repr=False, eq=False)(cls)
    for name, declared in declarations(cls).items():
        if name not in vars(cls).get("__annotations__", ()):
            break  # The rest are inherited.
        flag = declared.flag
        KEYWORDS[flag] = f"{name}=True" if declared.type is bool else name
        KEYWORDS.update({f"{flag} {value}": f'{name}="{value}"' for value in declared.choices})
    return cls


def declarations(cls: Any) -> dict[str, Declaration]:
    """The options of a class: its own, and then those of each base in turn."""
    fields = {field.name: field for field in dataclasses.fields(cls)}
    names = [name for base in cls.__mro__ for name in vars(base).get("__annotations__", ())]
    return {
        field.name: Declaration(
            field.name,
            field.type,
            field.default_factory() if callable(field.default_factory) else field.default,
            positional=not field.kw_only,
        )
        for field in map(fields.get, names)
        if field
    }


def several(value: Any) -> tuple[Any, ...]:
    """A single name, path or number stands for a list of one."""
    single = isinstance(value, str | PathLike | Mapping) or not isinstance(value, Iterable)
    return (value,) if single else tuple(value)


def written_as(example: str, parse: Callable[[str], Any]) -> BeforeValidator:
    """Let an option be given as text, as the command line gives it."""

    def convert(value: Any) -> Any:
        try:
            return parse(value) if isinstance(value, str) else value
        except (ValueError, ZeroDivisionError):
            raise ValueError(f"Write it as {example}") from None

    return BeforeValidator(convert)


def assignments(example: str) -> BeforeValidator:
    """Let a mapping be given as texts of the form NAME=VALUE."""

    def convert(value: Any) -> Any:
        if isinstance(value, Mapping):
            return value
        pairs = [str(text).rpartition("=") for text in several(value)]
        if not all(name and assigned for name, _, assigned in pairs):
            raise ValueError(f"Write each as {example}")
        if len({name for name, _, _ in pairs}) < len(pairs):
            raise ValueError("Give each name once")
        return {name: assigned for name, _, assigned in pairs}

    return BeforeValidator(convert)


ONE_OR_MORE = BeforeValidator(several)
WHOLE_NUMBER = written_as("a whole number, such as 5000 or 1e8", float)
