"""How an option is declared once, for Python, the command line and stored results.

An option is a field of a class that is marked with `@options`:

    cl: Annotated[float, Field(ge=0.5, lt=1), Option("The confidence level.")] = 0.95

Editors read its name, type and default as those of any dataclass. Pydantic checks and converts
its value, whether that is a Python object or the text after a flag.
"""

import dataclasses
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache, cached_property
from os import PathLike
from types import SimpleNamespace
from typing import (
    Annotated,
    Any,
    Literal,
    Self,
    TypeVar,
    dataclass_transform,
    get_args,
    get_origin,
    get_type_hints,
)

from pydantic import BeforeValidator, ConfigDict, TypeAdapter, ValidationError

from sdsearch.errors import KEYWORDS, UsageError
from sdsearch.spelling import nearest, suggest

T = TypeVar("T")


@dataclasses.dataclass(frozen=True)
class Option:
    """What help() and --help say of an option."""

    help: str
    metavar: str | None = None
    """What --help shows for its value. With two words, the flag takes two values."""
    flags: tuple[str, ...] = ()
    """Its spellings on the command line, if not the keyword with dashes."""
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
    def repeatable(self) -> bool:
        """A flag may be repeated if its option takes a list or a mapping."""
        checks = get_args(self.annotation)
        return any(check == ONE_OR_MORE or isinstance(check, Assignments) for check in checks)

    @property
    def choices(self) -> tuple[str, ...]:
        kinds = self.type, *get_args(self.type)  # The second finds Literal[...] | None and lists.
        return next((get_args(kind) for kind in kinds if get_origin(kind) is Literal), ())

    def convert(self, value: Any) -> Any:
        return validated(value, self.annotation, self.flag) if self.option.checked else value


@cache
def _adapter(annotation: Any) -> TypeAdapter[Any]:
    """For a tuple of one value, since pydantic takes no config for a bare model."""
    config = ConfigDict(allow_inf_nan=False, arbitrary_types_allowed=True)
    return TypeAdapter(tuple[annotation], config=config)


def validated(value: Any, annotation: Any, name: str) -> Any:
    """An argument converted to its annotated type. `name` is what the error calls it."""
    plain = value.tolist() if hasattr(value, "tolist") else value  # NumPy's types
    try:
        return _adapter(annotation).validate_python([plain])[0]
    except ValidationError as error:
        fault = error.errors()[0]
        reason = fault["msg"].removeprefix("Value error, ").rstrip(".")
        raise UsageError(f"{name}: {reason}. It is {fault['input']!r:.80}.") from None


@dataclass_transform(
    frozen_default=True, kw_only_default=True, field_specifiers=(dataclasses.field,)
)
def options(cls: type[T]) -> type[T]:
    """Mark a class whose fields are options. It is a frozen dataclass that takes keywords."""
    cls = dataclasses.dataclass(frozen=True, kw_only=True, repr=False, eq=False)(cls)
    for name, declared in declarations(cls).items():
        flag = declared.flag
        KEYWORDS.setdefault(flag, f"{name}=True" if declared.type is bool else name)
        KEYWORDS.update({f"{flag} {value}": f'{name}="{value}"' for value in declared.choices})
    return cls


def declarations(cls: Any) -> dict[str, Declaration]:
    """The options of a class: its own, and then those of each base in turn."""
    fields = {field.name: field for field in dataclasses.fields(cls)}
    names = [name for base in cls.__mro__ for name in vars(base).get("__annotations__", ())]
    return {name: _declaration(fields[name]) for name in names if name in fields}


@cache  # A class shares the fields that it inherits, and so the work on their types.
def _declaration(field: dataclasses.Field[Any]) -> Declaration:
    default = field.default_factory() if callable(field.default_factory) else field.default
    return Declaration(field.name, field.type, default, positional=not field.kw_only)


class Options:
    """The base of each class of options that a public function takes."""

    @classmethod
    def of(cls, given: Mapping[str, Any], function: str) -> Self:
        """Check and convert the keywords of a call. None stands for the default."""
        declared = declarations(cls)
        for name in given.keys() - declared.keys():
            hint = suggest(name, declared) if nearest(name, declared) else "See its help()."
            raise UsageError(f"{function} has no option {name!r}. {hint}")
        return cls(**{k: declared[k].convert(v) for k, v in given.items() if v is not None})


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


class Assignments(BeforeValidator):
    """Lets a mapping be given as texts of the form NAME=VALUE."""


def assignments(example: str) -> Assignments:
    def convert(value: Any) -> Any:
        if isinstance(value, Mapping):
            return value
        pairs = [str(text).rpartition("=") for text in several(value)]
        if not all(name and assigned for name, _, assigned in pairs):
            raise ValueError(f"Write each as {example}")
        if len({name for name, _, _ in pairs}) < len(pairs):
            raise ValueError("Give each name once")
        return {name: assigned for name, _, assigned in pairs}

    return Assignments(convert)


ONE_OR_MORE = BeforeValidator(several)
Names = Annotated[Sequence[str], ONE_OR_MORE]
WHOLE_NUMBER = written_as("a whole number, such as 5000 or 1e8", float)
