"""Reading a config, with errors that name the file, the key and the remedy."""

import re
import tomllib
from collections.abc import Iterable, Mapping
from importlib import resources
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import ValidationError

from sdsearch.errors import InputError, UsageError
from sdsearch.generate.consistency import problems
from sdsearch.generate.fields import sentence
from sdsearch.generate.recipe import Recipe, blaming
from sdsearch.generate.schema import FORMAT_VERSION, Config
from sdsearch.generate.wildcards import known_names
from sdsearch.spelling import suggest
from sdsearch.versioned import read_toml, refuse_newer

ConfigLike = str | Path | Mapping[str, Any] | None
"""A TOML file, its content as a dict, or None for the example."""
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


def load_recipe(
    given: ConfigLike = None,
    overrides: Mapping[str, Any] | None = None,
    uniform: Iterable[str] = (),
    asimov: bool = False,
) -> Recipe:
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
        config = Config.model_validate(content, context=known_names(content))
    except ValidationError as error:
        # A misspelt key is also a missing one, and the misspelling is the more useful message.
        details = sorted(error.errors(), key=lambda detail: detail["type"] != "extra_forbidden")
        raise _refusal(label, map(_describe, details)) from None
    base = Path(given).parent if isinstance(given, str | PathLike) else Path()
    with blaming(label):
        recipe = Recipe(_with_uniform(config, uniform), base)
    if found := problems(recipe):
        raise _refusal(label, found)
    return recipe


def _refusal(label: str, faults: Iterable[str]) -> InputError:
    lines = [f"{label}: {fault}" for fault in dict.fromkeys(faults)]
    more = ["Correct these to see the rest."] if len(lines) > MAX_LISTED else []
    return InputError("\n".join(lines[:MAX_LISTED] + more))


def _content(given: ConfigLike, label: str) -> dict[str, Any]:
    if isinstance(given, Mapping):
        content: dict[str, Any] = _plain(given)
    elif given is None:
        content = tomllib.loads(packaged_config("example"))
    else:
        content = read_toml(Path(given))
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


def _describe(detail: Mapping[str, Any]) -> str:
    location = [part for part in detail["loc"] if part != "[key]"]
    place = "".join(
        f"[{part + 1}]"
        if isinstance(part, int)
        else f".{part if part.isprintable() else repr(part)}"
        for part in location
    ).lstrip(".")
    if detail["type"] == "extra_forbidden":
        is_misplaced = len(location) > 1 and location[-1] in Config.model_fields
        hint = "If it is the top-level key, move it above the first [table]."
        return f"{place}: unknown key. {hint if is_misplaced else detail['input']}"
    if detail["type"] == "literal_error":
        choices = re.findall(r"(?!or\b)\b\w+", detail["ctx"]["expected"].lower())
        given = str(detail["input"])
        return f"{place}: cannot be {given!r:.60}. {suggest(given, choices)}"
    message = detail["msg"].removeprefix("Value error, ")
    if detail["type"] != "value_error":
        message = f"{message}. Correct it"
    return f"{place}: {_REMEDIES.get(detail['type'], sentence(message))}"
