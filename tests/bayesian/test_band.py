"""Quantiles over toys: the band, and the median that stands in for a blind limit."""

import numpy as np
import posteriors
import pytest
from builders import (
    assert_within,
    counting,
    exact_band,
    exact_limit,
    modifier,
    normsys,
    problem,
    sample,
    workspace,
)
from scipy.stats import norm, poisson

import sdsearch
from sdsearch.bayesian.strata import Strata, weighted_quantiles
from sdsearch.bayesian.toys import unpack
from sdsearch.engines.compiled import CompiledEngine
from sdsearch.quantiles import BAND_LEVELS

SMOOTH = counting([30.0, 12.0], [28, 15], normsys("a", 1.3, 0.8), signal=[4.0, 5.0])


@pytest.mark.parametrize("correlation", [0.0, 0.9, 0.999])
def test_two_phases_are_unbiased_with_honest_errors_however_good_the_order(correlation):
    rng, pulls = np.random.default_rng(0), []
    for _ in range(100):
        cheap, rest = rng.standard_normal((2, 4000))
        costly = correlation * cheap + np.sqrt(1 - correlation**2) * rest
        strata = Strata.by(cheap, rng)
        counts = np.maximum(strata.sizes // 12, 6)
        values = costly[strata.chosen(counts)]
        (found,) = weighted_quantiles(values, strata.weights(counts), BAND_LEVELS)
        errors = weighted_quantiles(values, strata.replicas(counts, rng), BAND_LEVELS).std(axis=0)
        pulls.append([found - norm.ppf(BAND_LEVELS), errors])
    deviations, errors = np.transpose(pulls, (1, 0, 2))
    assert (np.abs(deviations.mean(axis=0)) < 0.35 * errors.mean(axis=0)).all()
    assert deviations.std(axis=0) / errors.mean(axis=0) == pytest.approx([1] * 5, abs=0.25)


def test_the_band_agrees_with_integrating_every_toy():
    few, every = sdsearch.bayes(SMOOTH), sdsearch.bayes(SMOOTH, toys=6000)
    assert few.toys < 600
    assert every.toys == 6000
    assert_within(few.expected, np.hypot(few.expected_error, every.expected_error), every.expected)
    assert (np.divide(few.expected_error, few.expected) < [0.03, 0.03, 0.01, 0.03, 0.03]).all()


def test_the_default_band_of_a_known_background_is_exact():
    assert sdsearch.bayes(counting(3, 3)).expected == pytest.approx(exact_band(3), rel=2e-3)


def test_the_band_weighs_the_modes_of_each_toy():
    case = posteriors.modes(np.random.default_rng(3), sources=1)
    own = problem(case.spec)
    toys = own.engine.sample(own.generating_point(0), 300, np.random.default_rng(0))
    exact = np.sort([case.limit(row) for row in toys])
    shares = np.searchsorted(exact, sdsearch.bayes(case.spec).expected[1:4]) / len(exact)
    levels = BAND_LEVELS[1:4]
    assert_within(shares, np.sqrt(levels * (1 - levels) / len(exact)), levels)


def test_the_toys_of_an_abcd_model_reach_into_its_funnel(monkeypatch):
    """Importance sampling alone passes its own checks here, with limits that are too low."""
    case = posteriors.funnel(np.random.default_rng(2))
    monkeypatch.setattr(CompiledEngine, "sample", lambda _, p, n, rng: np.tile(case.data, (n, 1)))
    result = sdsearch.bayes(case.spec, toys=16)
    assert result.expected[2] == pytest.approx(case.limit(), rel=0.015)
    assert result.expected[0] is None


def test_the_errors_of_a_band_with_two_modes_match_its_scatter():
    spec, seeds = posteriors.modes(np.random.default_rng(3), sources=1).spec, range(60)
    results = [sdsearch.bayes(spec, seed=seed, precision=0.02) for seed in seeds]
    bands, errors = np.transpose([(r.expected, r.expected_error) for r in results], (1, 0, 2))
    ratios = bands.var(axis=0, ddof=1) / (errors**2).mean(axis=0)
    assert np.sqrt(ratios.mean()) == pytest.approx(1, abs=0.25)


@pytest.mark.parametrize("toys", [None, 0, 500])
@pytest.mark.parametrize("inject", [0, 2.9])
def test_a_blind_limit_is_the_median_over_toys(inject, toys):
    result = sdsearch.bayes(counting(0.5, 9), asimov=True, inject=inject, toys=toys)
    median = exact_limit(0.5, poisson.median(0.5 + inject))
    assert result.observed == pytest.approx(median, rel=2e-3)
    assert (result.expected is None) == (toys == 0)
    assert result.toys > 0


def test_toys_with_an_improper_posterior_leave_the_band_open_and_name_the_parameter():
    """A toy with no event in the control region lets k vanish, and t grow without end."""
    k, t = modifier("k", "normfactor"), modifier("t", "normfactor")
    channels = {
        "SR": [sample("signal", 1.0, modifier("mu", "normfactor")), sample("b", 3.0)],
        "both": [sample("b", 20.0, k, t)],
        "CR": [sample("b", 2.0, k)],
    }
    result = sdsearch.bayes(workspace(channels, {"SR": 3, "both": 20, "CR": 2}), toys=40)
    assert_within(result.observed, result.observed_error, exact_limit(3, 3))
    assert result.failed_toys > 0
    assert None in result.expected
    assert "Give t bounds" in " ".join(result.notes)


def test_a_band_that_cannot_be_refined_in_time_keeps_its_larger_errors_and_says_so(monkeypatch):
    def at_a_second_a_toy(*chunks):
        limits, errors, _ = unpack(*chunks)
        return np.array([limits, errors, np.ones(len(limits))])

    spec = posteriors.bounded(np.random.default_rng(1)).spec
    full = sdsearch.bayes(spec)
    monkeypatch.setattr("sdsearch.bayesian.band.unpack", at_a_second_a_toy)
    short = sdsearch.bayes(spec, max_minutes=3)
    assert short.toys <= 180 < full.toys
    assert "More toys would take longer" in short.notes[-1]
    assert_within(short.expected, short.expected_error, full.expected)


def test_a_band_that_would_take_too_long_is_left_out_with_the_time(monkeypatch):
    monkeypatch.setattr("sdsearch.bayesian.marginal.MOST_FOR_IMPORTANCE", 0)
    monkeypatch.setattr("sdsearch.bayesian.observed._Watch._afford", lambda self, seconds: None)
    result = sdsearch.bayes(SMOOTH, max_minutes=1e-4)
    assert result.expected is None
    assert "No expected band" in result.notes[0]
