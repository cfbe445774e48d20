import numpy as np
import pytest
from builders import (
    EXAMPLE,
    assert_limits,
    assert_within,
    counting,
    exact_band,
    exact_limit,
    histosys,
    modifier,
    normsys,
    numbers,
)
from enumeration import Constrained, KnownBackground, OnOff, SameSided
from scipy.optimize import brentq
from scipy.stats import poisson

import sdsearch
from sdsearch.engines.compiled import CompiledEngine

both_samplings = pytest.mark.parametrize("sampling", ["weighted", "plain"])


@both_samplings
@pytest.mark.parametrize(("b", "n"), [(3, 0), (3, 3), (3, 8), (0.7, 0), (0.02, 0), (40, 31)])
def test_exact_poisson_limits_with_their_ties(b, n, sampling):
    result = sdsearch.limits(counting(b, n), sampling=sampling)
    assert_limits(result, exact_limit(b, n), exact_band(b))
    assert result.expected == sorted(result.expected)
    assert result.failed_toys == 0


@pytest.fixture(scope="module", params=["free", "constrained"])
def with_a_nuisance(request):
    """The data pull the nuisance far from its nominal value, where toys would give other limits."""
    model = OnOff(2, [9, 5], [50, 36]) if request.param == "free" else Constrained(6.0, 1.5, 13, 60)
    return model.spec, model.limits(2, 24, steps=40 if request.param == "constrained" else 300)


@both_samplings
def test_limits_with_a_nuisance_equal_sums_over_all_data(with_a_nuisance, sampling):
    spec, (observed, *band) = with_a_nuisance
    assert_limits(sdsearch.limits(spec, sampling=sampling, precision=0.005), observed, band)


@both_samplings
@pytest.mark.parametrize(
    ("signal", "background", "counts"),
    [([1, 1.6], [3.3, 0.6], [6, 0]), ([1, 2], [2.5, 0.4], [5, 0]), ([1, 0.9], [4, 0.3], [1, 2])],
)
def test_no_limit_is_interpolated_across_a_jump(signal, background, counts, sampling):
    model = KnownBackground(signal, background, counts, [36, 30])
    exact = model.limits(0.5, 12, steps=600)
    assert_limits(
        sdsearch.limits(model.spec, sampling=sampling, precision=0.003), exact[0], exact[1:]
    )


@both_samplings
def test_a_signal_that_removes_events_is_excluded_where_the_data_are_impossible(sampling):
    spec = counting(5.0, 3, signal=-1)
    exact = brentq(lambda mu: poisson.sf(2, 5 - mu) / poisson.sf(2, 5) - 0.05, 0, 5)
    result = sdsearch.limits(spec, sampling=sampling)
    assert_within(result.observed, result.observed_error, exact)
    assert sdsearch.cls(spec, test_poi=6, sampling=sampling).CLs_obs == 0
    assert sdsearch.cls(spec, test_poi=6, calctype="asymptotics").CLs_obs == 0


@pytest.mark.parametrize(("b", "n"), [(30, 0), (100, 55), (1e4, 9400)])
def test_a_deep_deficit_has_its_exact_limit(b, n):
    result = sdsearch.limits(counting(b, n))
    assert_within(result.observed, result.observed_error, exact_limit(b, n))
    assert result.observed_error <= 0.01 * result.observed


@pytest.mark.parametrize("cl", [0.68, 0.9, 0.99])
def test_other_confidence_levels(cl):
    result = sdsearch.limits(counting(3, 2), cl=cl)
    assert_limits(
        result.model_copy(
            update={"expected": result.expected[:3], "expected_error": result.expected_error[:3]}
        ),
        exact_limit(3, 2, cl),
        exact_band(3, cl)[:3],
    )


@pytest.mark.parametrize("signal", [1e-4, 5e4])
def test_limits_far_from_one_and_beyond_the_bound_are_found(signal):
    result = sdsearch.limits(counting(3, 3, signal=signal))
    assert_limits(result, exact_limit(3, 3) / signal, np.divide(exact_band(3), signal))


def test_a_steep_curve_far_from_zero_is_resolved():
    """The crossing is 0.2 % above the best fit, deep inside one step of the first lattice."""
    result = sdsearch.limits(counting(10, 1_000_000, signal=1e6))
    assert result.observed == pytest.approx((1e6 - 10 + 1.645e3) / 1e6, abs=3e-4)


@both_samplings
@pytest.mark.parametrize("precision", [0.03, 0.004])
def test_the_precision_is_met(precision, sampling):
    result = sdsearch.limits(EXAMPLE, precision=precision, sampling=sampling)
    assert result.observed_error <= precision * result.observed
    allowed = precision * np.array([3, 3, 1, 3, 3]) * result.expected
    assert (result.expected_error <= allowed).all()
    assert result.observed_events == pytest.approx(10 * result.observed)


@pytest.mark.parametrize(
    ("source", "options"),
    [
        (EXAMPLE, {}),
        (counting(3, 1), {}),
        (EXAMPLE, {"sampling": "plain", "precision": 0.02}),
        (counting(3, 1), {"toys": 10_000}),
    ],
    ids=["smooth", "ties", "plain", "fixed count"],
)
def test_quoted_errors_match_the_scatter_over_a_hundred_seeds(source, options):
    model = sdsearch.load(source)
    results = [sdsearch.limits(model, seed=seed, jobs=1, **options) for seed in range(100)]
    values = np.array([[r.observed, *r.expected] for r in results])
    errors = np.array([[r.observed_error, *r.expected_error] for r in results])
    ratios = values.std(axis=0, ddof=1) / np.sqrt((errors**2).mean(axis=0))
    # The standard deviation of 100 values is itself uncertain by 7 %, and the mean of six by 3 %.
    assert np.abs(ratios - 1).max() < 0.25
    assert abs(ratios.mean() - 1) < 0.12


def test_the_numbers_do_not_depend_on_jobs_but_do_on_the_seed():
    one, three = (sdsearch.limits(EXAMPLE, precision=0.03, jobs=jobs) for jobs in (1, 3))
    assert numbers(one) == numbers(three)
    assert sdsearch.limits(EXAMPLE, precision=0.03, seed=2).observed != one.observed


def test_an_explicit_grid_uses_exactly_the_asked_toys():
    grid = np.linspace(0, 14, 15).tolist()
    result = sdsearch.limits(counting(3, 3), scan=grid, toys=30_000, toys_b=20_001)
    assert [(p.mu, p.toys_sb, p.toys_b) for p in result.scan] == [
        (mu, 30_000, 20_001) for mu in grid[1:]
    ]
    assert result.toys == 14 * 50_001
    assert_limits(result, exact_limit(3, 3), exact_band(3), relative=0.003)


def test_a_counted_grid_grows_until_it_holds_every_limit():
    result = sdsearch.limits(counting(0.02, 0), scan=8, toys=20_000)
    assert_limits(result, exact_limit(0.02, 0), exact_band(0.02), relative=0.01)


@pytest.mark.parametrize(("grid", "side"), [([1, 2, 3], "above"), ([20, 30, 40], "below")])
@pytest.mark.parametrize("toys", [None, 5000])
def test_the_edge_of_a_grid_is_never_a_limit(grid, side, toys):
    with pytest.raises(sdsearch.NoResultError, match=f"lies {side} the scan"):
        sdsearch.limits(counting(3, 3), scan=grid, toys=toys)


def test_too_few_toys_give_no_number():
    few = sdsearch.limits(EXAMPLE, toys=300)
    assert few.expected[0] is None
    assert few.expected[2] is not None
    with pytest.raises(sdsearch.NoResultError, match="too few toys"):
        sdsearch.limits(EXAMPLE, toys=5)


def test_a_deficit_that_plain_toys_cannot_reach_is_refused_with_remedies():
    with pytest.raises(sdsearch.NoResultError, match="max_toys"):
        sdsearch.limits(counting(30, 0), max_toys=100_000, sampling="plain")


@both_samplings
def test_a_median_on_a_step_is_one_of_its_sides(sampling):
    result = sdsearch.limits(counting(np.log(2), 0), precision=0.02, sampling=sampling)
    sides = np.array([exact_limit(np.log(2), n) for n in (0, 1)])
    assert np.abs(result.expected[2] / sides - 1).min() < 0.06


def test_a_signal_that_a_free_factor_mimics_has_no_limit():
    spec = counting(5, 5, modifier("k", "normfactor"))
    spec["measurements"][0]["config"]["parameters"] = [{"name": "k", "bounds": [[-1e14, 1e14]]}]
    with pytest.raises(sdsearch.NoResultError, match="no value of mu"):
        sdsearch.limits(spec)


def test_an_event_in_a_bin_without_background_gives_the_exact_limit():
    """CLb is 1, and CLs is the chance of at most one event."""
    result = sdsearch.limits(counting(0.0, 1))
    assert_limits(result, exact_limit(0, 1), exact_band(0))


def test_an_empty_bin_adds_nothing_and_a_negative_rate_earns_nothing():
    plain = counting([7.0, 3.0], [8, 2], normsys("a", 1.1, 0.9), signal=[2, 1])
    empty = counting([7.0, 0, 3.0], [8, 1e-8, 2], normsys("a", 1.1, 0.9), signal=[2, 0, 1])
    a, b = (sdsearch.limits(spec, calctype="asymptotics").observed for spec in (plain, empty))
    assert a == pytest.approx(b, rel=1e-6)
    negative = counting([9.0, 0.6], [7, 0], histosys("a", [9.5, 1.9], [8.5, -0.7]), signal=[2, 1])
    a, b = (sdsearch.cls(negative, calctype="asymptotics", engine=e) for e in ("compiled", "pyhf"))
    assert a.CLs_obs == pytest.approx(b.CLs_obs, rel=2e-3)


def test_non_integer_data_act_as_the_count_below_and_say_so():
    result = sdsearch.limits(counting(1.6, 1.6))
    assert_limits(result, exact_limit(1.6, 1), exact_band(1.6))
    assert "asimov=True" in result.notes[0]
    assert not sdsearch.limits(counting(1.6, 1e-8), precision=0.05).notes


def fail_one_toy_in(every, monkeypatch):
    statistics = CompiledEngine.statistics

    def unreliable(self, statistic, mus, data, *args, **kwargs):
        results = statistics(self, statistic, mus, data, *args, **kwargs)
        for result in results:
            result.values[data[:, -1] * 1e9 // 1 % every == 1] = np.nan
        return results

    monkeypatch.setattr(CompiledEngine, "statistics", unreliable)
    return counting(10, 10, normsys("a", 1.1, 0.9))


@pytest.mark.parametrize("seed", range(3))
def test_a_few_failed_toys_are_counted(monkeypatch, seed):
    """Some 20 fail. The smallest tail holds 20,000 toys, so it takes 70 to move it."""
    result = sdsearch.cls(fail_one_toy_in(100_000, monkeypatch), toys=1_000_000, seed=seed)
    assert 0 < result.failed_toys < 50


@both_samplings
@pytest.mark.parametrize("analysis", [sdsearch.limits, sdsearch.cls, sdsearch.interval])
def test_failed_toys_stop_a_result_that_they_could_move(monkeypatch, analysis, sampling):
    with pytest.raises(sdsearch.NoResultError, match="could move the result"):
        analysis(fail_one_toy_in(30, monkeypatch), sampling=sampling)


@pytest.mark.parametrize(
    ("name", "observed", "band"),
    [
        ("counting_1000", 0.846, [0.570, 0.740, 1.018, 1.436, 1.986]),
        ("counting_2500", 0.686, [0.331, 0.409, 0.553, 0.785, 1.107]),
    ],
)
def test_reference_toy_limits(shared, name, observed, band):
    result = sdsearch.limits(shared / f"workspaces/{name}.json", precision=0.004)
    assert_limits(result, observed, band, relative=np.array([5, 15, 5, 5, 5, 15]) / 1000)


def test_a_limit_can_lie_at_a_jump_of_the_fit():
    model = SameSided(20, (2, 7), 0.7, 15, 55)
    observed, *band = model.limits(4, 28, steps=12)
    result = sdsearch.limits(model.spec)
    assert_limits(result, observed, band)
    assert result.expected[0] == pytest.approx(band[0], rel=0.002)


def test_a_limit_lies_beyond_a_jump_of_the_fit_that_lifts_cls_again(shared):
    """CLs falls through 5 % at 7.5. Just above, the fit loses a background, and CLs is 10 %."""
    staus = sdsearch.load(shared / "workspaces/staus.json")
    assert sdsearch.cls(staus, test_poi=8.2, precision=0.08).CLs_obs > 0.06
    assert 8.2 < sdsearch.limits(staus, precision=0.04, seed=3).observed < 10


@pytest.mark.parametrize("calctype", ["asymptotics", "toybased"])
def test_an_open_band_edge_does_not_lose_the_other_limits(calctype):
    """The signal vanishes at 3.3 sigma, so q never reaches what the +2 sigma edge needs."""
    spec = counting(100, 100)
    spec["channels"][0]["samples"][0]["modifiers"].append(histosys("a", [1.3], [0.7]))
    result = sdsearch.limits(spec, calctype=calctype)
    assert [value is None for value in result.expected] == [False] * 4 + [True]
    assert result.observed == pytest.approx(result.expected[2], rel=0.15)
    assert result.notes[0].startswith("There is no +2 sigma limit")
