"""The observed Bayesian limit, with its posterior and its expected band."""

import numpy as np

from sdsearch.arrays import Floats
from sdsearch.bayesian.band import expected_band
from sdsearch.bayesian.chain import Budget, Chain, sample_posterior
from sdsearch.bayesian.priors import Prior, PriorName
from sdsearch.bayesian.toys import marginaliser_for
from sdsearch.engines.problem import Problem
from sdsearch.engines.provenance import band_in_events, header, in_events
from sdsearch.errors import NoResultError
from sdsearch.execution.jobs import generator
from sdsearch.execution.runner import Session
from sdsearch.results.base import Histogram
from sdsearch.results.bayes import BayesResult, Corner

LEAST_EVENTS = 0.01
"""Where the log-uniform prior begins by default, in signal events."""
CORNER_SIZE, CORNER_DRAWS = 6, 4000


def choose_prior(problem: Problem, name: PriorName, minimum: float | None) -> Prior:
    if minimum is None and name == "log-uniform":
        background, total = problem.engine.rates(problem.at(problem.model.nominal, [0.0, 1.0]))
        minimum = float(f"{LEAST_EVENTS / max(np.abs(total - background).sum(), 1e-12):.2g}")
    return Prior(name, minimum or 0.0)


def bayesian_limit(
    problem: Problem, session: Session, prior: Prior, seconds: float
) -> tuple[BayesResult, Chain]:
    settings, marginaliser = problem.settings, marginaliser_for(problem, prior)

    def on_steps(done: int, total: int) -> None:
        if done == 1:
            session.progress.begin(problem.workspace.name, total, "steps of emcee")
        session.progress.advance(1)

    start, rng = problem.best.parameters[0], generator(settings.seed, "chain")
    try:
        chain = sample_posterior(
            problem.engine, marginaliser.guide, problem.data, start, prior, settings.cl,
            settings.precision, rng, Budget(seconds), on_steps,
        )  # fmt: skip
    except NoResultError as error:
        raise problem.error(str(error)) from None
    summary = chain.summary
    points = summary.walkers * (summary.burn_in + summary.steps)
    band = expected_band(problem, session, marginaliser, points, seconds)
    names, draws = sampled_names(problem), chain.samples.reshape(-1, chain.samples.shape[2])
    poi = names.index(problem.poi_name)
    notes = [
        f"The prior begins at {problem.poi_name} = {prior.minimum:g}; the limit depends on it."
    ]
    result = BayesResult(
        **header(problem, *band.notes, *notes * (prior.minimum > 0)),
        observed_events=in_events(problem, chain.limit),
        expected_events=band_in_events(problem, band.fields["expected"]),
        **band.fields,
        prior=prior.name,
        prior_min=prior.minimum,
        observed=chain.limit,
        observed_error=chain.error,
        chain=summary,
        posterior=_density(draws[:, poi], chain.limit),
        corner=_corner(draws, names, poi, rng),
    )
    return result, chain


def sampled_names(problem: Problem) -> list[str]:
    return [problem.model.names[index] for index in np.flatnonzero(problem.engine.free)]


def _density(mus: Floats, limit: float) -> Histogram:
    low, high = np.quantile(mus, [1e-4, 0.9995])
    counts, edges = np.histogram(mus, 50, (low if low > high / 2 else 0, max(high, limit)))
    return Histogram(edges=edges.tolist(), values=(counts / len(mus) / np.diff(edges)).tolist())


def _corner(draws: Floats, names: list[str], poi: int, rng: np.random.Generator) -> Corner:
    draws = draws[rng.choice(len(draws), min(CORNER_DRAWS, len(draws)), replace=False)]
    strength = np.abs(np.atleast_2d(np.corrcoef(draws.T))[poi])
    shown = np.argsort(-strength)[:CORNER_SIZE]
    rows = [[float(f"{value:.6g}") for value in row] for row in draws[:, shown].tolist()]
    return Corner(names=[names[index] for index in shown], samples=rows)
