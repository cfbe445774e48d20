"""Checks that span several tables of a config. Each problem starts with its key."""

from collections.abc import Collection, Iterable, Iterator

from sdsearch.generate.schema import Config, Data, Systematic
from sdsearch.generate.sources import Source
from sdsearch.manifest import POI, SIGNAL
from sdsearch.spelling import suggest

MAX_UNIFORM = 4
"""Uniform sources on one sample: each doubles its companions."""
MAX_TEMPLATES = 2_000_000


def key_of(process: str) -> str:
    return SIGNAL if process == SIGNAL else f"backgrounds.{process}"


def problems(config: Config) -> Iterator[str]:
    """Later stages rely on the earlier ones, so only the first that finds anything is given."""
    for stage in (_size, _names, _inputs):
        if found := list(stage(config)):
            yield from found
            return


def _size(config: Config) -> Iterator[str]:
    effects = sum(len(s.effects) for s in config.systematics.values())
    size = len(config.points) * len(config.regions) * len(config.processes) * (1 + effects)
    if size > MAX_TEMPLATES:
        yield (
            f"masses x regions x processes x effects is {size:,}, above the limit of "
            f"{MAX_TEMPLATES:,}. Split the masses between several configs."
        )


def _unknown(key: str, kind: str, names: Iterable[str], known: Collection[str]) -> Iterator[str]:
    for name in names:
        if name not in known:
            yield f"{key}: there is no {kind} {name!r}. {suggest(name, known)}"


def _names(config: Config) -> Iterator[str]:
    if SIGNAL in config.backgrounds:
        yield f"backgrounds.{SIGNAL}: that name is the signal's. Rename the background."
    if all(region.role != "signal" for region in config.regions.values()):
        yield 'regions: none is a signal region. Give one role = "signal".'
    for name, process in config.processes.items():
        named = [*(process.regions or ()), *process.per_region]
        yield from _unknown(key_of(name), "region", named, config.regions)
    if config.data:
        yield from _unknown("data.per_region", "region", config.data.per_region, config.regions)
    if config.signal.scale_by_mass:
        for mass in sorted(set(config.masses) - config.signal.scale_by_mass.keys()):
            yield f'signal.scale_by_mass: no entry for mass {mass:g}. Add "{mass:g}" = its scale.'
    factors: dict[str, tuple[float, float] | None] = {}
    for name, background in config.backgrounds.items():
        if factor := background.normfactor:
            if factor.name in (POI, "lumi", *config.systematics):
                yield f"{key_of(name)}.normfactor: the name {factor.name!r} is taken. Rename it."
            if factors.setdefault(factor.name, factor.bounds) != factor.bounds:
                yield f"{key_of(name)}.normfactor: it has other bounds elsewhere. Make them equal."
    if sum(systematic.modifier == "lumi" for systematic in config.systematics.values()) > 1:
        yield 'systematics: pyhf has only one lumi. Give the others modifier = "normsys".'
    for name, systematic in config.systematics.items():
        yield from _systematic(config, name, systematic)


def _systematic(config: Config, name: str, systematic: Systematic) -> Iterator[str]:
    key = f"systematics.{name}"
    if name in (POI, "lumi") and systematic.modifier != "lumi":
        yield f"{key}: that name is reserved. Rename it."
    if systematic.modifier == "lumi" and systematic.constraint == "uniform":
        yield f"{key}: a lumi is always Gaussian. Write it as a normsys to make it uniform."
    yield from _unknown(f"{key}.samples", "sample", systematic.samples, config.processes)
    for index, effect in enumerate(systematic.effects, 1):
        place = f"{key}.effects[{index}]"
        yield from _unknown(f"{place}.samples", "sample", effect.samples, config.processes)
        yield from _unknown(f"{place}.regions", "region", effect.regions or (), config.regions)
        regions = config.regions if effect.regions is None else effect.regions
        if not any(config.processes_in(region).keys() & effect.samples for region in regions):
            yield f"{place}: none of its samples is in its regions. Correct or remove it."
        mirrored = effect.down is None and systematic.constraint == "gaussian"
        if mirrored and isinstance(effect.up, float) and effect.up >= 1:
            yield f"{place}: the mirror of +100% or more leaves no events. Give down."


def _inputs(config: Config) -> Iterator[str]:
    for region, selection in config.regions.items():
        present = config.processes_in(region)
        if not present.keys() - {SIGNAL}:
            yield f"regions.{region}: no background is in it. Add it to a background's regions."
        formulae = [*(selection.edges or ()), *(cut.value for cut in selection.cuts)]
        if not config.masses and (selection.edges_from_mass or any(f.slope for f in formulae)):
            yield f"regions.{region}: it depends on the mass. List masses at the top."
        for name, process in present.items():
            yield from _source(config, key_of(name), process, region)
            yield from _effects(config, name, region)
            if process.shape and (selection.cuts or selection.column) and not process.regions:
                yield (
                    f"{key_of(name)}: the cuts and column of region {region} cannot act on a "
                    "shape. List the regions that the shape describes in its regions key."
                )
        if config.data:
            yield from _source(config, "data", config.data, region)
    signals = [config.signal, *config.signal.per_region.values()]
    varies = config.signal.scale_by_mass or any(source.uses_mass() for source in signals)
    if len(config.masses) > 1 and not varies and config.signal.file:
        yield "signal: it is the same at every mass. Put {mass} in its name, or cut on M."


def _effects(config: Config, sample: str, region: str) -> Iterator[str]:
    uniform = 0
    for name, systematic in config.systematics.items():
        key = f"systematics.{name}"
        effects = systematic.effects_on(sample, region)
        uniform += bool(effects) and systematic.constraint == "uniform"
        if len(effects) > 1:
            yield f"{key}: two effects act on {sample} in {region}. Remove one."
        for change in (change for effect in effects for change in (effect.up, effect.down)):
            if isinstance(change, Source):
                yield from _source(config, key, config.processes[sample], region, change)
    if uniform > MAX_UNIFORM:
        yield f"{key_of(sample)}: over {MAX_UNIFORM} uniform sources act on it. Make some Gaussian."


def _source(
    config: Config, key: str, owner: Data, region: str, variation: Source | None = None
) -> Iterator[str]:
    source = config.source(owner, region, config.points[0], variation)
    uses_mass = owner.overridden(owner.per_region.get(region)).overridden(variation).uses_mass()
    if uses_mass and not config.masses:
        yield f"{key}: it depends on the mass. List masses at the top."
    if source.shape:
        if owner is config.data:
            yield "data: it cannot be a shape. Without [data], data are drawn from the backgrounds."
        elif source.expected is None:
            yield f"{key}: a shape needs a yield. Add it."
        elif uses_mass and owner is not config.signal:
            yield f"{key}: only the signal's shape may depend on M. Use numbers."
        if not config.observable.range:
            yield "observable.range: shapes are normalised on it. Add range = [low, high]."
    elif not source.file:
        yield f"{key}: it has no input in region {region}. Give it a shape or a file."
    elif source.kind == "events" and not source.column:
        yield (
            f"{key}: nothing says what to read from the file. Give a histogram, or for events "
            "a column here, in the region or in [observable]."
        )
