"""The keyword options that every analysis takes."""

import os
from collections.abc import Sequence
from typing import Any, Literal, TypedDict

from pydantic import ValidationError

from sdsearch.engines.base import POI_CEILING
from sdsearch.errors import UsageError
from sdsearch.execution.runner import Session
from sdsearch.settings import Settings


class Selection(TypedDict, total=False):
    """Which workspace to use, as the command line's options of the same names choose it."""

    mass: float | None
    workspace_dir: str | os.PathLike[str]
    patches: Sequence[Any]
    patchset: Any
    points: Sequence[str]
    measurement: str | None
    poi: str | None


class Resources(TypedDict, total=False):
    """How and where toys run. None of these changes a number."""

    jobs: int | None
    """Threads. The default is every core that this process may use."""
    scheduler: Any
    """A Dask scheduler's address, or a `distributed.Client`."""
    store: str | os.PathLike[str] | None
    """A directory to keep toys in and to resume from. By default nothing is written."""
    shard: tuple[int, int] | None
    """(k, n): only store the k-th of n shares of the toys, then raise `ShardDone`."""
    progress: bool


class Options(Selection, Resources, total=False):
    """The rest are the fields of `sdsearch.settings.Settings`."""

    calctype: Literal["toybased", "asymptotics"]
    engine: Literal["compiled", "pyhf"]
    sampling: Literal["weighted", "plain"]
    fix: dict[str, float]
    toys: int | None
    toys_b: int | None
    precision: float
    max_toys: int
    cl: float
    seed: int
    asimov: bool
    inject: float
    control_regions: Sequence[str]
    session: Session
    """Resources that are already open, as `each` passes them on."""


def pick(options: Any, kind: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if name in kind.__annotations__}


def settings_of(options: Any) -> Settings:
    if unknown := options.keys() - Options.__annotations__.keys():
        known = ", ".join(sorted(Options.__annotations__))
        raise UsageError(f"Unknown option {min(unknown)!r}. The options are: {known}.")
    given = {name: value for name, value in pick(options, Settings).items() if value is not None}
    if "inject" in given:
        given["asimov"] = True
    try:
        return Settings(**given)
    except ValidationError as error:
        first = error.errors()[0]
        raise UsageError(f"{flag(str(first['loc'][0]))}: {first['msg']}.") from None


def open_session(options: Any) -> Session:
    resources = pick(options, Resources)
    if (jobs := resources.get("jobs")) is not None and jobs < 1:
        raise UsageError("--jobs: Input should be at least 1.")
    if shard := resources.get("shard"):
        if not 1 <= shard[0] <= shard[1]:
            raise UsageError("--shard K/N needs K from 1 to N.")
        if not (resources.get("store") and options.get("toys")):
            raise UsageError("--shard needs a fixed count (--toys) and a store to put the toys in.")
    return Session(**resources)


def require_poi_value(mu: float, option: str) -> None:
    if not 0 <= mu < POI_CEILING:
        raise UsageError(f"{option}: {mu:g} is not a POI value from 0 to {POI_CEILING:g}.")


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")
