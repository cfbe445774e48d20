import tracemalloc

import numpy as np
import pytest
from builders import assert_within, counting, exact_limit, modifier, normsys, problem
from enumeration import Constrained, OnOff, last_crossing
from scipy.stats import norm, poisson

import sdsearch
from sdsearch.frequentist.toys import tie_threshold

both_samplings = pytest.mark.parametrize("sampling", ["weighted", "plain"])


@both_samplings
def test_cls_of_a_poisson_count(sampling):
    result = sdsearch.cls(counting(3, 2), test_poi=4, sampling=sampling)
    counts = [2, *poisson.ppf(norm.cdf([-2, -1, 0, 1, 2]), 3)]
    exact = np.where(np.array(counts) < 7, poisson.cdf(counts, 7) / poisson.cdf(counts, 3), 1)
    assert_within(
        [result.CLs_obs, *result.CLs_exp], [result.CLs_obs_error, *result.CLs_exp_error], exact
    )
    assert result.CLs_obs_error <= 0.01 * result.CLs_obs
    assert result.CLs_obs == pytest.approx(result.CLsb / result.CLb)


def test_cls_is_one_at_zero_and_a_bound_where_no_toy_reaches():
    assert sdsearch.cls(counting(3, 1), test_poi=0).CLs_obs == 1
    far = sdsearch.cls(counting(3, 3), test_poi=60, toys=1000)
    assert far.upper_bound
    assert 0 < far.CLs_exp[0] <= far.CLs_exp[2] <= far.CLs_exp[4]
    assert far.CLsb == pytest.approx(1 - 0.05 ** (1 / 1000))


@pytest.mark.parametrize("mu", [25, 40, 300])
def test_cls_of_a_signal_far_beyond_the_limit_takes_few_toys(mu):
    result = sdsearch.cls(counting(10, 11, normsys("a", 1.3, 0.7)), test_poi=mu)
    assert 0 < result.CLs_obs < 1e-3
    assert result.toys < 100_000


def test_the_pyhf_engine_runs_its_toy_calculator():
    spec = counting(6, 5, normsys("a", 1.2, 0.8), signal=3)
    state = np.random.get_state()[1].copy()  # noqa: NPY002
    theirs, ours = sdsearch.cls(spec, engine="pyhf", toys=150), sdsearch.cls(spec)
    assert_within(theirs.CLs_obs, theirs.CLs_obs_error, ours.CLs_obs)
    assert (theirs.toys, theirs.failed_toys) == (300, 0)
    assert theirs.q_obs == pytest.approx(ours.q_obs, abs=1e-5)
    assert (np.random.get_state()[1] == state).all()  # noqa: NPY002
    again = [sdsearch.cls(spec, engine="pyhf", toys=12, jobs=jobs).CLsb for jobs in (1, 2)]
    assert again[0] == again[1]


@both_samplings
@pytest.mark.parametrize("n", [4, 8])
def test_p0_of_a_poisson_count(n, sampling):
    result = sdsearch.p0(counting(3, n), sampling=sampling)
    assert result.p0_error <= 0.01 * result.p0
    assert_within(result.p0, result.p0_error, poisson.sf(n - 1, 3))
    assert result.significance == pytest.approx(norm.isf(result.p0))
    slope = 1 / norm.pdf(result.significance)
    assert result.significance_error == pytest.approx(slope * result.p0_error, rel=0.01)


@pytest.mark.parametrize(("b", "n"), [(3, 16), (0.5, 12), (0.01, 9), (1000, 1400)])
def test_p0_far_in_the_tail_is_exact_and_cheap(b, n):
    result = sdsearch.p0(counting(b, n))
    assert result.p0_error <= 0.01 * result.p0
    assert_within(result.p0 / poisson.sf(n - 1, b), result.p0_error / result.p0, 1)
    assert result.toys < 30_000 * result.significance  # Plain toys would need 10,000 / p0.


@pytest.mark.parametrize(
    "model",
    [lambda: OnOff(3, [30, 12], [90, 70]), lambda: Constrained(6.0, 1.5, 34, 90)],
    ids=["free", "constrained"],
)
def test_p0_far_in_the_tail_with_a_nuisance(model):
    model = model()
    result = sdsearch.p0(model.spec)
    assert result.significance > 5
    assert_within(result.p0 / model.p0(), result.p0_error / result.p0, 1)


def test_plain_toys_refuse_a_tail_that_they_cannot_reach():
    with pytest.raises(sdsearch.NoResultError, match="weighted"):
        sdsearch.p0(counting(3, 20), sampling="plain", max_toys=100_000)


@pytest.mark.parametrize("n", [0, 3])
def test_p0_without_an_excess_is_one(n):
    result = sdsearch.p0(counting(3, n))
    assert (result.p0, result.significance, result.upper_bound) == (1, 0, False)


def test_p0_beyond_the_toys_is_a_bound():
    result = sdsearch.p0(counting(3, 40), toys=10_000)
    assert (result.upper_bound, result.p0_error) == (True, None)
    assert result.p0 == pytest.approx(2.9957e-4, rel=1e-3)


def test_p0_names_a_bin_whose_events_need_the_signal():
    with pytest.raises(sdsearch.NoResultError, match="channel 'SR', bin 1"):
        sdsearch.p0(counting([3.0, 0.0], [3, 1], signal=[1, 1]))


def test_the_memory_of_p0_does_not_grow_with_its_toys():
    sdsearch.p0(counting(3, 14), toys=10)
    tracemalloc.start()
    result = sdsearch.p0(counting(3, 14), toys=10_000_000, jobs=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10e6
    assert_within(result.p0, result.p0_error, poisson.sf(13, 3))


@pytest.mark.parametrize(
    ("name", "q", "clsb", "clb", "p0"),
    [
        ("counting_1000", 5.93776, 0.0071, 0.292, 1),
        ("counting_2500", 6.90453, 0.0053, 0.732, 0.2646),
    ],
)
def test_reference_toy_values(shared, name, q, clsb, clb, p0):
    path, toys = shared / f"workspaces/{name}.json", 500_000
    test, excess = sdsearch.cls(path, toys=toys), sdsearch.p0(path, toys=toys)
    assert test.q_obs == pytest.approx(q, abs=1e-5)
    expected = np.array([clsb, clb, p0])
    assert_within(
        [test.CLsb, test.CLb, excess.p0], np.sqrt(2 * expected * (1 - expected) / toys), expected
    )


@pytest.mark.parametrize(
    ("n", "lower", "upper"), [(6, 0.15, 8.47), (10, 2.63, 13.50), (4, 0, 5.60)]
)
def test_feldman_cousins_intervals_for_a_background_of_three(n, lower, upper):
    """The values are those of Feldman and Cousins's Table IV, which has two decimals."""
    result = sdsearch.interval(counting(3, n), cl=0.9, precision=0.003)
    errors = np.hypot([result.lower_error, result.upper_error], 0.005)
    assert_within([result.lower, result.upper], errors, [lower, upper])
    assert result.upper_error < 0.003 * upper


@both_samplings
@pytest.mark.parametrize("kind", ["free", "constrained"])
def test_feldman_cousins_interval_with_a_nuisance(kind, sampling):
    model = OnOff(2, [14, 5], [60, 36]) if kind == "free" else Constrained(6.0, 1.5, 17, 70)
    grid = np.linspace(1, 24, 700 if kind == "free" else 24)
    lower, upper = (
        last_crossing(lambda mu: model.p_value(mu) > 0.1, g) for g in (grid[::-1], grid)
    )
    result = sdsearch.interval(model.spec, cl=0.9, sampling=sampling)
    errors = [result.lower_error, result.upper_error]
    assert_within([result.lower, result.upper], errors, [lower, upper])


def test_an_interval_honours_a_negative_bound():
    spec = counting(1e6, 990_000, signal=1000)
    spec["measurements"][0]["config"]["parameters"] = [{"name": "mu", "bounds": [[-20, 10]]}]
    result = sdsearch.interval(spec, cl=0.6827)
    errors = [result.lower_error, result.upper_error]
    assert_within([result.lower, result.upper], errors, [-10.995, -9.005])
    spec["measurements"][0]["config"]["parameters"][0]["bounds"] = [[-10.1, 10]]
    result = sdsearch.interval(spec, cl=0.9)
    assert result.lower == -10.1
    assert "bound" in result.notes[0]


def test_an_interval_from_the_fewest_toys_allowed_ends():
    with pytest.raises(sdsearch.NoResultError, match="150"):
        sdsearch.interval(counting(3, 4), toys=100)
    assert 4 < sdsearch.interval(counting(3, 4), toys=150).upper < 12


def test_an_interval_ends_before_the_data_become_impossible():
    result = sdsearch.interval(counting(4.0, 2, signal=-1), cl=0.9)
    assert_within(result.upper, result.upper_error, 4 - 0.5318)  # P(n >= 2) is 0.1 at that mean.


@both_samplings
def test_coverage_with_a_nuisance_equals_a_sum_over_all_experiments(sampling):
    model = OnOff(1, [2, 2], [40, 16])
    result = sdsearch.coverage(model.spec, true_poi=6, cl=0.8, toys=1500, sampling=sampling)
    (point,) = (point for point in result.points if point.method == "cls")
    assert_within(point.coverage, point.error, model.coverage(6, level=0.2))


def test_feldman_cousins_interval_reaches_across_a_gap():
    """The exact construction accepts [0, 1.283] and [1.461, 1.621]."""
    result = sdsearch.interval(counting(3, 0))
    assert_within([result.lower, result.upper], [0, result.upper_error], [0, 1.621])


def test_feldman_cousins_interval_in_the_gaussian_limit():
    result = sdsearch.interval(counting(1e6, 1_010_000, signal=1000), cl=0.6827)
    errors = [result.lower_error, result.upper_error]
    assert_within([result.lower, result.upper], errors, [10 - 1.005, 10 + 1.005])


def test_the_pyhf_engine_gives_p0_and_limits():
    excess = sdsearch.p0(counting(3, 5), engine="pyhf", toys=200)
    assert_within(excess.p0, excess.p0_error, poisson.sf(4, 3))
    result = sdsearch.limits(counting(3, 5), engine="pyhf", toys=80, scan=[1, 4, 8, 16, 24])
    assert_within(result.observed, result.observed_error, exact_limit(3, 5))


def test_a_negligible_systematic_splits_ties():
    result = sdsearch.p0(counting(0.5, 3, normsys("a", 1.001, 0.999)))
    halved = poisson.sf(3, 0.5) + poisson.pmf(3, 0.5) / 2
    assert_within(result.significance, result.significance_error, norm.isf(halved))


@pytest.mark.parametrize("mu", [1.5, 1.75, 2.05])
def test_toys_that_tie_count_as_ties_from_any_start(mu):
    """With no MC event in either bin, the free fit creeps along a valley and ends least exactly."""
    spec = counting([0.3, 0.05], [1, 0], modifier("mc", "shapesys", [0.3, 0.1]), signal=[1, 2])
    case = problem(spec)
    data = np.array([[2.0, 0, 0, 0], [1, 1, 0, 0], [0, 2, 0, 0]])
    (result,) = case.toy_engine.statistics("qtilde", [1.95], data, case.generating_point(mu))
    assert result.values.min() >= tie_threshold(result.values.max())
