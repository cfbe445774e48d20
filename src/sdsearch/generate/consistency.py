"""Checks that span several tables of a config. Each problem starts with its key."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from sdsearch.errors import InputError
from sdsearch.generate.recipe import InputChange, Recipe
from sdsearch.generate.schema import Config, Normfactor, Systematic, key_of
from sdsearch.manifest import POI, SIGNAL

MAX_UNIFORM = 4
"""Uniform systematics on one sample: each doubles its companions."""


def problems(recipe: Recipe) -> list[str]:
    """Later stages rely on the earlier ones, so only the first that finds anything is given."""
    return list(_names(recipe)) or list(_inputs(recipe)) or list(_replacements(recipe))


def _names(recipe: Recipe) -> Iterator[str]:
    config = recipe.config
    if SIGNAL in config.backgrounds:
        yield f"backgrounds.{SIGNAL}: that name is the signal's. Rename the background."
    roles = {region.role for region in config.regions.values()}
    if config.signal and "signal" not in roles:
        yield 'regions: none is a signal region. Give one role = "signal", or remove [signal].'
    if config.signal and config.signal.scale_by_mass:
        for point in recipe.points:
            if point.mass is None:
                yield "signal.scale_by_mass: there are no masses. Use scale."
            elif point.mass not in config.signal.scale_by_mass:
                mass = f"{point.mass:g}"
                yield f'signal.scale_by_mass: no entry for mass {mass}. Add "{mass}" = its scale.'
    yield from _free_factors(config)
    if sum(systematic.modifier == "lumi" for systematic in config.systematics.values()) > 1:
        yield 'systematics: pyhf has only one lumi. Give the others modifier = "normsys".'
    for name, systematic in config.systematics.items():
        yield from _systematic(config, name, systematic)


def _free_factors(config: Config) -> Iterator[str]:
    taken = {POI, "lumi", *config.systematic_parameters}
    settings: dict[str, object] = {}
    for region in config.regions:
        for background in config.backgrounds_in(region):
            factors = config.free_factors(background, region)
            uses = Counter(name for name, _ in factors)
            for name, factor in factors:
                is_norm = isinstance(factor, Normfactor)
                key = f"{key_of(background)}.{'normfactor' if is_norm else 'shapefactor'}"
                own = (is_norm, getattr(factor, "bounds", None))
                if name in taken or uses[name] > 1:
                    yield f"{key}: the name {name!r} is taken. Rename it."
                elif settings.setdefault(name, own) != own:
                    yield f"{key}: {name!r} has other bounds or another type elsewhere. Match them."


def _systematic(config: Config, name: str, systematic: Systematic) -> Iterator[str]:
    key = f"systematics.{name}"
    if name in (POI, "lumi") and systematic.modifier != "lumi":
        yield f"{key}: that name is reserved. Rename it."
    if systematic.constraint == "uniform" and systematic.modifier == "lumi":
        yield f"{key}: a lumi is always Gaussian. Write it as a normsys to make it uniform."
    if systematic.constraint == "uniform" and systematic.split:
        yield f"{key}: a uniform systematic cannot be split. Remove split."
    for index, effect in enumerate(systematic.effects, 1):
        place = key if systematic.changes else f"{key}.effects[{index}]"
        regions = config.regions if effect.regions is None else effect.regions
        if not any(set(config.processes_in(region)) & set(effect.samples) for region in regions):
            yield f"{place}: none of its samples is in its regions. Correct or remove it."
        mirrored = effect.down is None and systematic.constraint == "gaussian"
        if mirrored and isinstance(effect.up, float) and effect.up >= 1:
            yield f"{place}: the mirror of +100% or more leaves no events. Give down."


def _inputs(recipe: Recipe) -> Iterator[str]:
    config = recipe.config
    for name, region in config.regions.items():
        if not config.backgrounds_in(name):
            yield f"regions.{name}: no background is in it. Add it to a background's regions."
        if region.edges_from_mass and recipe.points[0].mass is None:
            yield f"regions.{name}: it depends on the mass. List masses at the top."
        for process in config.processes_in(name):
            if found := list(_input(recipe, process, name)):
                yield from found
            else:
                yield from _effects(recipe, process, name)
        if config.data:
            yield from _input(recipe, None, name)
    if config.signal and len(recipe.points) > 1:
        regions = [name for name in config.regions if SIGNAL in config.processes_in(name)]
        from_files = any(recipe.keys(SIGNAL, name).get("file") for name in regions)
        if from_files and not any(_signal_varies(recipe, name) for name in regions):
            what = "a column of the grid in braces" if config.grid else "{mass}"
            yield f"signal: it is the same at every mass or point. Put {what} in its name or cuts."


def _replacements(recipe: Recipe) -> Iterator[str]:
    """A misspelt column in `replace` would otherwise leave a systematic without any effect."""
    config, point = recipe.config, recipe.points[0]
    acts: dict[tuple[str, tuple[str, ...]], bool] = defaultdict(bool)
    for region in config.regions:
        for process in config.processes_in(region):
            nominal = recipe.input(process, region, point)
            for change in (c for c in recipe.input_changes(process, region) if c.keys.replace):
                varied = recipe.input(process, region, point, change)
                acts[change.systematic, tuple(change.keys.replace)] |= varied != nominal
    for name, columns in (key for key in acts if not acts[key]):
        yield (
            f"systematics.{name}: no cut, column or weight holds {' or '.join(columns)}, so "
            "replace changes nothing. Correct it."
        )


def _signal_varies(recipe: Recipe, region: str) -> bool:
    try:
        return recipe.varies(SIGNAL, region)
    except InputError:
        return True  # `_input` has reported it


def _effects(recipe: Recipe, sample: str, region: str) -> Iterator[str]:
    uniform = 0
    for name, systematic in recipe.config.systematics.items():
        effects = systematic.effects_on(sample, region)
        uniform += bool(effects) and systematic.constraint == "uniform"
        if len(effects) > 1:
            yield f"systematics.{name}: two effects act on {sample} in {region}. Remove one."
    for change in recipe.input_changes(sample, region):
        yield from _input(recipe, sample, region, change)
    if uniform > MAX_UNIFORM:
        yield f"{key_of(sample)}: over {MAX_UNIFORM} uniform systematics act on it. Use fewer."


def _input(
    recipe: Recipe, process: str | None, region: str, change: InputChange | None = None
) -> Iterator[str]:
    key = key_of(process, change.systematic if change else None)
    config, table = recipe.config, recipe.config.regions[region]
    try:
        found = recipe.input(process, region, recipe.points[0], change)
    except InputError as error:
        yield f"{key}: {error}"
        return
    varies = recipe.varies(process, region, change)
    if varies and not recipe.points[0].placeholders:
        yield f"{key}: it depends on the mass. List masses at the top."
    elif varies and config.is_patchset and process != SIGNAL:
        yield (
            f"{key}: in region {region} it depends on the signal point, but the points of a "
            "patchset share their backgrounds and data. Use the grid's columns in [signal] only."
        )
    if found.shape:
        if process is None:
            yield "data: it cannot be a shape. Without [data], data are drawn from the backgrounds."
        elif not found.expected:
            yield f"{key}: a shape needs a yield. Add it."
        elif varies and process != SIGNAL:
            yield f"{key}: only the signal's shape may depend on M. Use numbers."
        elif table.axes or ((table.cuts or table.column) and not config.processes[process].regions):
            yield (
                f"{key}: the cuts, column and axes of region {region} cannot act on a shape. List "
                "the regions that the shape describes in its regions key."
            )
        if not config.observable.range:
            yield "observable.range: shapes are normalised on it. Add range = [low, high]."
    elif not found.files:
        yield f"{key}: it has no input in region {region}. Give it a shape or a file."
    elif found.kind == "events" and not all(found.columns):
        yield (
            f"{key}: nothing says what to read from the file. Give a histogram, or for events "
            "a column here, in the region or in [observable]."
        )
    elif change and recipe.is_counting(region) and change.keys.given().keys() == {"column"}:
        yield (
            f"{key}: another column changes nothing in {region}, which has no edges. To change "
            "the cuts too, use replace = { old = 'new' }."
        )
