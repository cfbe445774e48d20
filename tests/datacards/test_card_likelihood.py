"""The likelihood of a card: against Combine, by hand, and the kernels against their twins."""

import json

import numpy as np
import pytest
from cards import FAMILIES, SHAPES, random_card, read, read_path
from scipy.integrate import quad
from scipy.stats import kstest

from sdsearch.engines.compiled import CompiledEngine
from sdsearch.model.formulae import OPERATIONS

COUNT = """
bin a
observation 7
bin a a
process sig bkg
process 0 1
rate 2 5
"""
SHAPE = f"""
{SHAPES}
bin a
observation -1
bin a a
process sig bkg
process 0 1
rate -1 -1
"""
HISTOGRAMS = {
    "a/data_obs": [9, 3, 1],
    "a/sig": ([1, 1, 2], [0.25, 0.25, 0.5]),
    "a/bkg": ([8, 3, 1], [1, 1.5, 2]),
    "a/bkg_jesUp": [18, 5, 1],
    "a/bkg_jesDown": [3, 2, 1],
}


def background(model, **values):
    return model.yields({"r": 0} | values)["a"]


def unbounded(model):
    return CompiledEngine(model).within(np.tile([-np.inf, np.inf], (len(model.names), 1)))


def assert_kernels_equal_twins(model, points):
    engine, data = unbounded(model), model.data
    slow = [model.nll(dict(zip(model.names, point, strict=True))) for point in points]
    fast = engine.evaluate(points, data, "gradient", "cells")
    np.testing.assert_allclose(fast.nll, slow, rtol=1e-10, atol=1e-8)
    steps = 1e-6 * np.eye(len(model.names))
    for point, gradient, cells in zip(points, fast.gradient, fast.cells, strict=True):
        rise = engine.nll(point + steps, data) - engine.nll(point - steps, data)
        np.testing.assert_allclose(gradient, rise / 2e-6, rtol=1e-5, atol=1e-5)
        yields = np.concatenate(
            [channel.sample_yields(point).ravel() for channel in model.channels]
        )
        np.testing.assert_allclose(cells, yields, rtol=1e-9, atol=1e-13)


def test_nll_differences_equal_combines_on_every_reference_card(shared):
    references = sorted((shared / "datacards/reference").glob("*.json"))
    assert len(references) == 22
    for path in references:
        theirs = json.loads(path.read_text())
        model = read_path(shared / "datacards" / theirs["card"], theirs["mass"]).model
        starts = dict(zip(model.names, model.parameters.start, strict=True))
        free = {n: starts[n] for n in np.array(model.names)[~model.parameters.fixed].tolist()}
        assert free == {name: each["init"] for name, each in theirs["parameters"].items()}
        values = [{}, *(point["values"] for point in theirs["points"])]
        expected = [0, *(point["delta_nll"] for point in theirs["points"])]
        fast = CompiledEngine(model).nll(np.array([*map(model.point, values)]), model.data)
        for nll in (np.array([*map(model.nll, values)]), fast):
            np.testing.assert_allclose(nll - nll[0], expected, rtol=0, atol=1e-6, err_msg=path.stem)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("seed", range(5))
def test_kernels_equal_their_twins(tmp_path, family, seed):
    model = read_path(random_card(tmp_path, family, seed)).model
    noise = np.random.default_rng(seed).normal(0, 1.3, (9, len(model.names)))
    points = np.where(model.nominal == 0, noise, model.nominal * np.exp(0.2 * noise))
    assert_kernels_equal_twins(model, points)


@pytest.mark.parametrize("name", OPERATIONS)
def test_each_operation_equals_its_twin(tmp_path, name):
    call = f"{name}(@0,@1)" if name in ("pow", "min", "max") else f"{name}(@0)"
    formula = f"4+({call if name.isalpha() else f'@0{name}@1'})"
    text = (
        f"{COUNT}x param 1 1\ny param 1 1\nf rateParam a * {formula} x,y\ng rateParam a bkg @0*@0 f"
    )
    points = np.random.default_rng(0).uniform(0.2, 2, (11, 3))
    points[:, 1] *= np.resize([1, 1 if name in ("log", "pow", "/") else -1], 11)
    assert_kernels_equal_twins(read(tmp_path, text).model, points)


def test_an_undefined_formula_is_impossible(tmp_path):
    text = (
        COUNT.replace("observation 7", "observation 0") + "x param 1 1\nf rateParam a * log(@0) x"
    )
    model = read(tmp_path, text).model
    assert model.nll({"x": -1}) == np.inf
    assert unbounded(model).nll(model.point({"x": -1})[None], model.data)[0] == np.inf


def test_log_normals(tmp_path):
    model = read(tmp_path, COUNT + "s lnN - 1.3\nt lnN - 0.5/1.2\nu lnU - 2").model
    assert background(model, s=0.3) == pytest.approx(5 * 1.3**0.3)
    assert background(model, t=0.5) == pytest.approx(5 * 1.2**0.5)
    assert background(model, t=-2) == pytest.approx(5 / 4)
    step, up, down = (15 / 2 - 10 / 8 + 3 / 32) / 8, np.log(1.2), np.log(2)
    assert background(model, t=0.25) == pytest.approx(
        5 * np.exp((up + down + step * (up - down)) / 8)
    )
    assert model.parameters.bounds[model.indices("u")].tolist() == [[-1, 1]]
    assert model.nll({"u": 1, "r": -1.5}) == model.nll() == 0


def test_gamma(tmp_path):
    model = read(tmp_path, COUNT.replace("2 5", "2 0") + "g gmN 0 - 0.5").model
    assert model.point()[model.indices("g")] == 1
    assert background(model, g=3) == 1.5
    assert model.nll({"g": 10}) == pytest.approx(10)


def test_shape_splits_off_its_normalisation_and_floors_before_renormalising(tmp_path):
    model = read(tmp_path, SHAPE + "jes shape - 1", HISTOGRAMS).model
    assert background(model, jes=1) == pytest.approx([18, 5, 1])
    assert background(model, jes=-1) == pytest.approx([3, 2, 1])
    assert background(model, jes=3) == pytest.approx(
        12 * 8 * np.array([11, 1.5, 0]) / 12.5, abs=1e-6
    )
    halved = read(tmp_path, SHAPE + "jes shape - 0.5").model
    assert background(halved, jes=2) == pytest.approx([18, 5, 1], rel=1e-5)


def test_shapen_morphs_logarithms(tmp_path):
    model = read(tmp_path, SHAPE + "jes shapeN - 1", HISTOGRAMS).model
    shape = np.array([18, 5, 1]) ** 2 / [8, 3, 1]
    assert background(model, jes=2) == pytest.approx(48 * shape / shape.sum())


def test_optional_shape_is_a_log_normal_without_histograms(tmp_path):
    model = read(tmp_path, SHAPE + "jes shape? 1.5 1", HISTOGRAMS).model
    assert model.yields({"jes": 1})["a"] == pytest.approx([19.5, 6.5, 4])


def test_mc_statistics_by_threshold(tmp_path):
    model = read(tmp_path, SHAPE + "jes shape - 1\na autoMCStats 10", HISTOGRAMS).model
    ends = ["0", "1_sig", "1_bkg", "2_sig", "2_bkg"]
    pooled, _, gamma, _, shift = names = [f"prop_bina_bin{end}" for end in ends]
    assert model.names == ["r", "jes", *names]
    assert model.constraints.auxdata.tolist() == [0, 0, 0, 4, 0, 0]
    yields = model.yields({"r": 3, pooled: 2, gamma: 6, shift: 1})["a"]
    assert yields == pytest.approx([11 + 2 * 1.25, 3 + 3 * 6 / 4, 6 + 1 + 2])
    # The floor is not renormalised away, and the pooled error follows the normalisation.
    assert background(model, jes=3, **{pooled: 1}) == pytest.approx([96, 12, 0], abs=1e-7)
    assert background(model, **{shift: -5})[2] == 1e-9


@pytest.mark.parametrize(
    ("settings", "count"), [("-1", 0), ("0", 4), ("100", 6), ("4", 5), ("4 1", 4)]
)
def test_number_of_mc_parameters(tmp_path, settings, count):
    model = read(tmp_path, f"{SHAPE}* autoMCStats {settings}", HISTOGRAMS).model
    assert len(model.names) == 1 + count


def test_mode_two_morphs_the_histograms_as_they_are(tmp_path):
    model = read(tmp_path, SHAPE + "jes shape - 1\na autoMCStats -1 0 2", HISTOGRAMS).model
    assert background(model, jes=2) == pytest.approx([28, 7, 1])


def test_two_sided_param_and_its_toys(tmp_path):
    model = read(tmp_path, COUNT + "k param 1 -0.1/+0.3").model
    assert [model.nll({"k": k}) for k in (0.8, 1.6)] == pytest.approx([2, 2])
    assert_kernels_equal_twins(model, np.array([[1, 0.8], [1, 1.6]]))

    def density(datum):
        return np.exp(-((1 - datum) ** 2) / (2 * (0.1 if datum > 1 else 0.3) ** 2))

    two_sided, means = model.constraints.two_sided, np.array([7.0, 1.0])
    normal = np.random.default_rng(0).normal(means, 0.3, (20_000, 2))
    grid = np.linspace(-1, 2, 301)
    cdf = np.cumsum([0, *(quad(density, x, x + 0.01)[0] for x in grid[:-1])])
    toys = two_sided.skew(normal.copy(), means)[:, 1]
    assert kstest(toys, lambda x: np.interp(x, grid, cdf / cdf[-1])).pvalue > 1e-3
    weighted = two_sided.weights(normal, means) * (normal[:, 1] > 1)
    assert weighted.mean() == pytest.approx(0.25, abs=4 * weighted.std() / len(normal) ** 0.5)
