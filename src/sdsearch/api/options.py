"""The options that choose the input and the resources, and the rules on combining options."""

from collections.abc import Mapping, Sequence
from dataclasses import field
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Self, Union

from pydantic import Field

from sdsearch.declaring import (
    Option,
    Options,
    declarations,
    options,
    written_as,
)
from sdsearch.errors import refuse_if
from sdsearch.formats.selection import Selection
from sdsearch.settings import Blinding, FixedToys, Fixing, Injection, Sampling, Settings

if TYPE_CHECKING:
    import pyhf

    from sdsearch.formats.loaded import Workspace
    from sdsearch.formats.purpose import Purpose

Source = Union[str, PathLike[str], dict[str, Any], "Workspace", "pyhf.Model"]
Data = Annotated[Any, Option("A pyhf.Model's counts, and any auxiliary data.", checked=False)]
PoiValue = Annotated[float, Field(ge=0, lt=1e12)]
"""A signal strength to test. CLs is defined from zero upward, and no fit goes past 1e12."""


@options
class Inputs(Selection, Blinding, Options):
    """Which model to use, and which of its counts."""

    needs_poi: ClassVar[bool] = True
    """Whether the POI has to be a signal strength. If not, it may be fixed, absent or anything."""

    @classmethod
    def of(cls, given: Mapping[str, Any], function: str) -> Self:
        """As `Options.of`, with the rules between options.

        A result's settings can be passed back whole: one that the function lacks is ignored if it
        has its default value, and refused otherwise.
        """
        given = {k: v for k, v in given.items() if v is not None or k not in Settings.model_fields}
        for name in given.keys() & Settings.model_fields.keys() - declarations(cls).keys():
            setting = declarations(Settings)[name]
            changed = setting.convert(given.pop(name)) != setting.default
            refuse_if(changed, f"{function} has no use for {setting.flag}. Leave it out.")
        if "inject" in given:
            given.setdefault("asimov", True)
        chosen = super().of(given, function)
        chosen.check()
        if isinstance(chosen, Analysis) and (reason := chosen.reason_for_plain_toys()):
            refuse_if(
                given.get("sampling") == "weighted",
                f"--sampling weighted has no effect {reason}. Leave one of them out.",
            )
            return super().of(given | {"sampling": "plain"}, function)  # The result records it.
        return chosen

    def check(self) -> None:
        """Refuse options that contradict each other. A subclass adds its own rules."""
        refuse_if(self.control_regions and not self.asimov, "--control-region needs --asimov.")

    def refuse_changed(self, names: Sequence[str], reason: str) -> None:
        """Refuse any of these options that is not at its default."""
        for name, declared in declarations(type(self)).items():
            changed = name in names and getattr(self, name) != declared.default
            refuse_if(changed, f"{declared.flag} has no effect {reason}. Leave one of them out.")

    @property
    def purpose(self) -> "Purpose":
        from sdsearch.formats.purpose import Purpose

        fix = self.fix if isinstance(self, Fixing) else {}
        return Purpose(self.poi, self.needs_poi, fix, self.asimov, self.control_regions)

    @property
    def settings(self) -> Settings:
        return Settings(**{k: v for k, v in vars(self).items() if k in Settings.model_fields})


SELECTION = declarations(Selection).keys()
"""The options that have done their work once a model is loaded."""


@options
class OneSource:
    source: Annotated[
        Source | None,
        Option("A path, a dict, a pyhf.Model, or a model from sdsearch.load.", checked=False),
    ] = field(default=None, kw_only=False)
    data: Data = field(default=None, kw_only=False)


@options
class ManySources:
    sources: Annotated[
        Source | Sequence[Source],
        Option("One source or a list of them. The default is every built mass.", checked=False),
    ] = field(default=(), kw_only=False)


@options
class Resources:
    """How and where toys run. None of these changes a number."""

    jobs: Annotated[
        int | None, Field(ge=1), Option("How many cores to use. The default is all.", "N")
    ] = None
    scheduler: Annotated[Any, Option("Run the toys on this Dask cluster.", "ADDRESS")] = None
    store: Annotated[
        str | Path | None,
        Option("A directory to keep toys in and to resume from.", python_only=True),
    ] = None
    progress: Annotated[bool, Option("Show progress on standard error.", python_only=True)] = False
    session: Annotated[
        Any, Option("Open resources, as `each` shares them between calls.", python_only=True)
    ] = None


@options
class Sharding:
    shard: Annotated[
        tuple[int, int] | None,
        written_as("K/N, such as 3/10", lambda text: text.split("/")),
        Option("As one of N batch jobs, only store the K-th share of the toys.", "K/N"),
    ] = None


_FOR_TOYS = "toys", "toys_b", "precision", "max_toys", "sampling", "seed", "shard", "scheduler"


@options
class Analysis(FixedToys, Fixing, Injection, Inputs, Resources):
    """What every analysis takes."""

    toys_are_optional: ClassVar[bool] = False
    """Whether toys only add to the result, so that there may be none."""
    replaced_by_toys: ClassVar[tuple[str, ...]] = ("precision", "max_toys")
    """The options that a fixed number of toys leaves with nothing to do."""

    def check(self) -> None:
        super().check()
        refuse_if(self.inject and not self.asimov, "--inject needs --asimov.")
        if self.settings.calctype == "asymptotics":
            self.refuse_changed(_FOR_TOYS, "with --calctype asymptotics")
        elif self.toys is not None and not self.toys_are_optional:
            refuse_if(self.toys == 0, "--toys must be at least 1.")
            self.refuse_changed(self.replaced_by_toys, "with a fixed number of --toys")
        if isinstance(self, Sharding) and self.shard:
            refuse_if(not 1 <= self.shard[0] <= self.shard[1], "--shard needs K from 1 to N.")
            refuse_if(
                not (self.store and self.toys),
                "--shard needs a fixed number of --toys, and a store to put them in.",
            )

    def reason_for_plain_toys(self) -> str | None:
        """Why toys that could be weighted are not, or None."""
        settings = self.settings
        if not isinstance(self, Sampling) or settings.calctype != "toybased":
            return None
        if (self.toys or settings.toys_b) and "max_toys" in self.replaced_by_toys:
            return "with a fixed number of toys"
        return "with --engine pyhf" if settings.engine == "pyhf" else None
