"""A small workspace with every modifier type, and ways to edit and judge it."""

import copy
import json
import math

import jsonpatch
import numpy as np
import pyhf
import pytest
from builders import load

from sdsearch.errors import InputError
from sdsearch.formats.workspace.reading import build_model

SIG, BKG, FAKE = (f"/channels/0/samples/{i}" for i in range(3))
CR = "/channels/1/samples/0"
CONFIG = "/measurements/0/config"
SETTINGS = f"{CONFIG}/parameters"


def modifier(name, kind, data=None):
    return {"name": name, "type": kind, "data": data}


def sample(name, data, *modifiers):
    return {"name": name, "data": data, "modifiers": list(modifiers)}


def valid():
    signal = sample("sig", [3.0, 2.0], modifier("mu_sig", "normfactor"), modifier("lumi", "lumi"))
    top = sample(
        "top",
        [20.0, 9.0],
        modifier("jet_scale", "histosys", {"hi_data": [22.0, 10.0], "lo_data": [18.5, 8.0]}),
        modifier("jet_scale", "normsys", {"hi": 1.1, "lo": 0.9}),
        modifier("mc_SR", "staterror", [1.0, 0.5]),
        modifier("k_top", "normfactor"),
    )
    fakes = sample("fakes", [4.0, 1.0], modifier("fake_stat", "shapesys", [1.0, 0.4]))
    control = [
        sample("top", [200.0], modifier("k_top", "normfactor")),
        sample("multijet", [5.0], modifier("free", "shapefactor")),
    ]
    lumi = {"auxdata": [1.0], "sigmas": [0.02], "inits": [1.0], "bounds": [[0.8, 1.2]]}
    parameters = [{"name": "lumi", **lumi}, {"name": "mu_sig", "bounds": [[0, 20]]}]
    return {
        "channels": [
            {"name": "SR", "samples": [signal, top, fakes]},
            {"name": "CR", "samples": control},
        ],
        "observations": [{"name": "SR", "data": [27, 11]}, {"name": "CR", "data": [207]}],
        "measurements": [{"name": "search", "config": {"poi": "mu_sig", "parameters": parameters}}],
        "version": "1.0.0",
    }


def put(path, value):
    return {"op": "replace", "path": path, "value": value}


def add(path, value):
    return {"op": "add", "path": path, "value": value}


def drop(path):
    return {"op": "remove", "path": path}


def move(source, path):
    return {"op": "move", "from": source, "path": path}


def setting(name, **values):
    return add(f"{SETTINGS}/-", {"name": name, **values})


def edited(*steps, spec=None):
    return jsonpatch.apply_patch(spec or valid(), copy.deepcopy(steps))


def save(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value, indent=1, ensure_ascii=False), encoding="utf-8")
    return path


def refusal(source, **options):
    with pytest.raises(InputError) as caught:
        load(source, **options)
    return str(caught.value)


def assert_pyhf_agrees(spec):
    """pyhf validates and builds it, with the parameters and data of our own model."""
    workspace = pyhf.Workspace(spec)
    theirs, ours = workspace.model(), build_model(spec)
    config = theirs.config
    assert ours.names == config.par_names
    assert ours.parameters.start.tolist() == config.suggested_init()
    pinned = np.equal(*np.transpose(config.suggested_bounds()))
    assert (ours.parameters.fixed == pinned | config.suggested_fixed()).all()
    bounds, stated = ours.parameters.bounds, ours.parameters.stated
    assert (bounds[stated] == np.array(config.suggested_bounds())[stated]).all()
    np.testing.assert_allclose(ours.data, workspace.data(theirs), rtol=1e-12, atol=1e-6)
    assert (ours.parameters.start == ours.parameters.start.clip(*bounds.T)).all()
    assert all(0 < scale < math.inf for scale in ours.constraints.scale)
    assert np.isfinite(theirs.expected_data(ours.parameters.start)).all()
