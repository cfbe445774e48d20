"""The tables of a config, and what each key may hold. docs/config.md explains them."""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    StrictFloat,
    WrapValidator,
    field_validator,
    model_validator,
)

from sdsearch.generate.fields import (
    Colour,
    ConfigTable,
    Label,
    Name,
    NumberOrFormula,
    Percentage,
    Positive,
    Texts,
    listed,
    number_text,
    percentage,
)
from sdsearch.generate.inputs import InputKeys, Keys, overridden
from sdsearch.generate.wildcards import RegionNames, SampleNames, matching
from sdsearch.manifest import SIGNAL, CrossSectionUnit

FORMAT_VERSION = 1
MAX_POINTS = 1000
MAX_BINS = 10_000
SMOOTHING_WIDTH = 1.5
"""In bins: what `smooth = true` stands for."""

Edges = Annotated[tuple[NumberOrFormula, ...], Field(min_length=2, max_length=MAX_BINS + 1)]
Change = Annotated[
    InputKeys, WrapValidator(lambda v, table: table(v) if isinstance(v, dict) else percentage(v))
]
"""A table of the keys that differ from the nominal input, or else a fraction."""


def _true_means(meaning: Any) -> BeforeValidator:
    return BeforeValidator(lambda v: (meaning if v else None) if isinstance(v, bool) else v)


class Observable(ConfigTable):
    label: str = "Observable"
    unit: str = ""
    column: str | None = None
    range: tuple[StrictFloat, StrictFloat] | None = None
    plot_bins: Annotated[int, Field(ge=1, le=1000)] = 60
    plot_spacing: Literal["linear", "log"] = "linear"

    @model_validator(mode="after")
    def _check_range(self) -> Self:
        if self.range and not 0 < self.range[1] - self.range[0] < 1e300:
            raise ValueError("write range as [low, high], with low below high")
        if self.range and self.plot_spacing == "log" and self.range[0] <= 0:
            raise ValueError('log spacing needs a positive range. Set plot_spacing = "linear"')
        return self


class AxisConfig(ConfigTable):
    column: str | None = None
    edges: Edges | None = None
    overflow: bool | None = None
    underflow: bool | None = None
    label: str | None = None
    unit: str | None = None


class RegionConfig(AxisConfig):
    """A region with one axis describes that axis itself."""

    role: Literal["signal", "control", "validation", "discovery"]
    edges_from_mass: dict[float, Edges] = {}
    axes: Annotated[list[AxisConfig], Field(max_length=3)] = []
    cuts: Texts = ()
    title: Label | None = None
    blind: bool | None = None

    @model_validator(mode="after")
    def _check_keys(self) -> Self:
        describes_one = self.edges or self.edges_from_mass or self.column
        if len(self.axes) == 1 or (self.axes and describes_one):
            raise ValueError("give either two or three axes, or the edges and column of one")
        if self.blind is not None and self.is_sought_in:
            raise ValueError(f"a {self.role} region follows the top-level blind. Remove blind here")
        return self

    @property
    def is_sought_in(self) -> bool:
        """A signal is sought here, so a blind build reveals none of its events."""
        return self.role in ("signal", "discovery")

    @property
    def is_fitted(self) -> bool:
        return self.role in ("signal", "control")

    def axes_at(self, mass: float | None) -> list[AxisConfig]:
        reached = [start for start in self.edges_from_mass if mass is not None and start <= mass]
        if reached:
            return [self.model_copy(update={"edges": self.edges_from_mass[max(reached)]})]
        return self.axes or [self]


class DataConfig(InputKeys):
    sample: str | None = None
    per_region: dict[str, InputKeys] = {}

    @field_validator("per_region")
    @classmethod
    def _expand_patterns(cls, tables: dict[str, InputKeys], info: Any) -> dict[str, InputKeys]:
        """Where several patterns match a region, the keys of the later one win."""
        found: dict[str, Keys] = {}
        for pattern, keys in tables.items():
            for region in matching([pattern], info.context["region"], "region"):
                found[region] = overridden(found.get(region, {}), keys.given())
        return {region: InputKeys.model_construct(**keys) for region, keys in found.items()}


class Process(DataConfig):
    regions: RegionNames | None = None
    mc_errors: Literal["shared", "shapesys", "none"] = "shared"
    allow_negative: bool = False
    label: Label | None = None
    colour: Colour | None = None


class FreeFactor(ConfigTable):
    name: Name
    regions: RegionNames | None = None
    label: Label | None = None
    group: Name | None = None

    def name_in(self, region: str) -> str | None:
        """None where the factor does not act."""
        acts = self.regions is None or region in self.regions
        return self.name.replace("{region}", region) if acts else None


class Normfactor(FreeFactor):
    bounds: tuple[StrictFloat, StrictFloat] | None = None

    @model_validator(mode="after")
    def _check_bounds(self) -> Self:
        if self.bounds and not self.bounds[0] <= 1 < self.bounds[1]:
            raise ValueError("write bounds as [low, high], with the nominal value 1 inside")
        return self


class Background(Process):
    normfactor: list[Normfactor] = []
    shapefactor: list[FreeFactor] = []

    @field_validator("normfactor", "shapefactor", mode="before")
    @classmethod
    def _expand_names(cls, value: Any) -> Any:
        if not isinstance(items := listed(value), list):
            return value
        return [{"name": item} if isinstance(item, str) else item for item in items]


class Signal(Process):
    mc_errors: Literal["shared", "shapesys", "none"] = "shapesys"
    """In the shared term, the signal's arbitrary normalisation would set that term's width."""
    scale_by_mass: dict[float, Positive] = {}


class EffectKeys(ConfigTable):
    samples: SampleNames = ()
    regions: RegionNames | None = None
    up: Change | None = None
    down: Change | None = None
    envelope: list[Change] = []

    @property
    def changes(self) -> list[InputKeys | float]:
        """The envelope's members; or else up, and then down if it is given."""
        return [*self.envelope, *(side for side in (self.up, self.down) if side is not None)]

    def check_complete(self) -> Self:
        if not self.samples:
            raise ValueError('it lacks samples. Name them, or write samples = "*" for all')
        sides = self.up, self.down
        if sides != (None, None) if self.envelope else self.up is None:
            raise ValueError("give up, up and down, or an envelope")
        return self


class EffectConfig(EffectKeys):
    @model_validator(mode="after")
    def _check_keys(self) -> Self:
        return self.check_complete()


class Systematic(EffectKeys):
    """A systematic with one effect may hold that effect's keys itself."""

    modifier: Literal["normsys", "histosys", "lumi"]
    constraint: Literal["gaussian", "uniform"] = "gaussian"
    effects: list[EffectConfig] = []
    sigma: Percentage | None = None
    names: Annotated[tuple[Name, ...], BeforeValidator(listed)] = ()
    smooth: Annotated[
        Annotated[StrictFloat, Field(gt=0, le=10)] | None, _true_means(SMOOTHING_WIDTH)
    ] = None
    symmetrise: Annotated[Literal["average", "maximum"] | None, _true_means("average")] = None
    split: Annotated[
        Literal["correlated", "independent", "shape_only"] | None, _true_means("correlated")
    ] = None
    prune: Annotated[Percentage, Field(gt=0)] | None = None
    label: Label | None = None
    group: Name | None = None

    @model_validator(mode="after")
    def _check_keys(self) -> Self:
        if self.modifier == "lumi":
            allowed = {"modifier", "constraint", "samples", "sigma", "label", "group"}
            if self.model_fields_set - allowed or not self.samples or not 0 < (self.sigma or 0) < 1:
                raise ValueError('give a lumi samples and a sigma such as "3%"; no effects')
            return self
        has_own_effect = bool(self.model_fields_set & EffectKeys.model_fields.keys())
        if self.sigma is not None or has_own_effect == bool(self.effects):
            raise ValueError(
                f"give a {self.modifier} either a list of effects, or the samples, up and down of "
                "one; no sigma"
            )
        if self.modifier == "normsys" and (self.smooth or self.split):
            raise ValueError('a normsys has no shape to smooth or split. Make it a "histosys"')
        return self.check_complete() if has_own_effect else self

    @property
    def is_two_sided(self) -> bool:
        return any(effect.down is not None or effect.envelope for effect in self.effects)

    def effects_on(self, sample: str, region: str) -> list[EffectConfig]:
        return [
            effect
            for effect in self.effects
            if sample in effect.samples and (effect.regions is None or region in effect.regions)
        ]

    def parameters(self, name: str) -> list[str]:
        """The names of its modifiers. If there are two, the normalisation's comes first."""
        if self.modifier == "lumi":
            return ["lumi"]
        return [f"{name}_norm", f"{name}_shape"] if self.split == "independent" else [name]


class MassSteps(ConfigTable):
    start: StrictFloat
    stop: StrictFloat
    step: Positive


class Coordinate(ConfigTable):
    label: Label | None = None
    unit: str = ""


class GridConfig(ConfigTable):
    coordinates: Annotated[dict[Name, Coordinate], Field(min_length=1)]
    file: str | None = None
    decimal: Literal[".", ","] | None = None
    points: list[dict[str, NumberOrFormula]] = []
    cross_section_unit: CrossSectionUnit | None = None
    patchset: bool = False

    @field_validator("coordinates", mode="before")
    @classmethod
    def _expand_names(cls, value: Any) -> Any:
        is_list = isinstance(value, str | list)
        return {str(name): {} for name in listed(value)} if is_list else value

    @model_validator(mode="after")
    def _check_keys(self) -> Self:
        if bool(self.file) == bool(self.points):
            raise ValueError("give either a file or a list of points")
        return self


class Experiment(ConfigTable):
    name: Label = ""
    status: Label = ""
    energy: Positive | None = None
    luminosity: Positive | None = None


class HepData(ConfigTable):
    abstract: str = ""
    reactions: Texts = ()
    observables: Texts = ()
    phrases: Texts = ()
    inspire: Annotated[int, Field(ge=0, lt=10**7)] = 0


class Config(ConfigTable):
    format_version: Annotated[int, Field(ge=1)] = FORMAT_VERSION
    seed: Annotated[int, Field(ge=0, lt=2**64)] = 1
    blind: Literal[True, False, "signal"] = False
    mc_stat: Literal["staterror", "poisson"] = "staterror"
    masses: Annotated[list[StrictFloat], Field(max_length=MAX_POINTS)] = []
    grid: GridConfig | None = None
    observable: Observable = Observable()
    regions: Annotated[dict[Name, RegionConfig], Field(min_length=1)]
    defaults: InputKeys = InputKeys.model_validate({})
    backgrounds: Annotated[dict[Name, Background], Field(min_length=1)]
    signal: Signal | None = None
    data: DataConfig | None = None
    systematics: dict[Name, Systematic] = {}
    groups: dict[Name, Texts] = {}
    order: SampleNames = ()
    experiment: Experiment = Experiment()
    hepdata: HepData = HepData()

    @field_validator("masses", mode="before")
    @classmethod
    def _expand_masses(cls, value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        scan = MassSteps.model_validate(value)
        steps = (scan.stop - scan.start) / scan.step + 1e-9
        if not 0 <= steps < MAX_POINTS:
            raise ValueError(f"choose start, stop and step to give 1 to {MAX_POINTS} masses")
        return [scan.start + index * scan.step for index in range(int(steps) + 1)]

    @field_validator("masses")
    @classmethod
    def _sort_masses(cls, masses: list[float]) -> list[float]:
        masses = sorted(float(number_text(mass)) for mass in masses)
        if len(set(masses)) < len(masses):
            raise ValueError("a mass is listed twice. Remove one")
        return masses

    @field_validator("systematics")
    @classmethod
    def _expand_systematics(cls, tables: dict[str, Systematic]) -> dict[str, Systematic]:
        """One for each of a table's `names`, with a sole effect moved into `effects`."""
        found = {}
        for title, table in tables.items():
            if table.changes:
                own = {key: getattr(table, key) for key in EffectKeys.model_fields}
                table = table.model_copy(update={"effects": [EffectConfig.model_construct(**own)]})
            for name in table.names or [title]:
                if name in found:
                    raise ValueError(f"{name!r} is defined twice. Remove one")
                found[name] = table
        return found

    @property
    def processes(self) -> dict[str, Process]:
        return {**self.backgrounds, **({SIGNAL: self.signal} if self.signal else {})}

    @property
    def is_patchset(self) -> bool:
        return self.grid is not None and (self.grid.patchset or len(self.grid.coordinates) > 1)

    @property
    def systematic_parameters(self) -> list[str]:
        return [p for name, table in self.systematics.items() for p in table.parameters(name)]

    def processes_in(self, region: str) -> list[str]:
        return [n for n, p in self.processes.items() if p.regions is None or region in p.regions]

    def backgrounds_in(self, region: str) -> list[str]:
        return [name for name in self.processes_in(region) if name != SIGNAL]

    def free_factors(self, background: str, region: str) -> list[tuple[str, FreeFactor]]:
        """The normfactors and shapefactors that act on a background in a region, by name."""
        table = self.backgrounds[background]
        factors = [*table.normfactor, *table.shapefactor]
        return [(name, factor) for factor in factors if (name := factor.name_in(region))]

    def all_free_factors(self) -> list[tuple[str, FreeFactor]]:
        """One entry for each background and region in which a factor acts."""
        return [
            named
            for background in self.backgrounds
            for region in self.regions
            if background in self.processes_in(region)
            for named in self.free_factors(background, region)
        ]


def key_of(process: str | None, systematic: str | None = None) -> str:
    """The table of a process or its variation, as messages name it. None stands for the data."""
    if systematic:
        return f"systematics.{systematic}, for {process}"
    return "data" if process is None else SIGNAL if process == SIGNAL else f"backgrounds.{process}"
