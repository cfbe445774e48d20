"""What a fit is asked: which channels are fitted, which parameters are held, and what is signal."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from sdsearch.arrays import Floats
from sdsearch.engines.problem import Problem
from sdsearch.errors import InputError, UsageError, refuse_if
from sdsearch.formats.loaded import Workspace
from sdsearch.model.model import Model
from sdsearch.model.parameters import Kind
from sdsearch.results.base import Observations
from sdsearch.settings import Settings
from sdsearch.spelling import listing, suggest


@dataclass(frozen=True)
class FitPlan:
    problem: Problem
    """The likelihood that is fitted, and its data."""
    whole: Model
    """The same parameters with every channel, for the yields."""
    poi_name: str
    signal: int | None
    """The free factor on the signal samples, even if this fit holds it. It need not be the POI."""
    counts: dict[str, Floats]
    """The data that may be shown, by channel."""
    fit_regions: tuple[str, ...] = ()
    """The channels of a background-only fit. Any other fit has none."""
    blind: bool = False
    """Whether such a fit was asked to hide the counts of the signal regions."""

    @property
    def signal_factor(self) -> str:
        """The name of the signal's factor if it is not the POI, and else empty."""
        name = "" if self.signal is None else self.whole.names[self.signal]
        return "" if name == self.poi_name else name

    @property
    def poi(self) -> int | None:
        """The parameter of interest, if it is free."""
        parameters = self.problem.model.parameters
        if not self.poi_name:
            return None
        index = parameters.names.index(self.poi_name)
        is_held = parameters.fixed[index] or np.equal(*parameters.bounds[index])
        return None if is_held else index


def whole_fit(workspace: Workspace, settings: Settings) -> FitPlan:
    """The fit of every channel that belongs in the likelihood."""
    whole, poi = workspace.full_model.holding(settings.fix), _signal_poi(workspace)
    if settings.asimov and poi in settings.fix and _is_free_factor(workspace, workspace.poi):
        poi = workspace.poi  # With the file's signal held, this is the signal, as in a limit.
    signal = _signal(workspace, settings, poi)
    # Asimov data put the problem's POI at `inject`, whose default of zero only suits a signal.
    if signal is None:
        poi = workspace.poi if settings.inject else None
    refuse_if(
        settings.inject and workspace.poi is None,
        f"{workspace.label} has no POI, so --inject has no signal to add. Choose one with --poi.",
    )
    model = whole.restricted(workspace.model.bins)
    problem = Problem(replace(workspace, model=model, named_poi=poi or ""), settings)
    counts = {} if settings.asimov else _observed(workspace)
    counts |= {name: problem.data[span] for name, span in problem.model.bins.items()}
    return FitPlan(problem, whole, workspace.poi or "", signal, counts)


def background_fit(
    workspace: Workspace, settings: Settings, regions: Sequence[str], blind: bool = False
) -> FitPlan:
    """The fit of these regions alone, or else of the control regions, with no signal."""
    whole = workspace.full_model.holding(settings.fix)
    signal = _signal(workspace, settings, _signal_poi(workspace))
    regions = fit_regions(workspace, regions)
    model = without_signal(workspace, settings)
    model = model.restricted([*regions, *auxiliary_channels(model)])
    counts = _observed(workspace)
    kind = observations_in(workspace, model.bins)
    problem = Problem(replace(workspace, model=model, named_poi="", observations=kind), settings)
    if blind:
        validation = [channel.name for channel in whole.channels if channel.role == "validation"]
        counts = {name: counts[name] for name in (*validation, *model.bins) if name in counts}
    counts |= {channel.name: channel.observed for channel in model.channels}
    return FitPlan(problem, whole, workspace.poi or "", signal, counts, regions, blind)


def without_signal(workspace: Workspace, settings: Settings) -> Model:
    """All channels, with the signal strength held at zero."""
    model, poi = workspace.full_model.holding(settings.fix), _signal_poi(workspace)
    if poi is None or not _is_free_factor(workspace, poi):
        return model
    index = model.names.index(poi)
    if poi not in settings.fix and not model.parameters.fixed[index]:
        return model.holding({poi: 0})
    if (value := model.parameters.start[index]) and poi not in settings.fix:
        raise InputError(
            f"{workspace.label}: the POI {poi!r} is fixed at {value:g}, so it may be a signal "
            f"strength or a placeholder on a background. Say which, with --fix {poi}=0 or "
            f"--fix {poi}={value:g}."
        )
    return model


def fit_regions(workspace: Workspace, named: Sequence[str]) -> tuple[str, ...]:
    """The channels that were named, or else the control regions, in the model's order."""
    roles = workspace.roles
    for name in named:
        require_channel(workspace, name, "--fit-region")
        if name not in workspace.model.bins:
            role = roles[name] or "validation or discovery"
            raise InputError(
                f"{workspace.label}: --fit-region {name!r} is a {role} region, and those "
                "are never fitted. Leave it out, or change its role in the config."
            )
    chosen = named or [name for name, role in roles.items() if role == "control"]
    if not chosen:
        raise UsageError(
            f"{workspace.label} does not say which channels are control regions. Name each with "
            f"--fit-region. The channels are {listing(list(workspace.model.bins))}."
        )
    return tuple(name for name in roles if name in chosen)


def require_channel(workspace: Workspace, name: str, flag: str) -> None:
    if name not in (known := workspace.full_model.bins):
        raise InputError(
            f"{workspace.label}: {flag}: there is no channel {name!r}. {suggest(name, known)}"
        )


def auxiliary_channels(model: Model) -> list[str]:
    """The channels that hold constraint terms, and so belong in every fit."""
    return [channel.name for channel in model.channels if channel.role == "auxiliary"]


def observations_in(workspace: Workspace, channels: Collection[str]) -> Observations:
    """What these channels' counts are. Only a blind build's manifest says which are real."""
    if workspace.observations != "built-blind" or not workspace.regions:
        return workspace.observations
    if any(each.blind and each.name in channels for each in workspace.regions):
        return "built-blind"
    return "sampled" if workspace.sampled_data else "observed"


def _is_free_factor(workspace: Workspace, name: str | None) -> bool:
    parameters = workspace.full_model.parameters
    return name is not None and parameters.kinds[parameters.names.index(name)] == Kind.FREE_FACTOR


def _signal_poi(workspace: Workspace) -> str | None:
    """The POI that may be the signal strength. Choosing another POI does not change the signal."""
    own, parameters = workspace.replaced_poi, workspace.full_model.parameters
    if (
        own
        and _is_free_factor(workspace, own)
        and not parameters.fixed[parameters.names.index(own)]
    ):
        return own
    return workspace.poi


def _signal(workspace: Workspace, settings: Settings, poi: str | None) -> int | None:
    """The index of `poi`, unless it is a nuisance parameter or a fixed placeholder."""
    if poi is None or not _is_free_factor(workspace, poi):
        return None
    parameters = workspace.full_model.parameters
    index = parameters.names.index(poi)
    return None if parameters.fixed[index] and settings.fix.get(poi) != 0 else index


def _observed(workspace: Workspace) -> dict[str, Floats]:
    """The counts of the channels in which a blind build did not replace them."""
    hidden = {region.name for region in workspace.regions if region.blind}
    return {c.name: c.observed for c in workspace.full_model.channels if c.name not in hidden}
