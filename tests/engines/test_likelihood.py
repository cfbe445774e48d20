import numba
import numpy as np
import pyhf
import pytest
from builders import counting, histosys, problem, random_workspace
from scipy.stats import chisquare, kstest, poisson

from sdsearch.engines.reference import PyhfEngine
from sdsearch.engines.sampling import draw
from sdsearch.kernels import elementary
from sdsearch.kernels.lanes import bits, splat


def points_around(engine, rng, count):
    """On both sides of |alpha| = 1, where the interpolations change form."""
    model = engine.model
    spread = np.where(model.nominal == 0, 1.2, 0.1)
    return rng.normal(model.nominal, spread, (count, len(spread))).clip(*engine.bounds.T)


def assert_equals_pyhf(case, rng, count):
    engine, pdf = (
        case.engine,
        pyhf.Workspace(case.workspace.spec, validate=False).model(validate=False),
    )
    assert case.model.names == pdf.config.par_names
    assert case.model.parameters.fixed.tolist() == pdf.config.suggested_fixed()
    np.testing.assert_allclose(case.model.data[case.model.n_bins :], pdf.config.auxdata, rtol=1e-12)
    points, data = points_around(engine, rng, count), engine.sample(case.model.nominal, count, rng)
    saturated = PyhfEngine(case.model, case.poi, case.workspace.spec)._saturated
    ours = [saturated(row) for row in data] - engine.nll(points, data)
    theirs = np.array([pdf.logpdf(point, row)[0] for point, row in zip(points, data, strict=True)])
    positive = (engine.rates(points) > 0).all(axis=1)
    assert positive.sum() >= count / 4
    np.testing.assert_allclose(ours[positive], theirs[positive], rtol=1e-9)


@pytest.mark.parametrize("seed", range(20))
def test_log_likelihood_equals_pyhf(seed):
    assert_equals_pyhf(problem(random_workspace(seed, size=0.3)), np.random.default_rng(seed), 19)


@pytest.mark.parametrize("name", ["1lbb_700_250", "ttbar_ljets", "dilepton_3sr", "pyhf_xml"])
def test_log_likelihood_of_published_models_equals_pyhf(shared, name):
    assert_equals_pyhf(problem(shared / f"workspaces/{name}.json"), np.random.default_rng(0), 12)


@pytest.mark.parametrize("seed", range(10))
def test_gradient_matches_finite_differences(seed):
    engine, rng = problem(random_workspace(seed)).engine, np.random.default_rng(seed)
    points = points_around(engine, rng, 3)
    points[0, engine.poi] = 0  # A factor of zero must not lose the other derivatives.
    engine = engine.within(np.tile([-np.inf, np.inf], (points.shape[1], 1)))
    data, steps = engine.model.data, 1e-6 * np.eye(points.shape[1])
    for point, gradient in zip(
        points, engine.evaluate(points, data, "gradient").gradient, strict=True
    ):
        expected = (engine.nll(point + steps, data) - engine.nll(point - steps, data)) / 2e-6
        np.testing.assert_allclose(gradient, expected, rtol=1e-6, atol=1e-6)


def test_a_rate_below_zero_counts_as_zero():
    engine = problem(counting(1.0, 0, histosys("a", [3.0], [-1.0]))).engine
    point = np.array([[-2.0, 0.0]])
    assert engine.rates(point)[0, 0] == -3
    assert engine.nll(point, np.array([0.0, -2.0]))[0] == 0
    assert engine.nll(point, np.array([1.0, -2.0]))[0] == np.inf


def test_exp_and_log_reach_double_precision():
    @numba.njit
    def agree(x, exp, log):
        error = elementary.exp(splat(x)) / exp - 1.0, elementary.log(splat(exp)) - log
        return bits((error[0] * error[0] < 1e-26) & (error[1] * error[1] < 1e-30 * (1e-30 + x * x)))

    for x in [0.0, 1e-9, -1e-9, *np.random.default_rng(0).normal(0, 30, 300), 0.3466, -0.3466]:
        assert agree(x, np.exp(x), np.log(np.exp(x))), x


@pytest.mark.parametrize("count", [400, 50_000])
def test_toys_follow_their_distributions_independently(count):
    means, widths = np.array([0, 0.3, 12, 12, 900, 1e7, 1.0]), np.array([0, 0, 0, 0, 0, 0, 0.2])
    data = draw(means, widths, count, np.random.default_rng(1))
    assert not data[:, 0].any()
    for column, mean in zip(data.T[1:6], means[1:6], strict=True):
        edges = np.unique(poisson.ppf(np.linspace(0.05, 0.95, 12), mean))
        shares = np.diff(poisson.cdf(edges, mean), prepend=0, append=1)
        seen = np.bincount(np.searchsorted(edges, column), minlength=len(shares))
        assert chisquare(seen, count * shares).pvalue > 1e-4
    assert kstest(data[:, 6], "norm", (1, 0.2)).pvalue > 1e-4
    assert np.abs(np.corrcoef(data[:, 1:].T) - np.eye(6)).max() < 4.5 / count**0.5
