"""Model-independent limits: how many events of any new signal a region can hold.

The region is one bin, fitted with the control regions and with no other signal region. The signal
is mu events in it, with no uncertainty and none in the control regions. S95 is the CLs limit on
mu. This is the method of HistFitter (Baak and others, arXiv:1410.1280).
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from sdsearch.diagnostics.bestfit import BestFit, at_lowest_minimum, lowest_fit
from sdsearch.diagnostics.plan import (
    auxiliary_channels,
    fit_regions,
    observations_in,
    require_channel,
    without_signal,
)
from sdsearch.diagnostics.regions import region_yields
from sdsearch.engines.compiled import CompiledEngine
from sdsearch.engines.problem import Problem
from sdsearch.errors import InputError, UsageError
from sdsearch.execution.runner import Session
from sdsearch.formats.loaded import Workspace
from sdsearch.frequentist.discovery import p0_test
from sdsearch.frequentist.limits import upper_limits
from sdsearch.model.channels import Channel, Sample
from sdsearch.model.effects import Effect, Factors, Morphing, Normalisation
from sdsearch.model.model import Model
from sdsearch.model.parameters import Kind
from sdsearch.results.diagnostics import Events
from sdsearch.results.discovery import DiscoveryResult
from sdsearch.settings import Settings
from sdsearch.spelling import listing

POI = "signal events"
_SOME_BINS = re.compile(r"(.*)\[((?:-?\d{1,9})?)(:?)((?:-?\d{1,9})?)\]")
"""CHANNEL[2] or CHANNEL[1:], counted as in Python."""


def discovery_problems(
    workspace: Workspace, settings: Settings, regions: Sequence[str], controls: Sequence[str]
) -> list[Problem]:
    """One for each region, which is its last channel. Every fault of the input shows here."""
    model = without_signal(workspace, settings)
    places = {name: _locate(workspace, name) for name in regions or _default_regions(workspace)}
    tested = {channel for channel, _ in places.values()}
    roles = {c.name: c.role for c in workspace.model.channels}
    may_have_controls = any(r in (None, "control") and n not in tested for n, r in roles.items())
    controls = fit_regions(workspace, controls) if controls or may_have_controls else ()
    if both := tested & {*controls, *settings.control_regions, *auxiliary_channels(model)}:
        raise InputError(
            f"{workspace.label}: {min(both)!r} cannot be both a discovery region and a control "
            "region. Choose the control regions with --fit-region."
        )
    if unfitted := set(settings.control_regions) - set(controls):
        raise UsageError(f"--control-region {min(unfitted)!r} has to be a --fit-region too.")
    channels = {channel.name: channel for channel in model.channels}
    common = model.restricted([*controls, *auxiliary_channels(model)])
    problems = []
    for name, (channel, bins) in places.items():
        label = f"{workspace.label}, region {name!r}"
        own = _with_signal(common, _one_bin(channels[channel], bins, name, label))
        _require_measured_background(own, label)
        derived = replace(
            workspace.without_signal_size(),
            label=label,
            model=own,
            named_poi=POI,
            spec=None,
            poi_notes=(),
            observations=observations_in(workspace, [*common.bins, channel]),
        )
        problems.append(Problem(derived, settings))
    return problems


def _default_regions(workspace: Workspace) -> list[str]:
    roles = workspace.roles
    if found := [name for name in workspace.channel_order if roles[name] == "discovery"]:
        return found
    raise UsageError(
        f"{workspace.label} has no region with the role discovery. Name each with --region. The "
        f"channels are {listing(workspace.channel_order)}."
    )


def _locate(workspace: Workspace, region: str) -> tuple[str, range]:
    """The channel that a region lies in, and its bins there."""
    spans = workspace.full_model.bins
    match = None if region in spans else _SOME_BINS.fullmatch(region)
    channel, first, colon, last = match.groups() if match else (region, "", ":", "")
    require_channel(workspace, channel, "--region")
    size = spans[channel].stop - spans[channel].start
    start, stop = (n + size * (n < 0) for n in (int(first or 0), int(last or size)))
    stop = stop if colon else start + 1
    if not 0 <= start < stop <= size:
        raise InputError(
            f"{workspace.label}: --region {region!r}: the bins of {channel!r} are 0 to {size - 1}. "
            f"Choose some of them, as in '{channel}[0]' or '{channel}[0:{size}]'."
        )
    return channel, range(start, stop)


def _one_bin(channel: Channel, bins: range, name: str, label: str) -> Channel:
    """The sum of these bins. Each bin of a sample becomes a sample, so nothing is approximated."""
    own_label = channel.label if name == channel.name else None
    if len(channel.observed) == 1:
        return replace(channel, name=name, role="signal", label=own_label)
    effects = [effect for sample in channel.samples for effect in sample.effects]
    if channel.pooled or not all(
        isinstance(e, Morphing | Normalisation | Factors) for e in effects
    ):
        raise InputError(
            f"{label}: a discovery region is one bin, and the bins of a datacard's shapes cannot "
            "be summed. Add the region to the card as a counting channel."
        )
    samples = tuple(
        Sample(f"{s.name}[{i}]", s.nominal[[i]], tuple(_in_bin(e, i) for e in s.effects))
        for s in channel.samples
        for i in bins
    )
    return Channel(
        name, samples, channel.observed[bins].sum(keepdims=True), "signal", None, own_label
    )


def _in_bin(effect: Effect, index: int) -> Effect:
    if isinstance(effect, Morphing):
        return replace(effect, up=effect.up[:, [index]], down=effect.down[:, [index]])
    return Factors(effect.parameters[:, [index]]) if isinstance(effect, Factors) else effect


def _with_signal(controls: Model, region: Channel) -> Model:
    """The controls, and the region with one signal event times a new last parameter."""
    old = controls.parameters
    signal = Sample(POI, np.ones(1), (Factors(np.array([[len(old)]])),))
    region = replace(region, samples=(*region.samples, signal))
    if pooled := region.pooled:
        errors = np.vstack([pooled.errors, np.zeros(len(pooled.bins))])
        region = replace(region, pooled=replace(pooled, errors=errors))
    parameters = replace(
        old,
        names=[*old.names, POI],
        families=[*old.families, POI],
        kinds=[*old.kinds, Kind.FREE_FACTOR],
        descriptions=[*old.descriptions, "number of events"],
        start=np.append(old.start, 1),
        bounds=np.vstack([old.bounds, [0, np.inf]]),
        stated=np.vstack([old.stated, [False, False]]),
        fixed=np.append(old.fixed, False),
    )
    return replace(controls, parameters=parameters, channels=(*controls.channels, region))


def _require_measured_background(model: Model, label: str) -> None:
    """A free factor that only the region itself measures would absorb any signal."""
    *controls, region = model.channels
    parameters = model.parameters
    is_loose = np.isinf(model.widths) & ~parameters.fixed & np.isinf(parameters.bounds[:, 1])
    for channel in controls:
        is_loose[channel.parameters] = False
    backgrounds = [s for s in region.samples[:-1] if s.yields(model.nominal).any()]
    used = replace(region, samples=tuple(backgrounds)).parameters
    if loose := [model.names[index] for index in used if is_loose[index]]:
        raise InputError(
            f"{label}: no fitted control region measures {listing(loose)}, so its background is "
            "unknown. Add such a region with --fit-region, or hold the factor with --fix."
        )


def _background(problem: Problem) -> Events:
    """What the background-only fit to the control regions predicts in the region."""
    whole = problem.model.holding({POI: 0})
    # An empty bin takes the region's place, as an engine needs a bin and there may be no controls.
    empty = Channel("", (Sample("", np.zeros(1)),), np.zeros(1))
    controls, data = replace(whole, channels=(*whole.channels[:-1], empty)), problem.data.copy()
    data[whole.n_bins - 1] = 0
    minimum = lowest_fit(CompiledEngine(controls), data, whole.nominal, problem.label)
    fit = at_lowest_minimum(partial(BestFit, poi=None), minimum, problem.label)
    summed = region_yields(fit, whole, None, {}, {})[-1].postfit.summed
    assert summed is not None
    return summed.total


def model_independent(
    problem: Problem, session: Session, luminosity: float | None
) -> DiscoveryResult:
    *controls, region = problem.model.channels
    background = _background(problem)
    limit, excess = upper_limits(problem, session), p0_test(problem, session)
    is_blind = problem.settings.asimov or problem.workspace.observations == "built-blind"
    scan = sorted((point.mu, point.CLb) for point in limit.scan)
    return DiscoveryResult(
        name=limit.name,
        mass=limit.mass,
        point=limit.point,
        poi=POI,
        toys=limit.toys + excess.toys,
        failed_toys=limit.failed_toys + excess.failed_toys,
        retried_toys=limit.retried_toys + excess.retried_toys,
        notes=list(dict.fromkeys([*limit.notes, *excess.notes])),
        provenance=limit.provenance,
        region=region.name,
        label=region.label,
        fit_regions=[channel.name for channel in controls if channel.role != "auxiliary"],
        events=None if is_blind else region.observed[0],
        background=background.value,
        background_error=background.error,
        observed=limit.observed,
        observed_error=limit.observed_error,
        expected=limit.expected,
        expected_error=limit.expected_error,
        luminosity=luminosity,
        visible_cross_section=limit.observed / luminosity if luminosity else None,
        CLb=float(np.interp(limit.observed, *np.transpose(scan))),
        p0=excess.p0,
        p0_error=excess.p0_error,
        significance=excess.significance,
        significance_error=excess.significance_error,
        upper_bound=excess.upper_bound,
    )
