import numpy as np
import pyhf
import pytest
from builders import (
    EXAMPLE,
    assert_within,
    counting,
    exact_limit,
    histosys,
    modifier,
    random_workspace,
)
from scipy.stats import chi2, poisson

import sdsearch


@pytest.fixture(scope="module")
def linear():
    """mu = (n - 100 - 10 a) / 10 exactly, so its variance is 1.5 from the data and 1 from a."""
    return sdsearch.fit(counting(100.0, 150, histosys("a", [110.0], [90.0]), signal=10))


def test_values_errors_and_correlations(linear):
    a, mu = linear.parameters
    assert (mu.value, mu.error, a.pull, a.constraint) == pytest.approx(
        (5, 2.5**0.5, 0, 1), abs=1e-5
    )
    assert (mu.pull, mu.constraint) == (None, None)
    assert linear.correlation[0][1] == pytest.approx(-(2.5**-0.5), abs=1e-5)


def test_impacts_singly_and_by_group(linear):
    (impact,) = linear.impacts
    assert (impact.prefit_up, impact.postfit_down) == pytest.approx((-1, 1), abs=1e-4)
    groups = {group.name: group.impact for group in linear.group_impacts}
    assert groups == pytest.approx({"Systematics": 1, "Data statistics": 1.5**0.5}, abs=1e-5)


def test_yields_and_profile(linear):
    (channel,) = linear.channels
    assert (channel.prefit.total, channel.prefit.error) == ([110], [10])
    assert channel.postfit.samples["signal"] == pytest.approx([50])
    assert channel.postfit.error == pytest.approx([150**0.5], rel=1e-5)
    rates = 100 + 10 * np.array(linear.profile.mu)
    assert linear.profile.projection == pytest.approx(
        rates - 150 + 150 * np.log(150 / rates), abs=1e-7
    )
    assert (np.array(linear.profile.profile) <= np.array(linear.profile.projection) + 1e-9).all()


def test_fit_and_ranking_agree_with_minuit():
    spec = random_workspace(11)
    spec["measurements"][0]["config"]["parameters"].append({"name": "mu", "bounds": [[-5, 10]]})
    result, workspace = sdsearch.fit(spec, toys=0), pyhf.Workspace(spec)
    model, backend = workspace.model(), pyhf.get_backend()
    pyhf.set_backend("numpy", pyhf.optimize.minuit_optimizer(tolerance=1e-4, strategy=2))
    try:
        values, fit = pyhf.infer.mle.fit(workspace.data(model), model, return_result_obj=True)
        errors = np.sqrt(np.diag(fit.hess_inv))  # Minuit's own errors are bent by its bounds.
        index = model.config.par_names.index(result.impacts[0].name)
        start, fixed = values.copy(), model.config.suggested_fixed()
        start[index], fixed[index] = start[index] + result.parameters[index].error_up, True
        moved = pyhf.infer.mle.fit(workspace.data(model), model, list(start), fixed_params=fixed)
    finally:
        pyhf.set_backend(*backend)
    assert [p.value for p in result.parameters] == pytest.approx(values, abs=1e-3)
    assert [p.error or 0 for p in result.parameters] == pytest.approx(errors, rel=0.01)
    assert result.impacts[0].postfit_up == pytest.approx(
        (moved - values)[model.config.poi_index], rel=0.01
    )


def test_goodness_of_fit_follows_chi_squared_at_large_counts():
    spec = counting([1e4] * 5, [10_900, 10_200, 9_850, 10_050, 10_100], signal=[100, 0, 0, 0, 0])
    fit = sdsearch.fit(spec, toys=20_000).goodness_of_fit
    assert fit.statistic == pytest.approx(4 + 2.25 + 0.25 + 1, rel=0.01)
    assert_within(fit.p_value, fit.p_value_error, chi2.sf(fit.statistic, 4))


def test_undetermined_parameters_have_no_error_and_the_rest_keep_theirs():
    factors = [modifier(name, "normfactor") for name in "ab"]
    twice, once = (
        sdsearch.fit(counting([5.0, 50.0], [12, 40], *some, signal=[3, 0]), toys=0)
        for some in (factors, factors[:1])
    )
    errors = {p.name: p.error for p in twice.parameters}
    assert errors == {"a": None, "b": None, "mu": pytest.approx(once.parameters[1].error, rel=1e-4)}
    assert "'a', 'b'" in twice.notes[0]


def test_named_groups_and_a_pattern_that_matches_nothing():
    result = sdsearch.fit(EXAMPLE, inject=1, groups={"theory": ["IV"], "MC": ["stat*"]})
    assert {g.name: len(g.parameters) for g in result.group_impacts} == {
        "theory": 1,
        "MC": 5,
        "other": 4,
        "Data statistics": 0,
    }
    with pytest.raises(sdsearch.InputError, match="matches 'JES"):
        sdsearch.fit(EXAMPLE, groups={"jets": ["JES*"]})


def test_coverage_of_a_poisson_count_is_exact():
    result = sdsearch.coverage(counting(3, 3), true_poi=[2, 4, 7], toys=1500)
    limits = np.array([exact_limit(3, n) for n in range(40)])
    assert len(result.points) == 6
    for point in result.points:
        exact = poisson.pmf(np.arange(40), 3 + point.mu)[limits >= point.mu].sum()
        assert_within(point.coverage, point.error, exact)
