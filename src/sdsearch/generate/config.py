"""Reading a config, with errors that name the file, the key and the remedy."""

import re
import tomllib
from collections.abc import Iterable, Mapping
from importlib import resources
from os import PathLike
from pathlib import Path
from typing import Any, get_args, get_origin

import numpy as np
from pydantic import BaseModel, ValidationError

from sdsearch.errors import InputError, UsageError
from sdsearch.files import decode, read_bytes
from sdsearch.generate.consistency import problems
from sdsearch.generate.schema import FORMAT_VERSION, Config, MassSteps
from sdsearch.generate.search import Search, blaming
from sdsearch.generate.wildcards import written_out
from sdsearch.spelling import suggest
from sdsearch.versioned import refuse_newer

ConfigLike = str | Path | Mapping[str, Any] | None
"""A TOML file, its content as a dict, or None for the example."""
MAX_BYTES = 2**20
MAX_LISTED = 20
_REMEDIES = {
    "missing": "it is missing. Add it.",
    "model_type": "write a table here.",
    "dict_type": "write a table here.",
    "tuple_type": "write a list here, in square brackets.",
    "list_type": "write a list here, in square brackets.",
    "float_type": "write a number here, without quotes.",
    "string_type": "write text here, in quotes.",
}


def packaged_config(name: str) -> str:
    """The text of a config that ships with the package."""
    return resources.files("sdsearch.generate").joinpath(f"{name}.toml").read_text("utf-8")


def config_label(config: ConfigLike) -> str:
    """What messages call a config."""
    if config is None:
        return "the default config"
    return "the config" if isinstance(config, Mapping) else str(config)


def load_search(
    given: ConfigLike = None,
    overrides: Mapping[str, Any] | None = None,
    uniform: Iterable[str] = (),
    asimov: bool = False,
) -> Search:
    """Read and check a config.

    `overrides` replaces keys, named as in "signal.mc_errors". `uniform` names the systematics that
    get a uniform constraint. `asimov` makes the build blind, if it is not already.
    """
    label = config_label(given)
    content = _content(given, label)
    for key, value in (overrides or {}).items():
        _override(content, key, _plain(value))
    if asimov and not content.get("blind"):
        content["blind"] = True
    try:
        config, found = written_out(Config.model_validate(content))
    except ValidationError as error:
        # A misspelt key is also a missing one, and the misspelling is the more useful message.
        details = sorted(error.errors(), key=lambda detail: detail["type"] != "extra_forbidden")
        found = [_describe(detail, content) for detail in details[: MAX_LISTED + 1]]
    if not found:
        base = Path(given).parent if isinstance(given, str | PathLike) else Path()
        with blaming(label):
            search = Search(_with_uniform(config, uniform), base)
        found = list(problems(search))
    if found := list(dict.fromkeys(found)):
        more = ["Correct these to see the rest."] if len(found) > MAX_LISTED else []
        raise InputError("\n".join([f"{label}: {line}" for line in found[:MAX_LISTED]] + more))
    return search


def _content(given: ConfigLike, label: str) -> dict[str, Any]:
    if isinstance(given, Mapping):
        content: dict[str, Any] = _plain(given)
    elif given is None:
        content = tomllib.loads(packaged_config("example"))
    else:
        content = _parse(decode(read_bytes(Path(given), MAX_BYTES), label), label)
    if not content:
        raise InputError(f"{label}: it is empty. Write one to start from with sdsearch init.")
    refuse_newer(label, content, FORMAT_VERSION)
    return content


def _with_uniform(config: Config, names: Iterable[str]) -> Config:
    systematics = dict(config.systematics)
    for name in names:
        if name not in systematics:
            hint = suggest(name, systematics)
            raise UsageError(f"There is no systematic {name!r} to make uniform. {hint}")
        if systematics[name].modifier == "lumi":
            raise UsageError(f"{name} is a lumi, which is always Gaussian. Write it as a normsys.")
        systematics[name] = systematics[name].model_copy(update={"constraint": "uniform"})
    return config.model_copy(update={"systematics": systematics})


def _plain(value: Any) -> Any:
    """A copy in the types that TOML has, from one that may hold paths, ranges and arrays."""
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items() if item is not None}
    if isinstance(value, list | tuple | range):
        return [_plain(item) for item in value]
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    return str(value) if isinstance(value, Path) else value


def _override(content: dict[str, Any], key: str, value: Any) -> None:
    *tables, last = key.split(".")
    for table in tables:
        content = content.setdefault(table, {})
        if not isinstance(content, dict):
            raise UsageError(f"Cannot set {key}: {table} is not a table. Set it as a whole.")
    content[last] = value


def _parse(text: str, label: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except RecursionError as error:
        raise InputError(f"{label}: nested too deeply to be a config. Flatten it.") from error
    except ValueError as error:
        remedy = "Text needs straight quotes, paths need forward slashes, and decimals a point."
        if "\\" in text:
            remedy += " A label with a backslash goes in 'single quotes'."
        if "\xa0" in text:
            remedy = "Replace any non-breaking spaces with plain ones."
        raise InputError(f"{label}: not valid TOML: {error}. Correct it. {remedy}") from error


def _describe(detail: Mapping[str, Any], content: dict[str, Any]) -> str:
    location = [part for part in detail["loc"] if part != "[key]"]
    place = "".join(
        f"[{part + 1}]"
        if isinstance(part, int)
        else f".{part if part.isprintable() else repr(part)}"
        for part in location
    ).lstrip(".")
    if detail["type"] == "extra_forbidden":
        return f"{place}: unknown key. {_key_hint(location, content)}"
    if detail["type"] == "literal_error":
        choices = re.findall(r"(?!or\b)\b\w+", detail["ctx"]["expected"].lower())
        given = str(detail["input"])
        return f"{place}: cannot be {given!r:.60}. {suggest(given, choices)}"
    message = detail["msg"].removeprefix("Value error, ")
    if detail["type"] != "value_error":
        message = f"{message}. Correct it"
    return f"{place}: {_REMEDIES.get(detail['type'], message + '.')}"


def _key_hint(location: list[Any], content: Any) -> str:
    """The nearest of the table's keys that is not there yet."""
    table: type[BaseModel] = Config
    is_name = False
    for part in location[:-1]:
        # One table may stand for a list of them.
        is_sole = isinstance(part, int) and not isinstance(content, list)
        content = content if is_sole else content[part]
        if is_name or isinstance(part, int):
            is_name = False
            continue
        annotation = table.model_fields[part].annotation
        table = MassSteps if part == "masses" else _tables_in(annotation)[0]
        is_name = get_origin(annotation) is dict
    if location[-1] in Config.model_fields and table is not Config:
        return "If it is the top-level key, move it above the first [table]."
    keys = [field.alias or key for key, field in table.model_fields.items()]
    return suggest(location[-1], [key for key in keys if key not in content])


def _tables_in(annotation: Any) -> list[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return [annotation]
    return [table for part in get_args(annotation) for table in _tables_in(part)]
