"""Posteriors with several modes, long tails and bounds, and those with no end."""

from types import SimpleNamespace

import numpy as np
import posteriors
import pytest
from builders import (
    assert_within,
    counting,
    exact_limit,
    histosys,
    modifier,
    normsys,
    sample,
    workspace,
)
from scipy.optimize import brentq
from scipy.stats import gamma, poisson

import sdsearch
from sdsearch.bayesian import moves
from sdsearch.bayesian.histogram import PoiHistogram


def free(name):
    return modifier(name, "normfactor")


def test_pulls_against_quadrature_are_standard():
    pulls = []
    for seed in range(24):
        case = posteriors.FAMILIES[seed % 4](np.random.default_rng(seed))
        result = sdsearch.bayes(case.spec, toys=0, seed=seed)
        pulls.append((result.observed - case.limit()) / result.observed_error)
    assert abs(np.mean(pulls)) < 3 / np.sqrt(24)
    assert np.std(pulls) == pytest.approx(1, abs=3 / np.sqrt(2 * 24))


def test_the_funnel_of_an_abcd_model_gets_its_weight():
    """Without exchanges between the factors, the limit comes out too low."""
    case = posteriors.funnel(np.random.default_rng(1))
    results = [sdsearch.bayes(case.spec, toys=0, seed=seed) for seed in range(8)]
    limits, errors = np.transpose([(r.observed, r.observed_error) for r in results])
    assert_within(limits.mean(), errors.mean() / np.sqrt(8), case.limit())


def test_jumps_combine_to_reach_more_modes_than_are_listed():
    case = posteriors.modes(np.random.default_rng(0), sources=6)
    result = sdsearch.bayes(case.spec, toys=0)
    assert 6 < result.chain.modes < 2**6
    assert_within(result.observed, result.observed_error, case.limit())


def test_a_same_sided_histosys_has_two_modes_of_equal_weight():
    """The control region puts alpha at +1.5 or -1.5, and so the background at 35 or 5."""
    signal = sample("signal", 1.0, free("mu"))
    channels = {
        "SR": [signal, sample("b", 20.0, histosys("a", [30.0], [10.0]))],
        "CR": [sample("b", 1e8, histosys("a", [1.1e8], [1.1e8]))],
    }
    result = sdsearch.bayes(workspace(channels, {"SR": 32, "CR": 1.15e8}), toys=0)

    def above(mu):
        return poisson.cdf(32, mu + np.array([5, 35])).sum()

    assert result.chain.modes == 2
    exact = brentq(lambda mu: above(mu) / above(0) - 0.05, 0, 100)
    assert_within(result.observed, result.observed_error, exact)


@pytest.mark.parametrize(("factors", "modes"), [(3, 2), (1, 1)])
def test_a_mode_far_above_the_lowest_counts_by_its_mass(factors, modes):
    """At alpha = -1.5 the NLL is 19 higher than at +1.5, and each factor 1,000 times as wide."""
    channels = {
        "SR": [sample("signal", 1.0, free("mu")), sample("b", 20.0, histosys("a", [30.0], [10.0]))],
        "CR": [sample("b", 1e8, histosys("a", [1.1e8], [1.1e8]))],
        "odd": [sample("b", 137.5, histosys("a", [112.5], [162.5]))],
    }
    for name in "klm"[:factors]:
        channels[name] = [sample("b", 50.0, free(name), normsys("a", 10, 0.1))]
    counts = dict.fromkeys(channels, 50) | {"SR": 32, "CR": 1.15e8, "odd": 100}
    result = sdsearch.bayes(workspace(channels, counts), toys=0)
    masses = poisson.pmf(100, [175, 100]) * [1e3**factors, 1]

    def above(mu):
        return masses @ poisson.cdf(32, mu + np.array([5, 35]))

    assert result.chain.modes == modes
    exact = brentq(lambda mu: above(mu) / above(0) - 0.05, 0, 100)
    assert_within(result.observed, result.observed_error, exact)


def test_walkers_that_stay_in_their_modes_give_no_limit(monkeypatch):
    monkeypatch.setattr(moves.ModeJump, "move", lambda self, u, energy: energy < 0)
    monkeypatch.setattr("sdsearch.bayesian.walkers.SLOW", np.inf)
    monkeypatch.setattr("sdsearch.bayesian.observed.BURN_IN", 0)
    monkeypatch.setattr("sdsearch.bayesian.observed.LENGTH", 0)
    case = posteriors.modes(np.random.default_rng(0), sources=1)
    with pytest.raises(sdsearch.NoResultError, match="to converge"):
        sdsearch.bayes(case.spec, toys=0, precision=0.5, max_minutes=0.01)


def test_a_bound_that_the_file_does_not_state_cuts_nothing():
    """The control region puts the factor near 40, far beyond pyhf's default bound of 10."""
    channels = {
        "SR": [sample("signal", 1.0, free("mu")), sample("b", 0.1, free("k"))],
        "CR": [sample("b", 1e4, free("k"))],
    }
    result = sdsearch.bayes(workspace(channels, {"SR": 5, "CR": 4e5}), toys=0)
    assert_within(result.observed, result.observed_error, exact_limit(4, 5), relative=1e-4)
    assert not result.notes


def test_a_stated_bound_that_the_fit_sits_on_is_named():
    spec = counting(10.0, 3, normsys("a", 1.3, 0.7))
    spec["measurements"][0]["config"]["parameters"] = [{"name": "a", "bounds": [[-0.2, 1]]}]
    assert "a = -0.2" in " ".join(sdsearch.bayes(spec, toys=0).notes)


def test_a_factor_that_cancels_the_signal_is_named_and_can_be_held():
    spec = counting(3, 3)
    spec["channels"][0]["samples"][0]["modifiers"].append(free("k"))
    with pytest.raises(sdsearch.NoResultError, match="at large mu, because k can cancel"):
        sdsearch.bayes(spec)
    result = sdsearch.bayes(spec, fix={"k": 2})
    assert_within(result.observed, result.observed_error, exact_limit(3, 3) / 2)
    assert result.expected[2] == pytest.approx(exact_limit(3, 3) / 2, rel=2e-3)
    assert result.corner.names == ["mu"]


def test_factors_of_which_only_the_product_is_measured_need_bounds():
    spec = counting(3, 3, free("k"), free("t"))
    with pytest.raises(sdsearch.NoResultError, match=r"improper.* Give [kt] bounds"):
        sdsearch.bayes(spec, toys=0)


def growing_volume(factors, events):
    """As k goes to zero each of its events costs a factor k, and each other factor gains 1 / k."""
    channels = {name: [sample("b", 1.0, free("k"), free(name))] for name in "abcd"[:factors]}
    channels |= {"k": [sample("b", 1.0, free("k"))], "SR": [sample("signal", 1.0, free("mu"))]}
    return workspace(channels, dict.fromkeys(channels, 10) | {"k": events, "SR": 3})


@pytest.mark.parametrize(("factors", "events"), [(3, 1), (2, 1), (4, 3)])
def test_a_volume_that_grows_as_fast_as_the_likelihood_falls_needs_a_bound(factors, events):
    with pytest.raises(sdsearch.NoResultError, match=r"improper.* Give [abcd] bounds"):
        sdsearch.bayes(growing_volume(factors, events), toys=0, max_minutes=1e-5)


def test_a_volume_that_grows_more_slowly_does_not():
    result = sdsearch.bayes(growing_volume(3, 3), toys=0)
    assert_within(result.observed, result.observed_error, gamma.ppf(0.95, 4))


def test_a_chain_that_is_too_slow_names_a_parameter_with_a_very_long_tail(monkeypatch):
    monkeypatch.setattr("sdsearch.bayesian.observed.why_improper", lambda *arguments: None)
    monkeypatch.setattr("sdsearch.bayesian.improper.RUNAWAY", np.inf)
    readings = iter([0.0] * 7)  # The time runs out after a few stages of burn-in.
    clock = SimpleNamespace(thread_time=lambda: next(readings, 1e6))
    monkeypatch.setattr("sdsearch.bayesian.observed.time", clock)
    with pytest.raises(sdsearch.NoResultError, match=r"to converge.* Give [abc] bounds"):
        sdsearch.bayes(growing_volume(3, 1), toys=0)


def test_a_factor_that_changes_nothing_drops_out():
    result = sdsearch.bayes(counting(0.0, 4, free("k")), toys=0)
    assert_within(result.observed, result.observed_error, gamma.ppf(0.95, 5))
    assert any("not sampled: k" in note.replace("'", "") for note in result.notes)


def test_two_same_sided_systematics_in_one_control_region_make_a_ring():
    case = posteriors.ring(np.random.default_rng(0))
    result = sdsearch.bayes(case.spec, toys=0)
    assert_within(result.observed, result.observed_error, case.limit())


def test_the_histogram_reaches_the_end_of_the_longest_proper_tail():
    """If the marginal goes as mu**-2, a share s that is cut off lowers the limit by 20 s."""
    samples = 1 / np.random.default_rng(0).random((1, 10_000)) - 1
    histogram = PoiHistogram.spanning(samples, edge=0, cl=0.95, walkers=2)
    assert 20 / histogram.edges()[0, -1] < 1e-3


@pytest.mark.parametrize("events", [2, 3])
def test_a_tail_that_falls_only_as_a_power_is_not_missed(events):
    """The efficiency comes from a few MC events, so the marginal goes as mu**-(events+1)."""
    spec = counting(2.0, 3, signal=3.0)
    error = [3 / np.sqrt(events)]
    spec["channels"][0]["samples"][0]["modifiers"].append(modifier("e", "shapesys", error))

    def above(mu):
        """A flat prior on mu weighs an efficiency e by 1 / e, which takes off one MC event."""
        efficiency = gamma(events, scale=1 / events)
        return efficiency.expect(lambda e: poisson.cdf(3, 3 * mu * e + 2)) / poisson.cdf(3, 2)

    exact = brentq(lambda mu: above(mu) - 0.05, 1, 30, xtol=1e-5)
    results = [sdsearch.bayes(spec, toys=0, seed=seed) for seed in range(5)]
    assert_within([r.observed for r in results], [r.observed_error for r in results], [exact] * 5)
