"""Checks what a call asks against the model, in any format: the POI, held values and blinding."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from sdsearch.errors import refuse_if
from sdsearch.files import printable, sha256
from sdsearch.formats.loaded import Workspace, model_digest
from sdsearch.formats.problems import Findings
from sdsearch.formats.rates import check_rates, negative_backgrounds
from sdsearch.model.model import Model
from sdsearch.model.parameters import Kind
from sdsearch.spelling import Typos, listing, suggest

_NEVER_BLIND = "control", "validation", "auxiliary"


@dataclass(frozen=True)
class Purpose:
    """What a model is loaded for."""

    poi: str | None = None
    """None keeps the file's."""
    need_poi: bool = True
    """Whether the POI has to be a signal strength that can be tested. A plain fit needs none."""
    fix: Mapping[str, float] = field(default_factory=dict)
    blind: bool = False
    control_regions: Collection[str] = ()
    fit_regions: Collection[str] | None = None
    """For a blind fit of real data. These channels, and all that are known not to be signal or
    discovery regions, keep their counts."""

    def unblinded(self, roles: Mapping[str, str | None]) -> tuple[str, ...] | None:
        """The channels whose counts may be read, given their roles. None is all of them."""
        if self.fit_regions is None:
            return tuple(self.control_regions) if self.blind else None
        harmless = (name for name, role in roles.items() if role in _NEVER_BLIND)
        return tuple(dict.fromkeys([*self.fit_regions, *harmless]))


def prepared(workspace: Workspace, purpose: Purpose) -> Workspace:
    """The workspace with the chosen POI, and blinded if that is wanted. It raises any problems.

    Held values are only checked here. They are a setting, which `Problem` applies.
    """
    findings = Findings(workspace.label)
    workspace = _blinded(workspace, purpose, findings)
    if purpose.poi not in (None, workspace.named_poi):
        workspace = _with_poi(workspace, str(purpose.poi))
    _check_poi(workspace, purpose, findings)
    _check_held(workspace, purpose, findings)
    findings.raise_if_any()
    known = workspace.model.parameters.named
    held = {name: value for name, value in purpose.fix.items() if len(known(name))}
    check_rates(
        workspace.model.holding(held), workspace.poi if purpose.need_poi else None, findings
    )
    findings.raise_if_any()
    findings.note_first(negative_backgrounds(workspace.model, workspace.poi))
    return replace(workspace, poi_notes=tuple(findings.notes))


def _strengths(model: Model) -> list[str]:
    """The parameters that could be a signal strength: free factors on whole samples."""
    parameters = model.parameters
    rows = zip(parameters.names, parameters.families, parameters.kinds, strict=True)
    return [name for name, family, kind in rows if kind == Kind.FREE_FACTOR and name == family]


def _with_poi(workspace: Workspace, poi: str) -> Workspace:
    spec = workspace.spec
    if spec:
        (measurement,) = spec["measurements"]
        config = measurement["config"] | {"poi": poi * (poi in workspace.model.parameters.families)}
        spec = spec | {"measurements": [measurement | {"config": config}]}
    renamed = replace(
        workspace,
        name=f"{workspace.name}+{printable(poi)}",
        named_poi=poi,
        replaced_poi=workspace.replaced_poi or workspace.poi,
        spec=spec,
        digest=sha256(repr((workspace.digest, poi)).encode()),
    )
    return renamed if workspace.poi is None else renamed.without_signal_size()


def has_empty_signal(workspace: Workspace) -> bool:
    """Whether the POI scales some samples, and all their yields are zero."""
    if workspace.poi is None:
        return False
    index, channels = workspace.model.names.index(workspace.poi), workspace.model.channels
    signals = [sample for c in channels for sample in c.samples if sample.is_scaled_by(index)]
    return bool(signals) and not any(sample.nominal.any() for sample in signals)


def obstacle_to_limits(workspace: Workspace) -> str | None:
    """Why the POI is not a signal strength that can be tested, with the remedy, or None."""
    model, name = workspace.model, workspace.named_poi
    parameters, strengths = model.parameters, _strengths(model)
    if name in strengths:
        if not has_empty_signal(workspace):
            return None
        return (
            f"every sample that the POI {name!r} scales has zero yield, so nothing can limit it. "
            "Give the signal a yield, or leave this point out."
        )
    if len(found := parameters.named(name)):
        fault = f"the POI {name!r} is a {parameters.descriptions[found[0]]}, not a free factor"
    elif meant := Typos(strengths).meant(name):
        return (
            f"the POI {name!r} is on no sample. Did you mean {meant!r}? Correct it, or use --poi."
        )
    else:
        fault = f"the POI {name!r} is on no sample" if name else "there is no POI"
    signal = "Add a signal with --patchset or --patch" if workspace.spec else "Add a signal process"
    other = f", or name a free factor with --poi: {listing(strengths)}" if strengths else ""
    return f"{fault}. {signal}{other}."


def _check_poi(workspace: Workspace, purpose: Purpose, findings: Findings) -> None:
    model, name = workspace.model, workspace.named_poi
    if purpose.poi is not None and workspace.poi is None:
        first = [model.names[index] for index in model.parameters.named(name)[:1]]
        hint = f"It has one for each bin, such as {first[0]!r}." if first else None
        hint = hint or suggest(name, _strengths(model) if purpose.need_poi else model.names)
        findings.problem("--poi", f"there is no single parameter {name!r}. {hint}")
    elif not purpose.need_poi:
        if name and workspace.poi is None:
            meant = Typos(model.names).meant(name)
            findings.notes.append(
                f"The file's POI {name!r} is not a parameter of the model, so there is none."
                + (f" Did you mean {meant!r}?" if meant else "")
            )
    elif obstacle := obstacle_to_limits(workspace):
        findings.problem("", obstacle)
    elif model.parameters.fixed[model.names.index(name)]:
        findings.notes.append(f"The POI {name!r} is marked fixed; it was freed.")


def _check_held(workspace: Workspace, purpose: Purpose, findings: Findings) -> None:
    # An analysis without a POI may predict regions outside the likelihood, which have parameters.
    parameters = (workspace.model if purpose.need_poi else workspace.full_model).parameters
    for name, value in purpose.fix.items():
        if not len(found := parameters.named(name)):
            hint = suggest(name, dict.fromkeys([*parameters.families, *parameters.names]))
            findings.problem("--fix", f"there is no parameter {name!r}. {hint}")
            continue
        refuse_if(
            purpose.need_poi and name == workspace.poi,
            f"--fix cannot hold {name!r}: it is the POI, which this analysis has to vary. "
            "Leave it out, or choose another POI with --poi.",
        )
        lower, upper = parameters.bounds[found, 0].max(), parameters.bounds[found, 1].min()
        if not lower <= value <= upper:
            findings.problem(
                "--fix",
                f"{value:g} is outside the bounds [{lower:g}, {upper:g}] of {name!r}. "
                "Choose a value inside them, or give the parameter wider bounds.",
            )


def _blinded(workspace: Workspace, purpose: Purpose, findings: Findings) -> Workspace:
    roles = workspace.roles
    shown = purpose.unblinded(roles)
    refuse_if(
        workspace.blind and shown is None,
        f"{workspace.label} was loaded blind, so it needs --asimov.",
    )
    for name in shown or ():
        if workspace.unblinded is not None and name in roles and name not in workspace.unblinded:
            message = f"the counts of {name!r} were dropped on loading. Load the model with them."
            findings.problem("", message)
    for name in purpose.control_regions:
        if name not in roles:
            fault = f"no channel {name!r}. {suggest(name, roles)}"
        elif roles[name] in ("signal", "discovery"):
            fault = f"{name!r} is a {roles[name]} region, so using its counts would unblind it."
            fault += " Name only control regions."
        elif name not in workspace.model.bins:
            fault = f"{name!r} is only predicted, and never fitted. Leave it out."
        else:
            continue
        findings.problem("--control-region", fault)
    if shown is None:
        return workspace
    model, full_model = (
        _without_counts(each, shown) for each in (workspace.model, workspace.full_model)
    )
    # No digest may depend on a hidden count, except that of a file, which shows when it changes.
    digest = workspace.digest if workspace.blind else model_digest((model, workspace.named_poi))
    inputs = tuple(
        file.model_copy(update={"sha256": digest}) if index == 0 and not file.path else file
        for index, file in enumerate(workspace.inputs)
    )
    return replace(
        workspace,
        model=model,
        full_model=full_model,
        digest=digest,
        inputs=inputs,
        unblinded=shown,
    )


def _without_counts(model: Model, shown: Collection[str]) -> Model:
    channels = (
        c if c.name in shown else replace(c, observed=np.zeros_like(c.observed))
        for c in model.channels
    )
    return replace(model, channels=tuple(channels))
