"""Bayesian limits beside plain emcee on `pyhf.Model.logpdf`."""

import emcee
import numpy as np
import pyhf

import sdsearch
from benchmarks.harness import COUNTING, measure, read, table
from sdsearch.api.sources import problem_of
from sdsearch.bayesian.marginal import Effort
from sdsearch.bayesian.priors import Prior
from sdsearch.bayesian.toys import marginaliser_for

WALKERS, STEPS = 32, 4000


def plain_emcee(start: np.ndarray, spread: np.ndarray) -> float:
    """Effective samples of the POI, with emcee's defaults and no burn-in to pay for."""
    workspace = pyhf.Workspace(read(COUNTING))
    model = workspace.model()
    data, (low, high) = workspace.data(model), np.transpose(model.config.suggested_bounds())

    def log_posterior(point: np.ndarray) -> float:
        return model.logpdf(point, data)[0] if ((low <= point) & (point <= high)).all() else -np.inf

    sampler = emcee.EnsembleSampler(WALKERS, len(start), log_posterior)
    walkers = np.random.default_rng(0).normal(start, spread, (WALKERS, len(start)))
    sampler.run_mcmc(np.maximum(walkers, 2 * low - walkers), STEPS)
    return WALKERS * STEPS / sampler.get_autocorr_time(tol=0)[model.config.poi_index]


def main() -> None:
    problem, rng = problem_of(COUNTING, None, {}), np.random.default_rng(0)
    plain = measure(
        lambda: plain_emcee(problem.best.parameters[0], problem.model.widths.clip(0, 0.1))
    )
    chain = measure(lambda: sdsearch.bayes(COUNTING, toys=0), 3)
    samples, result = chain.value.chain.effective_samples, chain.value
    rates = [samples / chain.cpu, plain.value / plain.cpu]

    fast, point = marginaliser_for(problem, Prior()), problem.generating_point(0)
    data = problem.engine.sample(point, 512, rng)
    toys = measure(lambda: fast.limits(data, point, rng)[0], 5)
    exact = fast._attempt(data[:100], point, Effort(2048, 33, 13.0, 0.005), rng)
    # Toys of one call share their samples, so the accuracy is taken over many calls.
    quick = np.concatenate([fast.limits(part, point, rng)[0] for part in np.split(data[:100], 25)])
    accuracy = float(np.sqrt(np.mean((quick / exact - 1) ** 2)))
    # The error of a limit from emcee falls as one over the root of its effective samples.
    for_one_percent = samples * (result.observed_error / result.observed / 0.01) ** 2 / rates[1]
    each, equal = toys.cpu / len(data), for_one_percent * (0.01 / accuracy) ** 2
    table(
        f"Bayesian limits on {COUNTING.stem}",
        ["", "sdsearch", "Plain emcee", "Ratio"],
        [
            ["Effective samples per CPU-second", *rates, rates[0] / rates[1]],
            ["CPU-seconds for a toy's limit to 1 %", each, for_one_percent, for_one_percent / each],
            [f"The same, to our {100 * accuracy:.2f} %", each, equal, equal / each],
        ],
    )
