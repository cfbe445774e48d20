"""Envelopes, smoothing, symmetrising, splitting and pruning, and free factors."""

import numpy as np
import pyhf
import pytest

from sdsearch.errors import InputError
from sdsearch.generate.smoothing import smoothed

BINS = {
    "x": [0.5, 1.5, 2.5],
    "w": [100.0, 50, 50],
    "up": [130.0, 55, 55],
    "down": [95.0, 52, 33],
    "tiny": [104.1, 52, 51.9],
    "none": [0.0, 0, 0],
}
PAIR = {"up": {"weight": "up"}, "down": {"weight": "down"}}


@pytest.fixture
def search(make):
    def run(systematic=None, background=None):
        np.savez("e.npz", **BINS)
        np.savez("cr.npz", **BINS)
        edges = {"edges": [0, 1, 2, 3]}
        own = {"file": "e.npz", "weight": "w", "mc_errors": "none", "per_region": {"C*": {}}}
        own["per_region"]["C*"]["file"] = "cr.npz"
        table = {"modifier": "histosys", "samples": "b", "regions": "SR"} | (systematic or PAIR)
        return make(
            {
                "blind": True,
                "observable": {"column": "x"},
                "regions": {"CR": {"role": "control"} | edges, "SR": {"role": "signal"} | edges},
                "backgrounds": {"b": own | (background or {})},
                "systematics": {"s": table},
            }
        )

    return run


def histosys(up, down):
    return {"hi_data": pytest.approx(up), "lo_data": pytest.approx(down)}


SHAPE = histosys(np.divide(BINS["up"], 1.2), np.divide(BINS["down"], 0.9))
NORM = {"hi": 1.2, "lo": 0.9}


@pytest.mark.parametrize(
    ("keys", "modifiers", "steps"),
    [
        (PAIR, {("s", "histosys"): histosys(BINS["up"], BINS["down"])}, {}),
        (
            PAIR | {"split": True},
            {("s", "normsys"): NORM, ("s", "histosys"): SHAPE},
            {"split": 0.2},
        ),
        (
            PAIR | {"split": "independent"},
            {("s_norm", "normsys"): NORM, ("s_shape", "histosys"): SHAPE},
            {"split": 0.2},
        ),
        (
            PAIR | {"split": "shape_only"},
            {("s", "histosys"): SHAPE},
            {"normalisation dropped": 0.2},
        ),
        (
            PAIR | {"symmetrise": True},
            {("s", "histosys"): histosys([117.5, 51.5, 61], [82.5, 48.5, 39])},
            {"symmetrised": 0.125},
        ),
        (
            PAIR | {"symmetrise": "maximum"},
            {("s", "histosys"): histosys([130, 55, 67], [70, 45, 33])},
            {"symmetrised": 0.25},
        ),
        (
            {"envelope": [*PAIR.values(), "+12%"]},
            {("s", "histosys"): histosys([130, 56, 56], [95, 50, 33])},
            {"envelope": 0.34},
        ),
        (
            {"envelope": [*PAIR.values(), "+12%"], "modifier": "normsys"},
            {("s", "normsys"): NORM},
            {"envelope": 0.2},
        ),
        ({"up": {"weight": "tiny"}, "prune": "5%"}, {}, {"pruned": 0.041}),
        (
            {"up": {"weight": "tiny"}, "prune": "1%", "split": True},
            {("s", "normsys"): {"hi": 1.04, "lo": 0.96}},
            {"split": 0.04, "shape pruned": 0.002083},
        ),
        (
            {"up": "+10%", "down": "-2%", "symmetrise": True, "modifier": "normsys"},
            {("s", "normsys"): {"hi": 1.06, "lo": 0.94}},
            {"symmetrised": 0.04},
        ),
        (
            {"up": {"weight": "up"}, "down": {"weight": "none"}, "split": True},
            {("s", "histosys"): histosys(BINS["up"], [0, 0, 0])},
            {"not split": 1},
        ),
    ],
)
def test_each_step_does_what_it_reports(search, keys, modifiers, steps):
    built, spec = search(keys)
    assert spec.modifiers("SR", "b") == modifiers
    assert {entry.step: entry.size for entry in built.adjustments} == steps
    assert sum(note.startswith("s: ") and "(b in SR)" in note for note in built.notes) == len(steps)


def test_a_split_keeps_the_templates_at_one_sigma(search):
    model = pyhf.Workspace(search(PAIR | {"split": True})[1]).model()
    for theta, side in ((1.0, "up"), (-1.0, "down")):
        assert model.expected_actualdata([theta])[3:] == pytest.approx(BINS[side])


def test_smoothing_keeps_the_total_and_is_reported(search):
    built, spec = search(PAIR | {"smooth": True})
    down = spec.modifiers("SR", "b")["s", "histosys"]["lo_data"]
    assert sum(down) == pytest.approx(180)
    (entry,) = built.adjustments
    assert entry.size == pytest.approx(
        np.abs(np.subtract(down, BINS["down"]) / BINS["w"]).max(), 1e-3
    )


@pytest.mark.parametrize("shape", [(1,), (2,), (20,), (6, 5), (3, 4, 3)])
def test_smoothing_keeps_a_linear_trend_and_removes_noise(shape):
    position = np.indices(shape).sum(axis=0).ravel()
    nominal = 1000 * np.exp(-0.3 * position)
    trend, errors = nominal * (1.02 + 0.01 * position), 0.1 * np.sqrt(nominal)
    assert smoothed(trend, nominal, errors, shape, 1.5) == pytest.approx(trend, rel=1e-9)
    if len(nominal) >= 20:
        noisy = trend + errors * np.random.default_rng(1).normal(size=(30, len(nominal)))
        pulls = [(smoothed(row, nominal, errors, shape, 1.5) - trend) / errors for row in noisy]
        assert np.std(pulls) < 0.6


def test_free_factors_by_region(search):
    factors = [{"name": "k_{region}"}, {"name": "transfer", "regions": "S*", "bounds": [0, 3]}]
    spec = search(background={"normfactor": factors, "shapefactor": "bins"})[1]
    assert [*spec.modifiers("CR", "b")] == [("k_CR", "normfactor"), ("bins", "shapefactor")]
    model = pyhf.Workspace(spec).model()
    values = {"k_CR": [2], "k_SR": [3], "transfer": [0.5], "bins": [1, 2, 4], "s": [0]}
    found = model.expected_actualdata(np.concatenate([values[n] for n in model.config.par_order]))
    assert found == pytest.approx([200, 200, 400, 150, 150, 300])


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (PAIR | {"modifier": "normsys", "smooth": True}, "no shape to smooth"),
        (PAIR | {"envelope": ["+1%"]}, "up and down, or an envelope"),
        (PAIR | {"split": True, "constraint": "uniform"}, "cannot be split"),
        (PAIR | {"symmetrize": True}, "Did you mean 'symmetrise'"),
        (PAIR | {"symmetrise": "max"}, "Did you mean 'maximum'"),
        (PAIR | {"prune": 0.01}, "percentage"),
        (PAIR | {"prune": "-1%"}, "prune"),
    ],
)
def test_contradictions_are_refused(search, keys, message):
    with pytest.raises(InputError, match=message):
        search(keys)
