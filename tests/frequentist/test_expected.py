"""Expected results are medians over toys, and never compare Asimov counts with integers."""

import numpy as np
import pytest
from builders import assert_within, counting, exact_limit, normsys, numbers
from enumeration import Constrained, KnownBackground, last_crossing
from scipy.stats import poisson

import sdsearch

pytestmark = pytest.mark.parametrize(
    "options", [{}, {"sampling": "plain"}, {"toys": 100_000}], ids=["weighted", "plain", "fixed"]
)


@pytest.mark.parametrize(("b", "signal"), [(0.5, 2.6), (2.0, 4.2), (1.3, 2.5)])
def test_results_with_an_injected_signal_are_those_of_the_median_count(b, signal, options):
    spec, n = counting(b, 0, signal=signal), poisson.median(b + signal)
    p0, limits = (run(spec, inject=1, **options) for run in (sdsearch.p0, sdsearch.limits))
    assert_within(p0.p0, p0.p0_error, poisson.sf(n - 1, b))
    assert_within(limits.observed, limits.observed_error, exact_limit(b, n) / signal)
    test = sdsearch.cls(spec, inject=1, test_poi=2, **options)
    exact = poisson.cdf(n, b + 2 * signal) / poisson.cdf(n, b)
    assert_within(test.CLs_obs, test.CLs_obs_error, exact)


@pytest.mark.parametrize(("b", "inject"), [(0.9, 0), (1.2, 6.9)])
def test_an_expected_interval_is_that_of_the_median_count(b, inject, options):
    model = KnownBackground([1], [b], [poisson.median(b + inject)], [60])
    grid = np.linspace(0, 20, 2001)
    ends = [last_crossing(lambda mu: model.p_value(mu) > 0.05, grid), 0]
    if inject:
        ends[1] = last_crossing(lambda mu: model.p_value(mu) > 0.05, grid[::-1])
    result = sdsearch.interval(model.spec, asimov=True, inject=inject, **options)
    assert_within([result.upper, result.lower], [result.upper_error, result.lower_error], ends)


def test_the_median_p0_with_a_nuisance_equals_a_sum_over_all_data(options):
    model = Constrained(6.0, 1.5, 14, 60)  # These are the Asimov data of 8 signal events.
    each = model.tails(model.ratio(0), 0)
    order = np.argsort(each)
    exact = each[order][np.searchsorted(model.chances(8)[order].cumsum(), 0.5)]
    result = sdsearch.p0(model.spec, inject=8, **options)
    assert_within(result.p0, result.p0_error, exact)


def test_the_global_p0_of_an_injected_signal_uses_the_median_count(options):
    specs = [counting(0.5, 0, signal=s, channel=f"SR{s}") for s in (2.6, 1.0)]
    result = sdsearch.global_p0(specs, inject=1, **options)
    assert_within(result.p0, result.p0_error, 1 - poisson.cdf(2, 0.5) ** 2)


def test_starts_do_not_move_a_blind_limit(options):
    specs = [counting(100, 100, normsys("a", 1.3, 0.7), signal=10) for _ in range(2)]
    specs[1]["measurements"][0]["config"]["parameters"] = [{"name": "a", "inits": [1.0]}]
    first, second = (sdsearch.limits(spec, asimov=True, **options) for spec in specs)
    assert numbers(first) == numbers(second)
