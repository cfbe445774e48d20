"""What `check` reports of a workspace: its yields, parameters and constraints, or its problems."""

import math
from collections.abc import Mapping
from typing import Literal

from pydantic import Field

from sdsearch.arrays import Floats
from sdsearch.formats.load import Failure
from sdsearch.formats.loaded import Workspace
from sdsearch.formats.problems import ProblemsError
from sdsearch.formats.purpose import obstacle_to_limits
from sdsearch.formats.workspace.remarks import remarks
from sdsearch.model.channels import Channel
from sdsearch.model.model import Model
from sdsearch.results.base import InputFile, Notes, Observations, Record


class ChannelSummary(Record):
    name: str
    role: str | None
    """None if the file does not say."""
    samples: dict[str, list[float]]
    """Nominal yields per bin."""
    signals: list[str]
    """The samples that the POI scales."""
    observed: list[float] | None
    """None if blinded."""

    @property
    def bins(self) -> int:
        return len(next(iter(self.samples.values())))


class ParameterSummary(Record):
    name: str
    types: list[str]
    constraint: Literal["none", "normal", "poisson"]
    width: float | None
    """The standard deviation of its constraint."""
    init: float
    bounds: tuple[float | None, float | None]
    """None where there is no bound."""
    fixed: bool


class SummaryProvenance(Record):
    workspace_digest: str
    inputs: list[InputFile]
    measurement: str
    observations: Observations


class Summary(Record):
    command: Literal["check"] = "check"
    name: str
    label: str
    valid: bool
    problems: Notes = []
    message: str = Field(default="", exclude=True)
    """The error as other commands print it."""
    notes: Notes = []
    mass: float | None = None
    point: dict[str, float | str] = {}
    poi: str | None = None
    signal_yield: float | None = None
    channels: list[ChannelSummary] = []
    parameters: list[ParameterSummary] = []
    provenance: SummaryProvenance | None = None

    def __repr__(self) -> str:
        if not self.valid:
            return f"<Summary of {self.message}>"
        sizes = f"{len(self.channels)} channels, {len(self.parameters)} parameters"
        return f"<Summary of {self.label}: {sizes}, POI {self.poi!r}, {len(self.notes)} notes>"

    __str__ = __repr__


def summarise(outcome: Workspace | Failure, fix: Mapping[str, float]) -> Summary:
    """The summary of a workspace. Of a blind one, it has only the control regions' counts."""
    if isinstance(outcome, Failure):
        error = outcome.error
        label, problems = outcome.name, [str(error)]
        if isinstance(error, ProblemsError):
            label, problems = error.label, list(error.problems)
        return Summary(
            name=outcome.name, label=label, valid=False, problems=problems, message=str(error)
        )
    model, notes = outcome.full_model.holding(fix), list(outcome.notes)
    if obstacle := obstacle_to_limits(outcome):
        notes = [*outcome.file_notes, f"No limit can be set as it stands: {obstacle}"]
    if outcome.spec:
        notes += remarks(outcome.spec, set(model.parameters.families), notes)
    channels = {channel.name: channel for channel in model.channels}
    point = None if outcome.spec else model.nominal
    poi = None if obstacle else model.names.index(outcome.named_poi)
    return Summary(
        name=outcome.name,
        label=outcome.label,
        valid=True,
        notes=notes,
        mass=outcome.mass,
        point=outcome.point,
        poi=outcome.poi,
        signal_yield=outcome.signal_yield,
        channels=[
            _channel(channels[name], point, poi, outcome.unblinded)
            for name in outcome.channel_order
        ],
        parameters=_parameters(model),
        provenance=SummaryProvenance(
            workspace_digest=outcome.digest,
            inputs=list(outcome.inputs),
            measurement=outcome.measurement,
            observations=outcome.observations,
        ),
    )


def _channel(
    channel: Channel, point: Floats | None, poi: int | None, unblinded: tuple[str, ...] | None
) -> ChannelSummary:
    # A datacard's rates mean little without its floors, gmN counts and rateParams.
    yields = [s.nominal for s in channel.samples] if point is None else channel.sample_yields(point)
    is_shown = unblinded is None or channel.name in unblinded
    return ChannelSummary(
        name=channel.name,
        role=channel.role,
        samples={s.name: own.tolist() for s, own in zip(channel.samples, yields, strict=True)},
        signals=[s.name for s in channel.samples if poi is not None and s.is_scaled_by(poi)],
        observed=channel.observed.tolist() if is_shown else None,
    )


def _parameters(model: Model) -> list[ParameterSummary]:
    parameters, constraints = model.parameters, model.constraints
    is_poisson = dict(zip(constraints.parameters.tolist(), constraints.is_poisson, strict=True))
    return [
        ParameterSummary(
            name=name,
            types=parameters.descriptions[i].split("+"),
            constraint="none" if i not in is_poisson else "poisson" if is_poisson[i] else "normal",
            width=_finite(model.widths[i]),
            init=parameters.start[i],
            bounds=(_finite(parameters.bounds[i, 0]), _finite(parameters.bounds[i, 1])),
            fixed=bool(parameters.fixed[i]),
        )
        for i, name in enumerate(parameters.names)
    ]


def _finite(value: float) -> float | None:
    return value if math.isfinite(value) else None
