"""Draws and fits the toys of one design, at as many POI values and as precisely as asked."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from sdsearch.engines.problem import Problem
from sdsearch.execution.runner import Request, Runner, Session
from sdsearch.frequentist.toys import ToyCounts, out_of_toys, refuse_failures, runner_for
from sdsearch.frequentist.weighted.calculations import Calculation
from sdsearch.frequentist.weighted.design import Design
from sdsearch.frequentist.weighted.estimator import WeightedTail, WeightedToys
from sdsearch.frequentist.weighted.pilot import Pilot, PoorWeights, train_pilot
from sdsearch.frequentist.weighted.planning import plan
from sdsearch.frequentist.weighted.pools import CompletePool, SampledPool
from sdsearch.frequentist.weighted.question import Question, RelativeTolerance
from sdsearch.quantiles import failures_matter

FINEST_CHUNK = 128
"""Smaller chunks would spend much of their time outside the kernels, unless fits are very slow."""
GROWTH = 5
"""The count grows by at most this in a round, as early estimates of what is needed are rough."""
GROWTH_POWER, COSTLY_GROWTH = 0.75, 2
"""If costly toys seem too few by a factor f, their count grows by f**0.75, and by at most 2. A
large error often comes from one heavy toy, and then it falls faster than 1 / sqrt(N)."""
AFFORDABLE = 3e7
"""Up to so many nanoseconds, a study adds toys that it could do without."""
POOL_GROWTH, LARGEST_CHEAP_COUNT = 16.0, 2**17
"""A pool of toys that repeat is drawn afresh, and a much larger one has few more different toys."""
LEAST_EFFECTIVE, LEAST_AT_EDGE = 100, 15
"""An error is trusted once the pool's tail, and the fitted toys at its edge, are worth so many toys
of equal weight."""
LEAST_SHOWN = 10
"""Not even the magnitude of a result is given before its tail is worth this many toys."""
LEAST_STEP = 0.02
"""A smaller jump in the logarithm of a result is left to its error."""
TRIAL_TOYS = 2**14
"""From this many fitted toys on, weights have to do at least as well as plain toys would."""


class Studies:
    """Starts the pilots and studies of one calculation, and counts their toys."""

    def __init__(self, problem: Problem, session: Session) -> None:
        runner = runner_for(problem, session)
        # A study needs far fewer toys than plain sampling does, so it adds them in smaller steps.
        finest = int(np.clip(2 * runner.chunk, 16, max(FINEST_CHUNK, runner.chunk // 64)))
        self.runner: Runner = replace(runner, chunk=max(runner.chunk // 2, finest), finest=finest)
        self._pilot_toys, self._studies = 0, list[Study]()

    def pilot(self, question: Question, mu: float, name: str) -> Calculation[Pilot]:
        pilot = yield from train_pilot(question, mu, name)
        self._pilot_toys += pilot.fitted
        return pilot

    def study(
        self, pilot: Pilot, mus: Sequence[float], tolerance: RelativeTolerance, name: str
    ) -> "Calculation[Study]":
        design = yield from plan(pilot, mus, tolerance, name)
        self._studies.append(Study(self.runner, pilot, design, name))
        return self._studies[-1]

    def counts(self) -> ToyCounts:
        """A toy counts once for each POI value that it tests."""
        measured = [pair for study in self._studies for pair in study.measured.values()]
        return ToyCounts(
            toys=self._pilot_toys + sum(len(toys.roots) for toys, _ in measured),
            failed_toys=sum(int(np.isnan(toys.roots).sum()) for toys, _ in measured),
            retried_toys=sum(retried for _, retried in measured),
        )


class Study:
    """All POI values are tested on the same toys, so that results vary smoothly with the POI."""

    def __init__(self, runner: Runner, pilot: Pilot, design: Design, name: str) -> None:
        self._runner, self.question, self._design, self._name = runner, pilot.question, design, name
        self.pilot = pilot
        self._start = self.question.problem.generating_point(pilot.mu)
        self.count = min(
            runner.round_up(design.first_count), pilot.question.problem.settings.max_toys
        )
        """About how many toys are fitted at each POI value."""
        self.measured: dict[float, tuple[WeightedToys, int]] = {}
        """The latest toys at each POI value, and how many of them were retried."""
        self._counts: dict[float, int] = {}
        self._tails: dict[float, list[WeightedTail]] = {}

    @property
    def _fitted(self) -> int:
        """How many toys were fitted at one POI value."""
        return max((len(toys.roots) for toys, _ in self.measured.values()), default=0)

    @property
    def is_cheap(self) -> bool:
        if not self._design.fits_all:
            return self.count * self._design.cost < AFFORDABLE
        return (
            self._fitted * self._design.fit_cost < AFFORDABLE and self.count < LARGEST_CHEAP_COUNT
        )

    def measure(self, mus: Sequence[float]) -> Calculation[list[WeightedToys]]:
        question, design = self.question, self._design
        new = [mu for mu in mus if self._counts.get(mu) != self.count]
        hypotheses = {mu: question.hypotheses(mu) for mu in mus}
        fields = self._name, question.statistic, design, hypotheses, self._start
        job = CompletePool(*fields, self.count) if design.fits_all else SampledPool(*fields)
        chunks = yield [Request(job, mu, 1 if design.fits_all else self.count) for mu in new]
        for mu, chunk in zip(new, chunks, strict=True):
            self.measured[mu] = job.toys(chunk), chunk.retried
            self._counts[mu] = self.count
            self._tails.pop(mu, None)
        return [self.measured[mu][0] for mu in mus]

    def tails(self, mu: float) -> list[WeightedTail]:
        """What the latest toys at a POI value give for each threshold of the question."""
        toys, question = self.measured[mu][0], self.question
        if mu not in self._tails:
            self._tails[mu] = [toys.tail(t or question.observed(mu)) for t in question.thresholds]
        return self._tails[mu]

    def shortfall(
        self, tail: WeightedTail, excess: float, *, only_magnitude: bool = False
    ) -> float:
        """By what factor the toys are too few, if the result's error is `excess` times too large.

        It also covers an error that cannot be trusted yet, and failed toys that could matter.
        With `only_magnitude`, the result only has to be right in its order of magnitude.
        """
        factor = 0.0 if tail.on_step else excess**2
        smooth_variance = max(tail.error**2 - tail.step.error**2, 0)
        is_step = tail.step.size > max(2 * smooth_variance**0.5, LEAST_STEP)
        if self.is_cheap and is_step:
            factor = max(factor, 4)  # A few more toys may tell which side of the step is right.
        scarcity = max(
            LEAST_EFFECTIVE / max(tail.effective_toys, 1), LEAST_AT_EDGE / max(tail.toys_at_edge, 1)
        )
        if only_magnitude:
            scarcity = LEAST_SHOWN / max(tail.effective_toys, 1)
        if scarcity > 1:
            factor = max(factor, 1.2 * scarcity)
        is_worse = self._fitted * smooth_variance > 2 * tail.plain_variance > 0
        if factor > 1 and self._fitted >= TRIAL_TOYS and (is_worse or tail.effective_toys < 1):
            raise PoorWeights
        if factor <= 1 and failures_matter(tail.failure_shift, tail.error):
            toys = [toys for toys, _ in self.measured.values()]
            failed = max(int(np.isnan(own.roots).sum()) for own in toys)
            if failed >= 3:
                raise refuse_failures(self.question.problem, failed, self.count)
            return 4.0  # One stray failure with a large weight says little.
        return factor

    def grow(self, shortfall: float, what: str) -> None:
        problem = self.question.problem
        if self.count >= problem.settings.max_toys:
            raise out_of_toys(problem, what)
        if self._design.fits_all:
            growth = POOL_GROWTH if self.is_cheap else min(2 * shortfall, POOL_GROWTH)
        elif self.is_cheap:
            growth = min(1.1 * shortfall, GROWTH)
        else:
            growth = min(1.05 * shortfall**GROWTH_POWER, COSTLY_GROWTH)
        wanted = self._runner.round_up(self.count * growth)
        self.count = min(wanted, problem.settings.max_toys)
