"""CLs at one POI value from its two ensembles of toys: six curves, each with its MC error.

Curve 0 is the observed one, and curves 1 to 5 are the expected band.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sdsearch.arrays import Floats
from sdsearch.engines.problem import Problem
from sdsearch.errors import NoResultError
from sdsearch.execution.runner import Session
from sdsearch.frequentist.toys import failure_message, runner_for, statistic_request, tie_threshold
from sdsearch.quantiles import BAND_LEVELS, BAND_LOOSENESS, quantile_rank, quantile_spread
from sdsearch.results.base import Histogram
from sdsearch.results.frequentist import ScanPoint

Counts = tuple[int, int]
"""Of s+b toys and of b toys."""
Sorted = NDArray[np.float32]
"""Test statistics in rising order, with the NaN of failed toys last."""
MEDIAN = 3
MOST_KEPT = 10**9
MOST_RANKED = 2**17
PILOT = 2048
STEP_TOYS = 2**21
"""With this many b toys, a quantile that still may jump is taken to lie on a step."""
GROWTH = 8
"""Counts grow by at most this in a round, as early estimates of what is needed are rough."""
LOOSENESS = np.array([1, *BAND_LOOSENESS])
"""How many times `precision` each curve's error may be."""


@dataclass(frozen=True)
class Estimate:
    mu: float
    counts: Counts
    failed: Counts
    retried: int
    q: Floats
    """Per curve: the value of the statistic at which its tails begin."""
    cls: Floats
    clb: Floats
    spread: Floats
    """The error of log CLs that comes from locating a quantile among the b toys."""
    histograms: tuple[Histogram, Histogram]

    @property
    def floored(self) -> Floats:
        """CLs with half a toy in place of an empty s+b tail. Above 1 if the b tail is empty too."""
        return np.maximum(self.cls, 0.5 / self.counts[0] / np.maximum(self.clb, 1e-30))

    @property
    def tails(self) -> tuple[Floats, Floats]:
        """CLs+b and CLb, each at least half a toy."""
        sb, b = self.counts
        return np.maximum(self.cls * self.clb, 0.5 / sb), np.maximum(self.clb, 0.5 / b)

    @property
    def errors(self) -> tuple[Floats, Floats]:
        """The errors of log CLs from the s+b toys and from the b toys.

        A quantile's error and that of CLb there are one fluctuation, so they add linearly.
        """
        sb, b = (
            np.sqrt((1 - p).clip(0) / (p * n)) for p, n in zip(self.tails, self.counts, strict=True)
        )
        return sb, b + self.spread

    @property
    def reducible_errors(self) -> tuple[Floats, Floats]:
        """The errors, less the jump of a quantile on a step, which no number of toys removes."""
        sb, b = self.errors
        on_step = (self.counts[1] >= STEP_TOYS) & (self.spread > 0.9 * b)
        return sb, b - on_step * self.spread

    @property
    def failure_shift(self) -> Floats:
        """The most that the failed toys could change log CLs."""
        shifts = (f / (p * n) for f, p, n in zip(self.failed, self.tails, self.counts, strict=True))
        return np.where(self.cls < 1, sum(shifts), 0)

    def scan_point(self) -> ScanPoint:
        defined = self.clb[0] > 0
        return ScanPoint(
            mu=self.mu,
            q_obs=self.q[0],
            CLs_obs=self.cls[0] if defined else None,
            CLs_obs_error=self.floored[0] * np.hypot(*self.errors)[0] if defined else None,
            CLs_exp=self.cls[1:].tolist(),
            CLsb=self.cls[0] * self.clb[0],
            CLb=self.clb[0],
            toys_sb=self.counts[0],
            toys_b=self.counts[1],
            q_sb=self.histograms[0],
            q_b=self.histograms[1],
        )


def estimate(
    mu: float, q_obs: float | None, signal: Sorted, background: Sorted, retried: int
) -> Estimate:
    """With no `q_obs`, the median background toy stands in for the data."""
    sb, b = (
        values[: np.searchsorted(values, np.float32(np.nan))] for values in (signal, background)
    )
    # Of very many b toys, evenly spaced ones give the same quantiles to far within their errors.
    shown = min(len(b), MOST_RANKED)
    ranked = b[(2 * np.arange(shown) + 1) * len(b) // (2 * shown)]
    thresholds = tie_threshold(np.append(ranked, np.float32(q_obs or 0)))
    clsb, clb = (1 - np.searchsorted(toys, thresholds) / len(toys) for toys in (sb, b))
    each = np.divide(clsb, clb, out=np.zeros(len(clb)), where=clb > 0).clip(max=1)
    ordered, ranks = np.sort(each[:-1]), quantile_rank(shown, BAND_LEVELS)
    toys = shown - 1 - ranks  # A low CLs belongs to a high q.
    spread = [
        quantile_spread(np.log(ordered.clip(0.5 / len(sb) / tail)), level, len(b))
        for level, tail in zip(BAND_LEVELS, clb[toys], strict=True)
    ]
    band = np.array([ranked[toys], ordered[ranks], clb[toys], spread])
    first = band[:, MEDIAN - 1] if q_obs is None else [q_obs, each[-1], clb[-1], 0]
    q, cls, tail, errors = np.column_stack([first, band])
    edges = np.linspace(0, max(1.2 * float(b[int(0.999 * len(b))]), 1.2 * q[0], 1), 41)
    return Estimate(
        mu=mu,
        counts=(len(signal), len(background)),
        failed=(len(signal) - len(sb), len(background) - len(b)),
        retried=retried,
        q=q,
        cls=cls,
        clb=tail,
        spread=errors,
        histograms=(_histogram(sb, edges), _histogram(b, edges)),
    )


def _histogram(ordered: Sorted, edges: Floats) -> Histogram:
    below = np.searchsorted(ordered, edges[:-1].astype(np.float32))
    return Histogram(
        edges=edges.round(5).tolist(), values=np.diff(below, append=len(ordered)).tolist()
    )


class Ensembles:
    """The estimates made so far. All POI values share their b toys and those toys' free fits."""

    def __init__(self, problem: Problem, session: Session) -> None:
        self.problem, self.runner = problem, runner_for(problem, session)
        self._estimates: dict[float, Estimate] = {}
        toys, pilot = problem.settings.toys, self.runner.round_up(PILOT)
        self.fixed_counts = None if toys is None else (toys, problem.settings.toys_b or toys)
        self.first_counts = self.fixed_counts or (pilot, problem.settings.toys_b or pilot)

    @property
    def estimates(self) -> list[Estimate]:
        return [self._estimates[mu] for mu in sorted(self._estimates)]

    def require(self, wanted: dict[float, Counts]) -> None:
        problem, mus = self.problem, list(wanted)
        kept = {point.mu: point.counts for point in self.estimates} | wanted
        if (total := sum(map(sum, kept.values()))) > MOST_KEPT:
            raise problem.error(
                f"{total:,} test statistics are more than the {MOST_KEPT:,} that one result may "
                "hold in memory. Lower --toys, or raise --precision."
            )
        observed = problem.statistic("qtilde", mus).tolist()
        if problem.settings.asimov and not problem.settings.inject:
            observed = [None] * len(mus)
        chunks = self.runner.run(
            [
                statistic_request(problem, "qtilde", drawn_at, mu, count)
                for mu, counts in wanted.items()
                for drawn_at, count in zip((mu, 0.0), counts, strict=True)
            ]
        )
        session = self.runner.session
        session.map(lambda chunk: chunk.values.sort(), chunks)
        for values in (chunk.values for chunk in chunks):
            if np.isnan(values[len(values) // 2]):
                raise problem.error(failure_message(int(np.isnan(values).sum()), len(values)))
        rows = [
            (mu, q, sb.values, b.values, sb.retried + b.retried)
            for mu, q, sb, b in zip(mus, observed, chunks[::2], chunks[1::2], strict=True)
        ]
        estimates = session.map(lambda row: estimate(*row), rows)
        self._estimates |= zip(mus, estimates, strict=True)

    def grown(self, point: Estimate, needed: ArrayLike, what: str, curve: int) -> Counts:
        """The counts for the next round. Refuses as soon as what is needed is out of reach."""
        settings, have, need = self.problem.settings, np.array(point.counts), np.array(needed)
        limit = np.array([settings.max_toys, settings.toys_b or settings.max_toys])
        sure = point.tails[0][curve] * have[0] > 10 or have[0] >= 2**20
        sure &= curve == 0 or have[1] >= STEP_TOYS  # Until then the quantile may be on a step.
        if ((need > limit) & ((have >= limit) | (sure & (need > 4 * limit)))).any():
            raise self.problem.error(
                f"{what} needs more than the {limit[np.argmax(need / limit)]:,} toys allowed to "
                f"reach a precision of {settings.precision:g}: at {self.problem.poi_name} = "
                f"{point.mu:.3g}, CLb is {point.clb[curve]:.2g}. Raise --precision or --max-toys, "
                "fix the count with --toys, or use --calctype asymptotics."
            )
        rounded = [self.runner.round_up(count) for count in np.minimum(need, GROWTH * have)]
        sb, b = np.maximum(have, np.minimum(rounded, limit)).tolist()
        return sb, b

    def totals(self) -> dict[str, Any]:
        """The result's fields that count toys: a toy counts once for each POI value it tests."""
        return {
            "toys": sum(sum(point.counts) for point in self.estimates),
            "failed_toys": sum(sum(point.failed) for point in self.estimates),
            "retried_toys": sum(point.retried for point in self.estimates),
        }

    def refuse_failures(self) -> NoResultError:
        totals = self.totals()
        return self.problem.error(failure_message(totals["failed_toys"], totals["toys"]))
