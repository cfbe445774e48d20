"""Reads a `pyhf.Model` as it stands in memory, or refuses it by name."""

from dataclasses import replace
from typing import Any

import numpy as np

from sdsearch.arrays import Floats
from sdsearch.errors import InputError, UsageError, refuse_if
from sdsearch.formats.loaded import Workspace, model_digest
from sdsearch.formats.problems import Findings
from sdsearch.formats.workspace.checks import Checker
from sdsearch.formats.workspace.modifiers import check_modifiers
from sdsearch.formats.workspace.reading import INTERPOLATIONS, MODIFIER_TYPES, read_channels
from sdsearch.formats.workspace.spec import new_workspace
from sdsearch.model.model import Model
from sdsearch.model.parameters import Parameters
from sdsearch.results.base import InputFile

LABEL = "pyhf.Model"


def workspace_of_model(
    pdf: Any, data: Any, init_pars: Any = None, par_bounds: Any = None, fixed_params: Any = None
) -> Workspace:
    """A model with its data: the counts, and optionally the auxiliary data after them."""
    config, findings = pdf.config, Findings(LABEL)
    codes = _interpolation_codes(pdf)
    counts, auxdata = _split_data(config, data)
    channels, whole = Checker().channels(_plain(pdf.spec["channels"]), findings)
    check_modifiers(channels, whole, findings)
    findings.raise_if_any()
    listed = [{"name": n, "samples": [s.spec for s in group]} for n, group in channels.items()]
    settings = _plain(pdf.spec.get("parameters", []))
    observed = {name: counts[span] for name, span in config.channel_slices.items()}
    model = read_channels(listed, observed, settings, codes)
    if model.names != config.par_names:
        raise InputError(_CUSTOM)
    model = replace(
        model,
        parameters=_parameters(model.parameters, config, init_pars, par_bounds, fixed_params),
        constraints=replace(model.constraints, auxdata=auxdata),
    )
    constraints = model.constraints
    if not (constraints.scale > 0).all() or (auxdata[constraints.is_poisson] < 0).any():
        raise InputError(
            f"{LABEL}: a constraint has a width of zero or a negative count. Make it positive."
        )
    _require_same_yields(pdf, model)
    if "code2" in codes.values():
        findings.notes.append(
            "pyhf's code2 jumps at alpha = -1 and +1, so fits near there are unreliable. "
            "Prefer code4p."
        )
    observations = [{"name": name, "data": counts.tolist()} for name, counts in observed.items()]
    poi, digest = config.poi_name or "", model_digest(model)
    return Workspace(
        name="model",
        label=LABEL,
        model=model,
        full_model=model,
        channel_order=tuple(channels),
        named_poi=poi,
        digest=model_digest((digest, poi)),
        measurement="model",
        # Only the pyhf engine reads this, and it takes bounds and data from the model.
        spec=new_workspace(listed, observations, "model", poi, settings),
        inputs=(InputFile(role="workspace", path="", sha256=digest),),
        file_notes=tuple(findings.notes),
    )


def _plain(value: Any) -> Any:
    """A model's spec may hold arrays and tuples where a file has lists."""
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [item if isinstance(item, float) else _plain(item) for item in value]
    return np.asarray(value).tolist() if hasattr(value, "shape") else value


def _interpolation_codes(pdf: Any) -> dict[str, str]:
    """The code for each type of modifier. Anything that we cannot evaluate exactly is refused."""
    main, kinds = pdf.main_model, {kind for _, kind in pdf.config.modifiers}
    codes = {kind: main.modifiers_appliers[kind].interpcode for kind in kinds & {*INTERPOLATIONS}}
    found = [f"the custom modifier type {kind!r}" for kind in sorted(kinds - {*MODIFIER_TYPES})]
    found += [
        f"interpcode {code!r} for {kind} (only {' and '.join(INTERPOLATIONS[kind])})"
        for kind, code in sorted(codes.items())
        if code not in INTERPOLATIONS[kind]
    ]
    found += ["clip_sample_data"] * (main.clip_sample_data is not None)
    found += ["a clip_bin_data other than 0"] * (main.clip_bin_data not in (None, 0))
    found += ["batch_size"] * (pdf.batch_size is not None)
    if found:
        raise InputError(f"{LABEL}: cannot evaluate {', '.join(found)}. Build the model without.")
    return codes


def _split_data(config: Any, data: Any) -> tuple[Floats, Floats]:
    bins, auxiliary = config.nmaindata, config.nauxdata
    row = _numbers([] if data is None else data, "data")
    refuse_if(
        row.shape not in ((bins,), (bins + auxiliary,)),
        f"A {LABEL} needs data: its {bins} bins, with or without its {auxiliary} auxiliary data "
        "after them.",
    )
    refuse_if(
        not np.isfinite(row).all() or (row[:bins] < 0).any(),
        "data must be finite, and its counts 0 or more.",
    )
    return row[:bins], row[bins:] if len(row) > bins else np.array(config.auxdata, float)


def _numbers(value: Any, name: str) -> Floats:
    try:
        return np.array(value, float)
    except (TypeError, ValueError):
        raise UsageError(f"{name} must be a list or an array of numbers.") from None


def _given(value: Any, default: Any, name: str) -> Floats:
    array = _numbers(default if value is None or not np.size(value) else value, name)
    if array.shape != np.shape(default) or np.isnan(array).any():
        raise UsageError(f"{name} must be numbers in the shape {np.shape(default)}.")
    return array


def _parameters(
    read: Parameters, config: Any, init_pars: Any, par_bounds: Any, fixed_params: Any
) -> Parameters:
    """A bound is stated if the spec or the caller gives it, and not if it is pyhf's default."""
    start = _given(init_pars, config.suggested_init(), "init_pars")
    given = _given(par_bounds, config.suggested_bounds(), "par_bounds")
    fixed = _given(fixed_params, config.suggested_fixed(), "fixed_params") > 0
    defaults = [MODIFIER_TYPES[kinds.split("+")[0]].pyhf_bounds for kinds in read.descriptions]
    chosen = read.stated | (given != defaults) | (par_bounds is not None and len(par_bounds) > 0)
    bounds = np.where(chosen, given, read.bounds)
    outside = ~np.isfinite(start) | (start < bounds[:, 0]) | (start > bounds[:, 1])
    for index in np.flatnonzero(outside):
        raise UsageError(
            f"{LABEL}: {read.names[index]!r} starts at {start[index]:g}, outside its bounds "
            f"{bounds[index].tolist()}. Change init_pars or par_bounds."
        )
    return replace(
        read,
        start=start,
        bounds=bounds,
        stated=chosen & np.isfinite(bounds),
        fixed=fixed | (bounds[:, 0] == bounds[:, 1]),
    )


_CUSTOM = (
    f"{LABEL}: its yields differ from those of its own spec with pyhf's standard modifiers. "
    "Build it without a custom modifier_set."
)


def _require_same_yields(pdf: Any, model: Model) -> None:
    """Compare with pyhf's yields, which reveals a custom modifier under a standard name."""
    steps = np.random.default_rng(0).uniform(-1.5, 1.5, (3, len(model.names)))
    # Factors, which lie near 1, move by a tenth of what the systematics do.
    for point in model.nominal + steps * np.where(model.nominal, 0.1, 1):
        ours = np.concatenate([channel.yields(point) for channel in model.channels])
        theirs = np.asarray(pdf.expected_actualdata(point))
        if not np.allclose(ours.clip(min=0), theirs.clip(min=0), rtol=1e-4, atol=1e-6):
            raise InputError(_CUSTOM)
