"""The tables of a config, and what each key may hold."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, WrapValidator, field_validator, model_validator

from sdsearch.generate.fields import (
    Cuts,
    Formula,
    Linear,
    Name,
    Names,
    Number,
    Percentage,
    Table,
    mass_text,
    percentage,
)
from sdsearch.generate.sources import Source
from sdsearch.manifest import SIGNAL

FORMAT_VERSION = 1
MAX_MASSES = 1000
MAX_BINS = 10_000

Edges = Annotated[tuple[Formula, ...], Field(min_length=2, max_length=MAX_BINS + 1)]
Change = Annotated[
    Source, WrapValidator(lambda v, table: table(v) if isinstance(v, dict) else percentage(v))
]
"""A table of the keys that differ from the nominal input, or else a fraction."""


class Observable(Table):
    label: str = "Observable"
    unit: str = ""
    column: str | None = None
    range: tuple[Number, Number] | None = None
    plot_bins: Annotated[int, Field(ge=1, le=1000)] = 60
    plot_spacing: Literal["linear", "log"] = "linear"

    @model_validator(mode="after")
    def _check_range(self) -> Self:
        if self.range and not 0 < self.range[1] - self.range[0] < 1e300:
            raise ValueError("write range as [low, high], with low below high")
        if self.range and self.plot_spacing == "log" and self.range[0] <= 0:
            raise ValueError('log spacing needs a positive range. Set plot_spacing = "linear"')
        return self


class RegionConfig(Table):
    role: Literal["signal", "control"]
    edges: Edges | None = None
    edges_from_mass: dict[float, Edges] = Field(default_factory=dict)
    overflow: bool = False
    column: str | None = None
    cuts: Cuts = ()
    label: str | None = None
    unit: str | None = None

    def edges_at(self, mass: float | None) -> tuple[Linear, ...] | None:
        reached = [start for start in self.edges_from_mass if mass is not None and start <= mass]
        return self.edges_from_mass[max(reached)] if reached else self.edges


class Data(Source):
    per_region: dict[str, Source] = Field(default_factory=dict)


class Process(Data):
    regions: Names | None = None
    mc_errors: Literal["shared", "shapesys", "none"] = "shared"
    allow_negative: bool = False


class Normfactor(Table):
    name: Name
    bounds: tuple[Number, Number] | None = None

    @model_validator(mode="after")
    def _check_bounds(self) -> Self:
        if self.bounds and not self.bounds[0] <= 1 < self.bounds[1]:
            raise ValueError("write bounds as [low, high], with the nominal value 1 inside")
        return self


class Background(Process):
    normfactor: Annotated[
        Normfactor | None, BeforeValidator(lambda v: {"name": v} if isinstance(v, str) else v)
    ] = None


class Signal(Process):
    mc_errors: Literal["shared", "shapesys", "none"] = "shapesys"
    """In the shared term, the signal's arbitrary normalisation would set that term's width."""
    scale_by_mass: dict[float, Annotated[Number, Field(gt=0)]] = Field(default_factory=dict)


class Effect(Table):
    samples: Annotated[Names, Field(min_length=1)]
    regions: Names | None = None
    up: Change
    down: Change | None = None


class Systematic(Table):
    modifier: Literal["normsys", "histosys", "lumi"]
    constraint: Literal["gaussian", "uniform"] = "gaussian"
    effects: list[Effect] = Field(default_factory=list)
    sigma: Percentage | None = None
    samples: Names = ()

    @model_validator(mode="after")
    def _check_keys(self) -> Self:
        if self.modifier != "lumi":
            if not self.effects or self.sigma is not None or self.samples:
                raise ValueError(f"give a {self.modifier} a list of effects; no sigma or samples")
        elif self.effects or not self.samples or not 0 < (self.sigma or 0) < 1:
            raise ValueError('give a lumi samples and a sigma such as "3%"; no effects')
        return self

    def effects_on(self, sample: str, region: str) -> list[Effect]:
        return [
            effect
            for effect in self.effects
            if sample in effect.samples and (effect.regions is None or region in effect.regions)
        ]


class MassRange(Table):
    start: Number
    stop: Number
    step: Annotated[Number, Field(gt=0)]


class Config(Table):
    format_version: Annotated[int, Field(ge=1)] = FORMAT_VERSION
    seed: Annotated[int, Field(ge=0, lt=2**64)] = 1
    blind: bool = False
    mc_stat: Literal["staterror", "poisson"] = "staterror"
    masses: Annotated[list[Number], Field(max_length=MAX_MASSES, default_factory=list)]
    observable: Observable = Observable()
    regions: Annotated[dict[Name, RegionConfig], Field(min_length=1)]
    backgrounds: Annotated[dict[Name, Background], Field(min_length=1)]
    signal: Signal
    data: Data | None = None
    systematics: dict[Name, Systematic] = Field(default_factory=dict)

    @field_validator("masses", mode="before")
    @classmethod
    def _expand_masses(cls, value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        scan = MassRange.model_validate(value)
        steps = (scan.stop - scan.start) / scan.step + 1e-9
        if not 0 <= steps < MAX_MASSES:
            raise ValueError(f"choose start, stop and step to give 1 to {MAX_MASSES} masses")
        return [scan.start + index * scan.step for index in range(int(steps) + 1)]

    @field_validator("masses")
    @classmethod
    def _sort_masses(cls, masses: list[float]) -> list[float]:
        masses = sorted(float(mass_text(mass)) for mass in masses)
        if len(set(masses)) < len(masses):
            raise ValueError("a mass is listed twice. Remove one")
        return masses

    @property
    def points(self) -> list[float | None]:
        """One per workspace."""
        return [*self.masses] or [None]

    @property
    def processes(self) -> dict[str, Process]:
        return {**self.backgrounds, SIGNAL: self.signal}

    def processes_in(self, region: str) -> dict[str, Process]:
        return {
            name: process
            for name, process in self.processes.items()
            if process.regions is None or region in process.regions
        }

    def source(
        self, owner: Data, region: str, mass: float | None, variation: Source | None = None
    ) -> Source:
        """The complete input of a process, or of the data, in one region at one mass."""
        source = owner.overridden(owner.per_region.get(region)).overridden(variation)
        update: dict[str, Any] = {}
        if source.kind == "events":
            selection = self.regions[region]
            update["column"] = source.column or selection.column or self.observable.column
            update["cuts"] = source.cuts + selection.cuts
        if isinstance(owner, Signal) and owner.scale_by_mass and mass is not None:
            update["scale"] = source.scale * owner.scale_by_mass[mass]
        return source.model_copy(update=update).at(region, mass)
