"""The parts of a pyhf workspace, as plain dicts and lists."""

from collections.abc import Collection, Iterator
from typing import Any

Spec = dict[str, Any]
"""A piece of pyhf JSON."""


def new_workspace(
    channels: list[Spec], observations: list[Spec], measurement: str, poi: str, settings: list[Spec]
) -> Spec:
    return {
        "channels": channels,
        "observations": observations,
        "measurements": [{"name": measurement, "config": {"poi": poi, "parameters": settings}}],
        "version": "1.0.0",
    }


def modifier(name: str, kind: str, data: Any = None) -> Spec:
    return {"name": name, "type": kind, "data": data}


def config_of(spec: Spec) -> Spec:
    """The POI and the parameter settings of the first measurement."""
    return spec["measurements"][0]["config"]


def modifiers_in(channels: list[Spec]) -> Iterator[Spec]:
    return (each for c in channels for sample in c["samples"] for each in sample["modifiers"])


def without_channels(spec: Spec, names: Collection[str]) -> Spec:
    keys = "channels", "observations"
    return spec | {key: [part for part in spec[key] if part["name"] not in names] for key in keys}


# The rest also take JSON that has not been checked, and may be malformed.


def name_of(part: Any) -> str | None:
    name = part.get("name") if isinstance(part, dict) else None
    return name if isinstance(name, str) else None


def names_in(parts: list[Any]) -> list[str]:
    return [name for name in map(name_of, parts) if name is not None]


def list_at(part: Any, key: str) -> list[Any]:
    """The list under a key, or an empty one."""
    found = part.get(key) if isinstance(part, dict) else None
    return found if isinstance(found, list) else []
