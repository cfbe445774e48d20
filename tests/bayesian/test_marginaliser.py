import numpy as np
import pytest
from builders import EXAMPLE, counting, exact_limit, normsys, problem, random_workspace

import sdsearch
from sdsearch.bayesian import marginal
from sdsearch.bayesian.chain import Budget, sample_posterior
from sdsearch.bayesian.priors import Prior
from sdsearch.bayesian.toys import marginaliser_for


@pytest.mark.parametrize("cl", [0.68, 0.95, 0.999])
@pytest.mark.parametrize("b", [1e-3, 3, 200])
def test_known_backgrounds_give_exact_limits(b, cl):
    case, counts = (
        problem(counting(b, 0), cl=cl),
        np.round(b + np.array([0, 1, 2, 5, 30]) * max(b, 1) ** 0.5),
    )
    limits, _ = marginaliser_for(case, Prior()).limits(
        counts[:, None], case.model.nominal, np.random.default_rng(0)
    )
    assert limits == pytest.approx([exact_limit(b, n, cl) for n in counts], rel=2e-3)


@pytest.mark.parametrize("kind", ["example", "uniform", "no events", "multi-bin"])
def test_it_agrees_with_long_emcee_runs_toy_by_toy(kind, tmp_path):
    source = {
        "multi-bin": random_workspace(11),
        "no events": counting(0.3, 0, normsys("a", 1.9, 0.4)),
    }.get(kind, EXAMPLE)
    if kind == "uniform":
        sdsearch.build_workspaces(output_dir=tmp_path, uniform="IV")
        source = tmp_path / "mass_1000.json"
    case, rng = problem(source), np.random.default_rng(0)
    fast, point = marginaliser_for(case, Prior()), case.generating_point(0)
    data = case.engine.sample(point, 6, rng)
    slow = [
        sample_posterior(
            case.engine, fast.guide, row, point, Prior(), 0.95, 0.004, rng, Budget()
        ).limit
        for row in data
    ]
    differences = np.abs(fast.limits(data, point, rng)[0] / slow - 1)
    assert np.median(differences) < 0.01
    assert differences.max() < 0.03


def test_toys_that_fail_the_check_take_the_sure_path(monkeypatch):
    monkeypatch.setattr(marginal, "LEAST_EFFECTIVE", np.inf)
    result = sdsearch.bayes(counting(1e-9, 0), toys=7)
    assert (result.retried_toys, result.failed_toys) == (7, 0)
    assert result.expected[2] == pytest.approx(2.9957, rel=0.02)
    assert result.expected[0] is None


def test_the_default_count_is_12500_and_follows_the_precision_on_a_slow_model(monkeypatch):
    assert sdsearch.bayes(EXAMPLE).toys == 12_500
    monkeypatch.setattr("sdsearch.bayesian.band.QUICK", 0)
    result = sdsearch.bayes(EXAMPLE, precision=0.02)
    assert result.toys < 3000
    assert result.expected_error[2] < 0.02 * result.expected[2]
