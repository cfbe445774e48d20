"""The limits of single toys."""

import numpy as np
import posteriors
import pytest
from builders import EXAMPLE, counting, exact_limit, problem, random_workspace

import sdsearch
from sdsearch.bayesian import marginal
from sdsearch.bayesian.laplace import Laplace
from sdsearch.bayesian.priors import Prior
from sdsearch.bayesian.ridge import follow_ridge
from sdsearch.bayesian.walkers import Walkers


def toys_and_limits(source, count, **options):
    case, rng = problem(source, **options), np.random.default_rng(0)
    point = case.generating_point(0)
    data = case.engine.sample(point, count, rng)
    return data, marginal.Marginaliser.of(case, Prior()).limits(data, point, rng)


@pytest.mark.parametrize("cl", [0.68, 0.95, 0.999])
@pytest.mark.parametrize("b", [1e-3, 3, 200])
def test_known_backgrounds_give_exact_limits(b, cl):
    case = problem(counting(b, 0), cl=cl)
    counts = np.round(b + np.array([0, 1, 2, 5, 30]) * max(b, 1) ** 0.5)
    found = marginal.Marginaliser.of(case, Prior()).limits(
        counts[:, None], case.model.nominal, np.random.default_rng(0)
    )
    assert found.limit == pytest.approx([exact_limit(b, n, cl) for n in counts], rel=2e-3)
    assert not found.retried.any()


@pytest.mark.parametrize("by_chain", [False, True])
@pytest.mark.parametrize("family", posteriors.FAMILIES)
def test_each_toy_agrees_with_quadrature(family, by_chain, monkeypatch):
    if by_chain:
        monkeypatch.setattr(marginal, "MOST_FOR_IMPORTANCE", 0)
    case = family(np.random.default_rng(1))
    data, found = toys_and_limits(case.spec, 8)
    exact = np.array([case.limit(row) for row in data])
    assert not found.retried.any()
    assert np.abs((found.limit - exact) / np.hypot(found.error, 0.002 * exact)).max() < 4
    assert (found.error < 0.08 * found.limit).all()


@pytest.mark.parametrize("kind", ["example", "uniform", "multi-bin"])
def test_importance_sampling_agrees_with_long_chains(kind, tmp_path, monkeypatch):
    source = random_workspace(11) if kind == "multi-bin" else EXAMPLE
    if kind == "uniform":
        sdsearch.build_workspaces(output_dir=tmp_path, uniform="IV")
        source = tmp_path / "mass_1000.json"
    _, fast = toys_and_limits(source, 6)
    monkeypatch.setattr(marginal, "MOST_FOR_IMPORTANCE", 0)
    _, slow = toys_and_limits(source, 6, precision=0.003)
    differences = np.abs(fast.limit / slow.limit - 1)
    assert np.median(differences) < 0.01
    assert differences.max() < 0.03


def test_the_ridge_does_not_follow_a_wild_step():
    """Beside a yield of zero one gradient can be huge, and so can the Newton step that it gives."""

    class Wall:
        def energy(self, u):
            return (u**2).sum(axis=-1) / 2

        def gradient(self, u):
            return u + 1e9 * (u[..., :1] > 1.5)

    samples = np.random.default_rng(0).normal(size=(1, 8, 2)).clip(max=1)
    samples[0, 0] = 1.6, 0
    root = np.array([[[1.0, 0], [0.5, 1]]])
    assert np.abs(follow_ridge(Wall(), samples, root, np.array([[-1.0, 0, 5]]))).max() < 20


def test_a_stuck_walker_starts_again_in_its_own_mode():
    modes, u = Laplace(np.zeros((1, 2, 1)), None), np.arange(4.0).reshape(1, 4, 1)
    walkers = Walkers(None, modes, np.random.default_rng(0), u, -u[..., 0], *[None] * 4)
    walkers.replace_stuck(np.array([[0, 3, 9, 2]]))
    assert walkers.u.ravel().tolist() == (-walkers.energy).ravel().tolist() == [2, 1, 2, 3]


def test_toys_that_fail_the_check_take_the_sure_path(monkeypatch):
    monkeypatch.setattr("sdsearch.bayesian.importance.LEAST_EFFECTIVE", np.inf)
    _, found = toys_and_limits(counting(1e-9, 0), 7)
    assert found.retried.all()
    assert found.limit == pytest.approx([2.9957] * 7, rel=0.03)


@pytest.mark.parametrize("family", [posteriors.skewed, posteriors.funnel])
def test_importance_sampling_is_given_up_only_where_it_misses_part_of_the_posterior(family):
    case = problem(family(np.random.default_rng(2)).spec)
    checked = marginal.Marginaliser.of(case, Prior()).checked(case)
    assert checked.trusts_importance == (family is posteriors.skewed)
