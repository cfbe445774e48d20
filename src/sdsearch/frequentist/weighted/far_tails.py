"""Where to draw toys for a tail that lies many standard deviations out.

A tilt aims at the most likely way into the tail. But if many systematics are one-sided, there are
very many other ways, each with some of them far from zero, and together these hold most of the
probability. So the proposal is fitted to p(x) exp(lambda r(x)), where r is the root of the
statistic. The closest product of normal distributions has, in units of each datum's sigma,

    mean = lambda E[dr/dx],    1 / variance = 1 - lambda E[d2r/dx2].

A few rounds of toys solve these equations, with lambda set so that E[r] is the tail's threshold.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from sdsearch.arrays import Floats
from sdsearch.engines.base import Engine
from sdsearch.engines.sampling import draw
from sdsearch.execution.jobs import Chunk, array_digest
from sdsearch.execution.runner import Request
from sdsearch.frequentist.weighted.calculations import Calculation
from sdsearch.frequentist.weighted.proposal import Components, Family
from sdsearch.frequentist.weighted.question import BACKGROUND, TESTED, Question, sides
from sdsearch.frequentist.weighted.roots import fitted_roots, mean_curvatures

FAR = 2.7
"""A tail counts as far if its tilt lies this many standard deviations from the background."""
ROUNDS, TOYS_PER_ROUND = 6, 256
WIDEST = 1.6
"""No datum is drawn with more than this times its own standard deviation."""
NEARER, WIDER = 0.8, 1.3
"""A second component has 0.8 of the shift and the stretch to the power 1.3. The equations above
favour the bulk of the tail, and this one covers its fringe."""


@dataclass(frozen=True)
class _Adaptation:
    """A job of one unit. It gives the proposal's means and then its stretches."""

    stream: str
    threshold: float
    """The signed root at which the tail begins."""
    base: Floats = field(repr=False)
    tilt: Floats = field(repr=False)
    start: Floats = field(repr=False)

    @property
    def key(self) -> str:
        return array_digest(self.base, self.tilt, self.start, np.array(self.threshold))

    def __call__(
        self, context: Engine, variants: Sequence[float], count: int, rng: np.random.Generator
    ) -> list[Chunk]:
        family, means, strength = Family.of(context.model), self.tilt, None
        precisions = np.ones(len(means))
        for _ in range(ROUNDS):
            data = draw(means, family.widths / np.sqrt(precisions), TOYS_PER_ROUND, rng)
            if (roots := fitted_roots(context, data, self.start, variants[0])) is None:
                break
            slope = roots.gradients.mean(axis=0)
            response = max(float(((slope * family.deviations(means)) ** 2).sum()), 1e-6)
            if strength is None:
                strength = float(slope @ (means - self.base)) / response
            # Each round goes half way, which damps the noise of its toys.
            step = (self.threshold - roots.values.mean()) / response / 2
            strength += np.clip(step, -abs(strength) / 4, abs(strength) / 4)
            bends = strength * family.widths**2 * mean_curvatures(roots.data, roots.gradients)
            precisions = (precisions + np.clip(1 - bends, WIDEST**-2, 1)) / 2
            means = (means + family.moved(self.base, strength * slope)) / 2
        return [Chunk.of([means - self.base, precisions**-0.5])]


def adapted(
    question: Question, mu: float, tilt: Floats, name: str
) -> Calculation[Components | None]:
    """More components for the first threshold's tail, or None if that is not far out."""
    family, is_ratio = question.family, question.statistic == "qtilde"
    base = question.hypotheses(mu)[BACKGROUND if is_ratio else TESTED]
    # For CLs, only a deficit lies in the far tail of both hypotheses.
    is_outwards = (tilt - base) @ question.direction(mu) > 0
    is_far = family.divergence(tilt, base) > FAR**2 / 2 and is_outwards
    is_observed = question.thresholds[0] is None or question.statistic == "q0"
    if question.statistic == "two-sided" or not (is_far and is_observed):
        return None
    threshold = sides(question.statistic)[0] * question.observed(mu) ** 0.5
    job = _Adaptation(
        f"{name} far tail", threshold, base, tilt, question.problem.generating_point(mu)
    )
    (chunk,) = yield [Request(job, mu, 1)]
    shift, stretch = chunk.values.astype(float).reshape(2, -1)
    means = base + np.outer([1, NEARER], shift)
    means = np.where(family.widths > 0, means, means.clip(min=0))
    return Components(means, np.array([stretch, stretch**WIDER]))
