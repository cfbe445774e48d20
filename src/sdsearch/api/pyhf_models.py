"""Takes a `pyhf.Model` as it stands in memory, or refuses it by name."""

import json
from dataclasses import replace
from typing import Any

import numpy as np

from sdsearch.arrays import Floats
from sdsearch.engines.compiled import CompiledEngine
from sdsearch.errors import InputError, UsageError
from sdsearch.files import sha256
from sdsearch.formats.load import load
from sdsearch.formats.loaded import Workspace
from sdsearch.formats.workspace.reading import MODIFIER_TYPES, build_model

LABEL = "pyhf.Model"
INTERPOLATION = {"normsys": "code4", "histosys": "code4p"}


def workspace_of_model(
    model: Any,
    data: Any,
    init_pars: Any = None,
    par_bounds: Any = None,
    fixed_params: Any = None,
    **loading: Any,
) -> Workspace:
    """`data` holds the bins, and may go on with the auxiliary data. The rest are as in pyhf."""
    _refuse_unsupported(model)
    config = model.config
    if data is None or len(data) not in (config.nmaindata, config.nmaindata + config.nauxdata):
        raise UsageError(
            f"A {LABEL} needs data: its {config.nmaindata} bins, with or without its "
            f"{config.nauxdata} auxiliary data after them."
        )
    data = np.asarray(data, float)
    spec = {
        "channels": model.spec["channels"],
        "observations": [
            {"name": name, "data": data[span]} for name, span in config.channel_slices.items()
        ],
        "measurements": [
            {
                "name": "model",
                "config": {
                    "poi": config.poi_name or "",
                    "parameters": model.spec.get("parameters", []),
                },
            }
        ],
        "version": "1.0.0",
    }
    workspace = load(json.loads(json.dumps(spec, default=lambda array: array.tolist())), **loading)
    if loading.get("patches") or loading.get("patchset"):
        raise UsageError(f"Patches go with a workspace, not with a {LABEL}.")
    settings = _settings(
        config,
        data[config.nmaindata :]
        if len(data) > config.nmaindata
        else np.array(config.auxdata, float),
        _given(init_pars, config.suggested_init(), "init_pars"),
        _given(par_bounds, config.suggested_bounds(), "par_bounds"),
        _given(fixed_params, config.suggested_fixed(), "fixed_params") > 0,
    )
    (measurement,) = workspace.spec["measurements"]
    measurement = measurement | {"config": measurement["config"] | {"parameters": settings}}
    spec = workspace.spec | {"measurements": [measurement]}
    workspace = replace(
        workspace,
        name="model",
        label=LABEL,
        model=build_model(spec),
        spec=spec,
        digest=sha256(repr((workspace.digest, settings)).encode()),
    )
    _require_same_likelihood(model, workspace)
    return workspace


def _refuse_unsupported(model: Any) -> None:
    kinds = {kind for _, kind in model.config.modifiers}
    found = [f"the custom modifier type {kind!r}" for kind in sorted(kinds - set(MODIFIER_TYPES))]
    for kind in sorted(kinds & INTERPOLATION.keys()):
        code = model.main_model.modifiers_appliers[kind].interpcode
        if code != INTERPOLATION[kind]:
            found.append(
                f"interpcode {code!r} for {kind} (only {INTERPOLATION[kind]!r} is supported)"
            )
    if model.main_model.clip_sample_data is not None:
        found.append("clip_sample_data")
    if model.main_model.clip_bin_data not in (None, 0):
        found.append("a clip_bin_data other than 0")
    if model.batch_size is not None:
        found.append("batch_size")
    if found:
        raise InputError(f"{LABEL}: cannot evaluate {', '.join(found)}. Build the model without.")


def _given(value: Any, default: Any, name: str) -> Floats:
    array = np.array(default if value is None or not len(value) else value, float)
    if array.shape != np.shape(default) or np.isnan(array).any():
        raise UsageError(f"{name} must be numbers in the shape {np.shape(default)}.")
    return array


def _settings(
    config: Any, auxdata: Floats, init: Floats, bounds: Floats, fixed: Any
) -> list[dict[str, Any]]:
    """A measurement's parameters. JSON cannot fix single bins of a modifier, but bounds can."""
    bounds[fixed] = init[fixed, None]
    if not (np.isfinite(auxdata).all() and ((bounds[:, 0] <= init) & (init <= bounds[:, 1])).all()):
        raise UsageError(f"{LABEL}: a start lies outside its bounds, or a datum is not finite.")
    settings, remaining = [], auxdata.tolist()
    for name in config.par_order:
        span, parameters = config.par_slice(name), config.param_set(name)
        entry = {"name": name, "inits": init[span].tolist(), "fixed": False}
        entry["bounds"] = bounds[span].clip(-1e30, 1e30).tolist()
        if parameters.constrained:
            entry["auxdata"], remaining = np.split(remaining, [parameters.n_parameters])
            entry["auxdata"] = entry["auxdata"].tolist()
        for key in {"sigmas", "factors"} & vars(parameters).keys():
            entry[key] = [float(value) for value in getattr(parameters, key)]
        settings.append(entry)
    return settings


def _require_same_likelihood(model: Any, workspace: Workspace) -> None:
    """Catches what no attribute tells, such as a custom modifier under a standard name."""
    engine = CompiledEngine(ours := workspace.model)
    noise = np.random.default_rng(0).uniform(-1.5, 1.5, (3, len(ours.nominal)))
    for point in (ours.nominal + noise * np.where(ours.nominal, 0.1, 1)).clip(*engine.bounds.T):
        theirs = np.maximum(np.asarray(model.expected_actualdata(point)), 0)
        if not np.allclose(engine.expected(point)[: ours.n_bins], theirs, rtol=1e-4, atol=1e-6):
            raise InputError(
                f"{LABEL}: its yields differ from those of its own spec with pyhf's standard "
                "modifiers. Build it without a custom modifier_set."
            )
