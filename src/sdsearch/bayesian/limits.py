"""The Bayesian limit, with its posterior and its expected band."""

from typing import NamedTuple

import numpy as np

from sdsearch.arrays import Floats
from sdsearch.bayesian.band import ToyQuantiles, ToysAtSignal
from sdsearch.bayesian.chain import Chain
from sdsearch.bayesian.marginal import Marginaliser
from sdsearch.bayesian.observed import sample_observed
from sdsearch.bayesian.priors import Prior, PriorName
from sdsearch.engines.problem import Problem
from sdsearch.engines.provenance import band_in_events, header, in_events
from sdsearch.errors import NoResultError
from sdsearch.execution.jobs import generator
from sdsearch.execution.runner import Session
from sdsearch.quantiles import BAND_LEVELS
from sdsearch.results.base import Band, Histogram
from sdsearch.results.bayes import BayesResult, Corner
from sdsearch.spelling import listing

LEAST_EVENTS = 0.01
"""Where the log-uniform prior begins by default, in signal events."""
CORNER_SIZE, CORNER_DRAWS = 6, 2000
BINS = 50
MEDIAN = len(BAND_LEVELS) // 2


class LimitAndChain(NamedTuple):
    result: BayesResult
    samples: Floats
    """The chain, by step, walker and parameter."""
    names: list[str]


def choose_prior(problem: Problem, name: PriorName, minimum: float | None) -> Prior:
    if minimum is None and name == "log-uniform":
        background, total = problem.engine.rates(problem.at(problem.model.nominal, [0.0, 1.0]))
        minimum = float(f"{LEAST_EVENTS / max(np.abs(total - background).sum(), 1e-12):.2g}")
        return Prior(name, minimum, minimum_is_default=True)
    return Prior(name, minimum or 0.0)


def bayesian_limit(
    problem: Problem, session: Session, prior: Prior, seconds: float
) -> LimitAndChain:
    """The chain, and the toys of each signal strength, may each take `seconds` of CPU time."""
    settings, marginaliser = problem.settings, Marginaliser.of(problem, prior)
    chain = sample_observed(problem, marginaliser, session.progress, seconds)
    limit, error, notes = chain.limit, chain.error, _prior_notes(problem, marginaliser)
    fits, band, integrated = problem.fitted_points([]), None, []

    if settings.toys != 0 or settings.asimov:
        marginaliser = marginaliser.checked(problem, chain)

    def over_toys(mu: float, levels: Floats) -> ToyQuantiles:
        toys = ToysAtSignal(problem, session, marginaliser, mu, levels)
        fits.append(toys.point)
        found = toys.from_every_toy(settings.toys) if settings.toys else toys.to_precision(seconds)
        integrated.append(found.toys)
        notes.extend(found.notes)
        return found

    if settings.toys != 0:
        try:
            band = over_toys(0.0, BAND_LEVELS)
        except NoResultError as refusal:
            notes.append(f"No expected band: {refusal}")
    if settings.asimov:
        if band is not None and settings.inject == 0:
            limit, error = band.values[MEDIAN], band.errors[MEDIAN]
        else:
            try:
                median = over_toys(settings.inject, BAND_LEVELS[[MEDIAN]])
            except NoResultError as refusal:
                raise problem.error(f"there is no median limit: {refusal}") from None
            limit, error = median.values[0], median.errors[0]
        if np.isnan(limit):
            raise problem.error(f"there is no median limit over toys. {' '.join(notes)}")
        notes.append(
            f"The limit is the median over toys with {problem.poi_name} = {settings.inject:g}. "
            f"The posterior is that of the expected counts, whose own limit is {chain.limit:.3g}."
        )

    # The sampler has the POI last, and users get the model's order.
    indices = marginaliser.space.indices
    samples = chain.samples[..., np.argsort(indices)]
    names = [problem.model.names[index] for index in np.sort(indices)]
    expected = None if band is None else _with_gaps(band.values, band.values)
    result = BayesResult(
        **header(problem, *dict.fromkeys(notes), fits=fits),
        prior=prior.name,
        prior_min=prior.minimum,
        prior_min_is_default=prior.minimum_is_default,
        observed=limit,
        observed_error=error,
        observed_events=in_events(problem, limit),
        expected=expected,
        expected_error=None if band is None else _with_gaps(band.errors, band.values),
        expected_events=band_in_events(problem, expected),
        toys=sum(len(toys.limits) for toys in integrated),
        failed_toys=sum(int(np.sum(~np.isfinite(toys.limits))) for toys in integrated),
        retried_toys=sum(toys.retried for toys in integrated),
        toy_limits=None if band is None else _toy_histogram(band),
        chain=chain.summary,
        posterior=_density(chain, prior),
        corner=_corner(samples, names, problem.poi_name, generator(settings.seed, "corner")),
    )
    return LimitAndChain(result, samples, names)


def _prior_notes(problem: Problem, marginaliser: Marginaliser) -> list[str]:
    notes = []
    if minimum := marginaliser.prior.minimum:
        notes.append(
            f"The prior begins at {problem.poi_name} = {minimum:g}; the limit depends on it."
        )
    if unused := [problem.model.names[index] for index in marginaliser.space.unused]:
        notes.append(f"Free factors that change no yield are not sampled: {listing(unused)}.")
    return notes


def _with_gaps(numbers: Floats, quantiles: Floats) -> Band:
    return [None if np.isnan(q) else float(x) for x, q in zip(numbers, quantiles, strict=True)]


def _toy_histogram(band: ToyQuantiles) -> Histogram | None:
    if np.isnan(band.values).all():
        return None
    toys = band.toys
    fine, end = np.isfinite(toys.limits), 1.5 * np.nanmax(band.values)
    # Where a few toys stand for many, narrow bins would show only noise.
    effective = toys.weights.sum() ** 2 / (toys.weights**2).sum()
    bins = int(np.clip(2 * np.sqrt(effective), 10, BINS))
    counts, edges = np.histogram(toys.limits[fine], bins, (0, end), weights=toys.weights[fine])
    return Histogram(edges=edges.tolist(), values=counts.tolist())


def _density(chain: Chain, prior: Prior) -> Histogram:
    """The POI's marginal, from the same weights as the limit."""
    (places,), (shares,) = chain.histogram.cumulative()
    with np.errstate(over="ignore"):  # The last cells reach very far in the POI's logarithm.
        mus, below = prior.poi(places), shares.mean(axis=0)
    low, high = np.interp([1e-4, 0.9995], below, mus)
    edges = np.linspace(low if low > high / 2 else 0, max(high, chain.limit), BINS + 1)
    density = np.diff(np.interp(edges, mus, below)) / np.diff(edges)
    return Histogram(edges=edges.tolist(), values=density.tolist())


def _corner(samples: Floats, names: list[str], poi: str, rng: np.random.Generator) -> Corner:
    draws = samples.reshape(-1, len(names))
    draws = draws[rng.choice(len(draws), min(CORNER_DRAWS, len(draws)), replace=False)]
    strength = np.abs(np.atleast_2d(np.corrcoef(draws.T))[names.index(poi)])
    shown = np.argsort(-strength)[:CORNER_SIZE]
    # Four digits of each parameter's spread keep the file small.
    digits = 4 - np.floor(np.log10(draws[:, shown].std(axis=0))).astype(int)
    rows = np.transpose([draws[:, i].round(n) for i, n in zip(shown, digits, strict=True)]).tolist()
    return Corner(names=[names[index] for index in shown], samples=rows)
