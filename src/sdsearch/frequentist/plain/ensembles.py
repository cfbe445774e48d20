"""CLs at one POI value from its two ensembles of toys: six curves, each with its MC error.

Curve 0 is the observed one, and curves 1 to 5 are the expected band.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sdsearch.arrays import Floats
from sdsearch.engines.problem import Problem
from sdsearch.errors import NoResultError
from sdsearch.execution.runner import Session
from sdsearch.frequentist.curves import MEDIAN
from sdsearch.frequentist.jumps import Margins
from sdsearch.frequentist.tails import GROWTH
from sdsearch.frequentist.toys import (
    LARGEST_Q,
    ToyCounts,
    histogram_edges,
    impossible_point,
    is_possible,
    out_of_toys,
    refuse_failures,
    runner_for,
    statistic_request,
    tie_threshold,
)
from sdsearch.quantiles import BAND_LEVELS, STEP_TOYS, quantile_rank, quantile_spread
from sdsearch.results.base import Histogram
from sdsearch.results.frequentist import ScanPoint

Counts = tuple[int, int]
"""Of s+b toys and of b toys."""
Sorted = NDArray[np.float32]
"""Test statistics in rising order, with the NaN of failed toys last."""
MOST_KEPT = 10**9
MOST_RANKED = 2**17
PILOT = 2048
MOST_PAIRED = 2**15
"""How many b toys are followed from one POI value to the next, to find jumps."""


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
    histograms: tuple[Histogram, Histogram] | None
    """None at a POI value that the data make impossible, where no toys are drawn."""
    paired: Floats
    """The statistic of the first b toys, in the order in which they were drawn."""

    @classmethod
    def impossible(cls, mu: float, counts: Counts) -> "Estimate":
        zeros, ones = np.zeros(6), np.ones(6)
        return cls(mu, counts, (0, 0), 0, LARGEST_Q * ones, zeros, ones, zeros, None, zeros[:0])

    def margins(self, curve: int) -> Margins:
        """A toy at the threshold weighs some three times more under s+b than the tail's average."""
        effects = np.full(len(self.paired), 2 / max(len(self.paired) * self.clb[curve], 1))
        return Margins.of(self.mu, self.paired, self.q[curve], effects, effects)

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
        if self.histograms is None:
            return impossible_point(self.mu)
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
    mu: float,
    observed: float | Sorted | None,
    signal: Sorted,
    background: Sorted,
    retried: int,
    paired: Floats,
) -> Estimate:
    """`observed` is the data's statistic. In a blind analysis it is the toys of the injected
    signal, whose median stands in for the data, or None if those are the b toys."""
    sb, b = _converged(signal), _converged(background)
    band = _quantiles(sb, b, b, BAND_LEVELS)
    if observed is None:
        first = band[:, MEDIAN - 1]
    elif isinstance(observed, np.ndarray):
        first = _quantiles(sb, b, _converged(observed), np.array([0.5]))[:, 0]
    else:
        (cls,), (clb,) = _cls_and_clb(sb, b, np.array([observed], np.float32))
        first = np.array([observed, cls, clb, 0])
    q, cls, tail, errors = np.column_stack([first, band])
    edges = histogram_edges(float(b[int(0.999 * len(b))]), q[0])
    return Estimate(
        mu=mu,
        counts=(len(signal), len(background)),
        failed=(len(signal) - len(sb), len(background) - len(b)),
        retried=retried,
        q=q.clip(max=LARGEST_Q),
        cls=cls,
        clb=tail,
        spread=errors,
        histograms=(_histogram(sb, edges), _histogram(b, edges)),
        paired=paired,
    )


def _converged(values: Sorted) -> Sorted:
    return values[: np.searchsorted(values, np.float32(np.nan))]


def _cls_and_clb(sb: Sorted, b: Sorted, q: Sorted) -> tuple[Floats, Floats]:
    clsb, clb = (1 - np.searchsorted(toys, tie_threshold(q)) / len(toys) for toys in (sb, b))
    return np.divide(clsb, clb, out=np.zeros(len(clb)), where=clb > 0).clip(max=1), clb


def _quantiles(sb: Sorted, b: Sorted, experiments: Sorted, levels: Floats) -> Floats:
    """Rows of q, CLs, CLb and the spread, at these quantiles of the CLs of the experiments."""
    # Of very many toys, evenly spaced ones give the same quantiles to far within their errors.
    count, shown = len(experiments), min(len(experiments), MOST_RANKED)
    ranked = experiments[(2 * np.arange(shown) + 1) * count // (2 * shown)]
    cls, clb = _cls_and_clb(sb, b, ranked)
    ordered, ranks = np.sort(cls), quantile_rank(shown, levels)
    toys = shown - 1 - ranks  # A low CLs belongs to a high q.
    spread = [
        quantile_spread(np.log(ordered.clip(0.5 / len(sb) / max(tail, 1e-30))), level, count)
        for level, tail in zip(levels, clb[toys], strict=True)
    ]
    return np.array([ranked[toys], ordered[ranks], clb[toys], spread])


def _histogram(ordered: Sorted, edges: Floats) -> Histogram:
    below = np.searchsorted(ordered, edges[:-1].astype(np.float32))
    return Histogram(edges=edges.tolist(), values=np.diff(below, append=len(ordered)).tolist())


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
        problem, settings = self.problem, self.problem.settings
        kept = {point.mu: point.counts for point in self.estimates} | wanted
        if (total := sum(map(sum, kept.values()))) > MOST_KEPT:
            raise problem.error(
                f"{total:,} test statistics are more than the {MOST_KEPT:,} that one result may "
                "hold in memory. Lower --toys, or raise --precision."
            )
        problem.profile(list(wanted))  # Fitted together, they share the lanes.
        self._estimates |= {mu: Estimate.impossible(mu, counts) for mu, counts in wanted.items()}
        wanted = {mu: counts for mu, counts in wanted.items() if is_possible(problem, mu)}
        injected = [settings.inject] if settings.asimov and settings.inject else []
        requests = [
            statistic_request(problem, "qtilde", drawn_at, mu, count)
            for mu, (sb, b) in wanted.items()
            for drawn_at, count in zip((mu, 0.0, *injected), (sb, b, b), strict=False)
        ]
        chunks, size = self.runner.run(requests), 2 + len(injected)

        def summarise(place: int, mu: float) -> Estimate:
            sb, b, *truth = own = chunks[place * size : (place + 1) * size]
            paired = b.values[:MOST_PAIRED].astype(float)
            for values in (chunk.values for chunk in own):
                values.sort()
                if np.isnan(values[len(values) // 2]):
                    raise refuse_failures(problem, int(np.isnan(values).sum()), len(values))
            median = truth[0].values if truth else None
            observed = median if settings.asimov else float(problem.statistic("qtilde", mu)[0])
            return estimate(mu, observed, sb.values, b.values, sb.retried + b.retried, paired)

        estimates = self.runner.session.map(lambda pair: summarise(*pair), enumerate(wanted))
        self._estimates |= zip(wanted, estimates, strict=True)

    def grown(self, point: Estimate, needed: ArrayLike, what: str, curve: int) -> Counts:
        """The counts for the next round. Refuses as soon as what is needed is out of reach."""
        settings, have, need = self.problem.settings, np.array(point.counts), np.array(needed)
        limit = np.array([settings.max_toys, settings.toys_b or settings.max_toys])
        sure = point.tails[0][curve] * have[0] > 10 or have[0] >= 2**20
        is_quantile = curve > 0 or settings.asimov
        sure &= not is_quantile or have[1] >= STEP_TOYS  # Until then it may be on a step.
        if ((need > limit) & ((have >= limit) | (sure & (need > 4 * limit)))).any():
            place = f": at {self.problem.poi_name} = {point.mu:.3g}, CLb is {point.clb[curve]:.2g}"
            raise out_of_toys(self.problem, what, place)
        rounded = [self.runner.round_up(count) for count in np.minimum(need, GROWTH * have)]
        sb, b = np.maximum(have, np.minimum(rounded, limit)).tolist()
        return sb, b

    def totals(self) -> ToyCounts:
        """A toy counts once for each POI value that it tests."""
        tested = [point for point in self.estimates if point.histograms]
        return ToyCounts(
            toys=sum(sum(point.counts) for point in tested),
            failed_toys=sum(sum(point.failed) for point in tested),
            retried_toys=sum(point.retried for point in tested),
        )

    def refuse_failures(self) -> NoResultError:
        totals = self.totals()
        return refuse_failures(self.problem, totals["failed_toys"], totals["toys"])
