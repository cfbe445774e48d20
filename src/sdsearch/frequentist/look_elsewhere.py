"""The global p0, which allows for the look-elsewhere effect (Gross and Vitells, arXiv:1005.1891).

It is how often the background gives, at any mass, a q0 as large as the largest one seen. Weighted
toys come from a mixture with an excess of that size at each mass in turn.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from sdsearch.arrays import Floats
from sdsearch.engines.problem import Problem
from sdsearch.engines.provenance import Header, header
from sdsearch.errors import UsageError
from sdsearch.execution.jobs import Chunk, array_digest
from sdsearch.execution.runner import Request, Runner, Session
from sdsearch.files import sha256
from sdsearch.frequentist.discovery import LARGEST_Q0, observed_q0, p0_tolerance, toy_p0
from sdsearch.frequentist.joint import JointToys
from sdsearch.frequentist.pvalues import FIRST_TOYS
from sdsearch.frequentist.tails import Probability, count_tails, next_count, significance
from sdsearch.frequentist.toys import (
    ToyCounts,
    is_weighted,
    refuse_failures,
    runner_for,
    tie_threshold,
)
from sdsearch.frequentist.weighted.proposal import Family, Mixture
from sdsearch.quantiles import failures_matter
from sdsearch.results.frequentist import GlobalP0Result, LocalP0

LEAST_WEIGHTED_Q0 = 4.0
"""Below an excess of 2 sigma, plain toys reach the tail often enough."""
BACKGROUND_SHARE = 0.25
"""Of the mixture. It bounds the weights, and serves the masses that have no excess."""


def _q0(toys: JointToys, experiments: Floats) -> tuple[Floats, int]:
    """By toy: the largest q0 and then that of each workspace. Also how many toys were retried."""
    seen = toys.seen(experiments)
    results = [engine.statistics("q0", [0.0], data, point)[0] for engine, point, data in seen]
    q0 = np.array([result.values for result in results])
    retried = min(len(experiments), sum(result.retried for result in results))
    return np.vstack([q0.max(axis=0), q0]).T, retried


class _PlainQ0:
    stream = "joint toys"
    key = "q0"

    def __call__(
        self, context: JointToys, variants: Sequence[float], count: int, rng: np.random.Generator
    ) -> list[Chunk]:
        return [Chunk.of(*_q0(context, context.draw(count, rng)))]


@dataclass(frozen=True)
class _WeightedTails:
    """For each threshold, the logarithms of the sums of w and of w**2 over the toys in its tail.

    Before those come the number of failed toys and the logarithm of their summed weights.
    """

    mixture: Mixture = field(repr=False)
    thresholds: Floats = field(repr=False)
    stream = "weighted joint toys"

    @property
    def key(self) -> str:
        return array_digest(*self.mixture.components, self.thresholds)

    def __call__(
        self, context: JointToys, variants: Sequence[float], count: int, rng: np.random.Generator
    ) -> list[Chunk]:
        experiments = self.mixture.draw(count, rng)
        (logs,) = self.mixture.log_weights(experiments, context.means[None])
        q0, retried = _q0(context, experiments)
        failed, inside = np.isnan(q0[:, 0]), q0 >= tie_threshold(self.thresholds)
        sums = [
            np.logaddexp.reduce(power * logs[rows], initial=-1e30)
            for power, selections in ((1, [failed, *inside.T]), (2, inside.T))
            for rows in selections
        ]
        return [Chunk.of([failed.sum(), *sums], retried)]


def global_test(problems: Sequence[Problem], session: Session) -> GlobalP0Result:
    if len(problems) < 2:
        raise UsageError("--global needs several workspaces: leave out --mass, or give more files.")
    toys, first = JointToys(problems), problems[0]
    observed, medians = [observed_q0(problem) for problem in problems], None
    if first.settings.asimov and first.settings.inject:
        medians = [toy_p0(problem, session)[0] for problem in problems]
        observed = [median.q for median in medians]
    best = int(np.argmax(observed))
    runner = replace(
        runner_for(first, session),
        context=toys,
        identity=repr(([problem.key for problem in problems], toys.key)),
        label="global",
        chunk=max(min(problem.engine.chunk for problem in problems) // len(problems), 8),
    )
    (overall, *local), counts = _tails(problems, runner, [observed[best], *observed])
    if medians and overall.error and (median_error := medians[best].error):
        # The threshold is itself a median of toys, and moves both p-values alike.
        from_median = overall.p * median_error / medians[best].p
        overall = replace(overall, error=float(np.hypot(overall.error, from_median)))
    return GlobalP0Result(
        **_header(problems, toys),
        **counts,
        **overall.as_p0(),
        most_significant=problems[best].workspace.name,
        trials_factor=None if local[best].error is None else overall.p / local[best].p,
        local=[
            LocalP0(
                name=problem.workspace.name,
                mass=problem.workspace.mass,
                q0_obs=own.q,
                p0=own.p,
                significance=significance(own.p),
                upper_bound=own.error is None,
            )
            for problem, own in zip(problems, local, strict=True)
        ],
    )


def _header(problems: Sequence[Problem], toys: JointToys) -> Header:
    headers = [header(problem, fits=problem.fitted_points([0.0])) for problem in problems]
    each = [own["provenance"] for own in headers]
    together = {
        "inputs": list(dict.fromkeys(file for own in each for file in own.inputs)),
        "workspace_digest": sha256("".join(own.workspace_digest for own in each).encode()),
        "observations": min(
            (own.observations for own in each), key=lambda kind: kind == "observed"
        ),
    }
    notes = [note for own in headers for note in own["notes"]]
    if not toys.is_built:
        notes.append("Channels of one name count as the same events, and all others as disjoint.")
    return headers[0] | {
        "name": "global",
        "mass": None,
        "point": {},
        "signal_yield": None,
        "notes": list(dict.fromkeys(notes)),
        "provenance": each[0].model_copy(update=together),
    }


def _tails(
    problems: Sequence[Problem], runner: Runner, observed: list[float]
) -> tuple[list[Probability], ToyCounts]:
    """The probability of reaching each of `observed`, with toys until the first is precise."""
    first, settings, job = problems[0], problems[0].settings, None
    if is_weighted(settings) and LEAST_WEIGHTED_Q0 < observed[0] < LARGEST_Q0:
        job = _WeightedTails(_mixture(problems, runner.context, observed), np.array(observed))
    fixed = settings.toys_b or settings.toys
    count: int | None = fixed or runner.round_up(FIRST_TOYS)
    while count:
        if job:
            results, counts = _weighted(first, runner, job, count)
        else:
            tails = count_tails(first, runner, _PlainQ0(), observed, count)
            results = [tail.probability(q) for tail, q in zip(tails, observed, strict=True)]
            counts = tails[0].totals()
        count = (
            None if fixed else next_count(first, runner, results[0], count, p0_tolerance(settings))
        )
    return results, counts


def _weighted(
    problem: Problem, runner: Runner, job: _WeightedTails, count: int
) -> tuple[list[Probability], ToyCounts]:
    (chunk,) = runner.run([Request(job, 0.0, count)])
    table = chunk.values.reshape(-1, 2 + 2 * len(job.thresholds)).astype(float)
    failed, logs = int(table[:, 0].sum()), np.logaddexp.reduce(table[:, 1:], axis=0)
    results = []
    for q, first, second in zip(job.thresholds.tolist(), *logs[1:].reshape(2, -1), strict=True):
        p = min(float(np.exp(first)) / count, 1.0) if q else 1.0
        relative = np.sqrt(max(np.exp(second - 2 * first) - 1 / count, 0)) if p and q else 0
        results.append(Probability(p, p * relative, q) if p else Probability.bound(count, q))
    if failures_matter(np.exp(logs[0]) / count, results[0].error or results[0].p):
        raise refuse_failures(problem, failed, count)
    return results, ToyCounts(toys=count, failed_toys=failed, retried_toys=chunk.retried)


def _mixture(problems: Sequence[Problem], toys: JointToys, observed: list[float]) -> Mixture:
    """An excess as large as the largest at each mass, and each mass's own for its local p0."""
    family, largest, own = Family(toys.widths), [], []
    for index, (problem, q0) in enumerate(zip(problems, observed[1:], strict=True)):
        direction = toys.direction(index, _excess_direction(problem, observed[0]))
        largest.append(family.tilted(toys.means, direction, observed[0] / 2))
        own.append(family.tilted(toys.means, direction, q0 / 2))
    shares = BACKGROUND_SHARE / 2, BACKGROUND_SHARE / 2, 1 - BACKGROUND_SHARE
    groups = toys.means[None], np.array(own), np.array(largest)
    return Mixture.of(family, *zip(shares, groups, strict=True))


def _excess_direction(problem: Problem, q0: float) -> Floats:
    """The tilt from the background-only fit of a signal of this size towards that signal."""
    engine, background, mu = problem.engine, problem.generating_point(0), q0**0.5 * problem.scale
    for _ in range(3):  # sqrt(q0) grows about as the signal does.
        signal = engine.expected(problem.at(background, mu))
        fit = engine.fit(signal, background, problem.poi)
        mu *= np.clip(np.sqrt(q0 / max(2 * fit.nll[0], 1e-9)), 0.3, 3)
    return Family.of(problem.model).direction(signal, engine.expected(fit.parameters[0]))
