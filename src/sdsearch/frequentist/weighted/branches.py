"""The ranges of the POI over which the conditional fit to the data stays in one minimum.

Toys are drawn at that fit. So CLs jumps from one such branch to the next, and toys that are drawn
for one branch weigh poorly on another.
"""

import numpy as np

from sdsearch.engines.problem import Problem
from sdsearch.frequentist.jumps import NARROW, Discontinuity, jump_of_fit
from sdsearch.frequentist.toys import rounded_poi

CELLS_PER_OCTAVE = 6
"""Jumps are sought between the POI values 2**(k / 6), so that all curves share these fits."""
NARROWEST = 5 * NARROW
"""Jumps that lie closer together than this, relatively, count as one."""


class Branches:
    """Looks for the jumps between branches wherever it is asked about, and remembers them."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self._cells = problem, dict[int, list[Discontinuity]]()

    def jumps(self, low: float, high: float) -> list[Discontinuity]:
        """Those between two POI values, in order."""
        first, last = np.floor(CELLS_PER_OCTAVE * np.log2([low, high])).astype(int).tolist()
        cells = range(first, last + 1)
        if new := {cell: _ends(cell) for cell in cells if cell not in self._cells}:
            self.problem.profile(np.ravel(list(new.values())))  # Together, they share the lanes.
            self._cells |= {cell: self._find(*ends) for cell, ends in new.items()}
        return [j for cell in cells for j in self._cells[cell] if low < j.above and j.below < high]

    def _find(self, low: float, high: float) -> list[Discontinuity]:
        if not (jump := jump_of_fit(self.problem, low, high)):
            return []
        return [
            *self._find(low, jump.below * (1 - NARROWEST)),
            Discontinuity(rounded_poi(jump.below), rounded_poi(jump.above), jump.size),
            *self._find(jump.above * (1 + NARROWEST), high),
        ]

    def towards(self, start: float, end: float) -> float:
        """The POI value nearest to `end` that is on the branch of `start`."""
        end = rounded_poi(end)
        if not (jumps := self.jumps(min(start, end), max(start, end))):
            return end
        return jumps[0].below if end > start else jumps[-1].above

    def bracket(self, mu: float, width: float) -> list[float]:
        """POI values around `mu` on its branch, `width` apart in the logarithm if there is room."""
        high = self.towards(mu, self.towards(mu, mu / np.exp(width / 2)) * np.exp(width))
        return [self.towards(mu, high / np.exp(width)), high]

    def ending_at(self, mu: float) -> Discontinuity | None:
        """The jump at which a branch ends, if `mu` is one of its ends."""
        nearby = self.jumps(mu * (1 - NARROW), mu * (1 + NARROW))
        return next((jump for jump in nearby if mu in (jump.below, jump.above)), None)


def _ends(cell: int) -> list[float]:
    return [rounded_poi(2 ** (k / CELLS_PER_OCTAVE)) for k in (cell, cell + 1)]
