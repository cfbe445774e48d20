"""Fits that end on the kink of a floor or on the corner of an empty bin, and whole analyses."""

import json

import numpy as np
import pytest
from cards import FAMILIES, SHAPES, random_card, read, read_path

import sdsearch
from sdsearch.engines.compiled import CompiledEngine

ONE_BACKGROUND = f"""
{SHAPES}
bin a
observation -1
bin a a a
process sig bkg other
process 0 1 2
rate -1 -1 -1
"""


def test_a_minimum_on_the_kink_of_a_floor(tmp_path):
    """The background is max(1 + 4 jes, 0) + 3 and no event is seen, so jes stops at -1/4."""
    histograms = {"a/data_obs": [0], "a/sig": [1], "a/bkg": [1], "a/other": [3]}
    histograms |= {"a/bkg_jesUp": [5], "a/bkg_jesDown": [-3]}
    text = ONE_BACKGROUND + "jes shape - 1 -\na autoMCStats -1 0 2"
    model = read(tmp_path, text, histograms).model
    fit = CompiledEngine(model, 0).local_fit(model.data, model.nominal)
    assert fit.converged[0]
    assert fit.parameters[0] == pytest.approx([0, -0.25], abs=1e-6)
    assert fit.nll[0] == pytest.approx(3 + 0.25**2 / 2, abs=1e-6)


@pytest.mark.parametrize(("count", "pull"), [(0, 0.0), (0, 1.5), (0, -3.0), (2, -3.0), (9, 0.5)])
def test_a_pooled_error_is_profiled_as_in_combine(tmp_path, count, pull):
    """x is the larger root of a quadratic, unless the auxiliary datum alone empties the bin."""
    histograms = {"a/data_obs": [count], "a/sig": ([1], [0]), "a/bkg": ([1], [1.2])}
    histograms["a/other"] = [1], [1.6]
    model, (y, sigma) = read(tmp_path, ONE_BACKGROUND + "a autoMCStats 0", histograms).model, (2, 2)
    fit = CompiledEngine(model, 0).fit(np.array([count, pull]), np.zeros(2), 0)
    root = np.roots([1, sigma + y / sigma - pull, y - count - pull * y / sigma]).real.max()
    assert fit.parameters[0, 1] == pytest.approx(root if count else min(root, pull), abs=1e-5)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("seed", range(4))
def test_toy_fits_reach_a_minimum_whatever_their_neighbours(tmp_path, family, seed):
    model, rng = read_path(random_card(tmp_path, family, seed)).model, np.random.default_rng(seed)
    engine = CompiledEngine(model, 0)
    data = engine.sample(model.nominal, 100, rng)
    fits = engine.local_fit(data, model.nominal)
    assert fits.converged.mean() >= 0.98
    assert engine.local_fit(data[::-1], model.nominal).nll[::-1].tolist() == fits.nll.tolist()
    fits, data = fits[np.flatnonzero(fits.converged)], data[fits.converged]
    np.testing.assert_allclose(engine.nll(fits.parameters, data), fits.nll, atol=1e-4)
    steps = rng.normal(0, 1e-3, (200, len(model.names)))
    near = (fits.parameters[:, None] + steps).clip(*engine.bounds.T).reshape(-1, steps.shape[1])
    assert (engine.nll(near, data).reshape(len(data), -1).min(axis=1) > fits.nll - 1e-5).all()


@pytest.mark.parametrize(
    "name", ["cat1", "cat4", "syn-counting", "syn-mc10", "syn-short", "ci-shape"]
)
def test_asymptotic_results_equal_combines(shared, name):
    theirs = json.loads((shared / f"datacards/reference/{name}.json").read_text())
    card = sdsearch.load(shared / "datacards" / theirs["card"], mass=theirs["mass"])
    ours, limits = sdsearch.limits(card, calctype="asymptotics"), theirs["asymptotic_limits"]
    assert ours.observed == pytest.approx(limits["observed"], rel=0.005)
    assert ours.expected[2] == pytest.approx(limits["expected"][2], rel=0.005)
    significance = sdsearch.p0(card, calctype="asymptotics").significance
    assert significance == pytest.approx(theirs["significance"], abs=0.01)
