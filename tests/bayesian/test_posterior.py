import numpy as np
import pytest
from builders import (
    EXAMPLE,
    assert_limits,
    assert_within,
    counting,
    exact_band,
    exact_limit,
    modifier,
    numbers,
)
from scipy.integrate import cumulative_trapezoid
from scipy.stats import gamma, norm, poisson

import sdsearch


@pytest.mark.parametrize(("b", "n"), [(3, 0), (3, 3), (3, 8), (0.0, 2)])
def test_exact_poisson_limits_and_bands(b, n):
    result = sdsearch.bayes(counting(b, n), toys=1500)
    assert_limits(result, exact_limit(b, n), exact_band(b))
    assert result.observed_error < 0.01 * result.observed
    assert result.chain.steps > 15 * result.chain.autocorrelation_time
    assert (result.toys, result.failed_toys) == (1500, 0)


def test_a_nuisance_is_marginalised_as_quadrature_does_it():
    spec = counting(8.0, 6, modifier("a", "staterror", [2.0]))
    mu, factor = np.linspace(0, 30, 3001), np.linspace(1e-6, 3, 1001)[:, None]
    density = (poisson.pmf(6, mu + 8 * factor) * norm.pdf(factor, 1, 0.25)).sum(axis=0)
    cumulative = cumulative_trapezoid(density, mu, initial=0)
    result = sdsearch.bayes(spec, toys=0, precision=0.003, cl=0.9)
    assert_within(
        result.observed, result.observed_error, np.interp(0.9, cumulative / cumulative[-1], mu)
    )
    assert result.expected is None


@pytest.mark.parametrize(
    ("prior", "shape"), [("flat", 5), ("inverse-sqrt", 4.5), ("log-uniform", 4)]
)
def test_each_prior_gives_its_gamma_posterior(prior, shape):
    result = sdsearch.bayes(counting(0.0, 4), prior=prior, toys=0, precision=0.004)
    assert_within(result.observed, result.observed_error, gamma.ppf(0.95, shape))


def test_the_band_uses_the_prior_too():
    result = sdsearch.bayes(counting(1e-9, 0), prior="inverse-sqrt", toys=100)
    assert result.expected == pytest.approx([gamma.ppf(0.95, 0.5)] * 5, rel=2e-3)


def test_the_log_uniform_prior_says_where_it_begins():
    result = sdsearch.bayes(counting(3, 3, signal=2), prior="log-uniform", toys=0)
    assert result.prior_min == 0.005
    assert "0.005" in result.notes[0]


def test_the_bound_of_the_poi_does_not_shape_the_answer():
    result = sdsearch.bayes(counting(3, 3, signal=1e-3), toys=0)
    assert_within(result.observed, result.observed_error, 1e3 * exact_limit(3, 3))


def test_the_pyhf_engine_samples_the_same_posterior(monkeypatch):
    monkeypatch.setattr("sdsearch.bayesian.observed.MOST_WALKERS", 8)
    ours, theirs = (
        sdsearch.bayes(counting(3, 3), toys=0, precision=0.1, engine=e)
        for e in ("compiled", "pyhf")
    )
    assert theirs.observed == pytest.approx(ours.observed, rel=1e-6)


def test_a_model_too_large_is_refused_with_an_estimate():
    ones = np.ones(1500)
    spec = counting(20 * ones, 20 * ones, modifier("s", "shapesys", ones.tolist()), signal=ones)
    with pytest.raises(sdsearch.NoResultError, match=r"at least \d+ \w+ to converge on these 1501"):
        sdsearch.bayes(spec, max_minutes=0.1)


@pytest.mark.filterwarnings("ignore")
def test_arviz_opens_the_chain_and_jobs_change_nothing(tmp_path):
    import arviz

    result = sdsearch.bayes(EXAMPLE, toys=200, jobs=1, chain_dir=tmp_path)
    assert numbers(result) == numbers(sdsearch.bayes(EXAMPLE, toys=200, jobs=3))
    posterior = arviz.from_netcdf(tmp_path / "mass_1000.nc").posterior
    assert posterior["mu"].dims == ("chain", "draw")
    assert float(posterior["mu"].quantile(0.95)) == pytest.approx(result.observed, rel=0.02)
    assert float(arviz.rhat(posterior, var_names=["mu"])["mu"]) < 1.05


@pytest.mark.parametrize(
    ("path", "limit"),
    [
        ("workspaces/counting_1000", 0.870),
        ("workspaces/counting_2500", 0.743),
        ("workspaces/pyhf_2bin", 2.104),
        ("cases/level_ignored", 3.199),
        ("faults/two_modes", 2.916),
        ("faults/abcd_bayes", 6.96),
    ],
)
def test_reference_limits(shared, path, limit):
    result = sdsearch.bayes(shared / f"{path}.json", toys=0, precision=0.005)
    assert_within(result.observed, result.observed_error, limit, relative=0.003)
