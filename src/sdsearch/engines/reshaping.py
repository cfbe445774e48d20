"""A jump for a signal whose shape is uncertain, such as a peak with a mass-scale systematic.

Where a free factor is zero, the parameters of its samples have no slope, and the probe sees
nothing. Yet another shape s may fit the data. With the rates r and the counts n, the score
S = sum of s (n - r) / r and the information I = sum of s**2 / r put the factor at about S / I, and
lower the NLL by about S**2 / (2 I). The jump tries the shapes whose pull that may pay for.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from sdsearch.arrays import Flags, Floats, Integers
from sdsearch.engines.jumps import factors_on, samples_of
from sdsearch.model.channels import Sample
from sdsearch.model.effects import Morphing, Normalisation
from sdsearch.model.model import Model

if TYPE_CHECKING:
    from sdsearch.engines.fitted import Fitted

UNCERTAIN, CHIEF_CHANGE, LEAST_CHANGE = 0.25, 0.15, 0.03
"""As shares of the shape: how far all parameters together must change it, how far one must to get
starts of its own, and below what one is ignored."""
MOST_CHIEFS = 4
PULLS = np.array([0.05, 0.3, 0.6, 1.0, 1.5, 2.0, 3.0])
"""The values that are tried on each side of a chief parameter."""
NEW_SHAPE = 0.3
"""A shape is worth a fit only if some parameter differs by this much from the present one."""
OPTIMISM, ROOM = 2.0, 0.5
"""Profiling adds to the gain. So a shape is tried if twice its gain comes this near to paying."""
LEAST_RATE = 0.5
"""Keeps a nearly empty bin from dominating the information."""


class Reshaping:
    def __init__(
        self, factor: int, shape: Floats, changes: dict[int, Floats], rates: Floats, is_poi: bool
    ) -> None:
        """`shape` is the yields at a factor of 1, and `changes` are theirs at +1 and at -1."""
        table = np.stack(list(changes.values()), axis=1)
        bins = np.flatnonzero((shape != 0) | table.any(axis=(0, 1)))
        self.factor, self._is_poi, self._bins = factor, is_poi, bins
        self._shape, self._weights = shape[self._bins], 1 / rates[self._bins].clip(LEAST_RATE)
        table = table[..., bins]
        sizes = (self._information(table).max(axis=0) / self._information(self._shape)) ** 0.5
        order = np.argsort(-sizes)[: (sizes > LEAST_CHANGE).sum()]
        self._parameters, self._changes = np.array(list(changes))[order], table[:, order]
        self._chiefs = min((sizes > CHIEF_CHANGE).sum(), MOST_CHIEFS)
        self.is_needed = np.linalg.norm(sizes[order]) > UNCERTAIN

    def _information(self, shapes: Floats) -> Floats:
        return (shapes**2 * self._weights).sum(axis=-1)

    def _shapes(self, values: Floats) -> Floats:
        sides = np.stack([values, -values], axis=1).clip(0)
        return self._shape + np.einsum("rsk,skb->rb", sides, self._changes)

    def __call__(self, fitted: "Fitted") -> tuple[Integers, Floats]:
        """The POI is tried from every free fit, and a background's factor only from zero."""
        factors = fitted.parameters[:, self.factor]
        is_held = fitted.batch.held[fitted.rows % len(fitted.batch.held), self.factor]
        if not len(rows := np.flatnonzero(~is_held & (self._is_poi | (factors == 0)))):
            return rows, fitted.parameters[rows]
        factors, values = factors[rows], fitted.parameters[rows][:, self._parameters]
        measured = fitted.batch.measured(fitted.rows[rows])[:, self._parameters]
        rates, now = fitted.yields.rates[rows][:, self._bins].clip(1e-9), self._shapes(values)
        residuals = (fitted.data[rows][:, self._bins] + factors[:, None] * now) / rates - 1
        pulls = ((values - measured) ** 2).sum(axis=1)
        gained = (factors**2 * self._information(now) - pulls) / 2
        lowest = min(fitted.batch.objective.bounds[self.factor, 0], 0)
        # Each entry is the fits to try, and their parameters and factors. The way back comes first:
        # without the signal, its parameters need no pull.
        tries = [((factors != 0) & (pulls > NEW_SHAPE**2), measured, 0 * factors)]
        for trials in self._trials(measured, residuals):
            shapes = np.array([self._shapes(trial) for trial in trials])
            information = self._information(shapes) + 1e-300
            sizes = ((shapes * residuals).sum(axis=2) / information).clip(lowest)
            costs = ((trials - measured) ** 2).sum(axis=2)
            gains = np.where(sizes != 0, OPTIMISM * sizes**2 * information - costs, -np.inf) / 2
            best = gains.argmax(axis=0), np.arange(len(rows))
            is_new = (factors == 0) | (np.abs(trials[best] - values).max(axis=1) > NEW_SHAPE)
            tries.append((is_new & (gains[best] > gained - ROOM), trials[best], sizes[best]))
        wanted, values, factors = map(np.concatenate, zip(*tries, strict=True))
        starts = fitted.parameters[rows := np.tile(rows, len(tries))[wanted]]
        starts[:, self._parameters], starts[:, self.factor] = values[wanted], factors[wanted]
        return rows, starts

    def _trials(self, measured: Floats, residuals: Floats) -> Iterator[Floats]:
        """Values by pull, row and parameter: for each side of each chief parameter, and for all
        parameters together in the direction that raises the score most steeply."""
        for k in range(self._chiefs):
            for side in (1, -1):
                trials = np.tile(measured, (len(PULLS), 1, 1))
                trials[:, :, k] = side * PULLS[:, None]
                yield trials
        if len(self._parameters) > 1 or not self._chiefs:
            up, down = np.einsum("rb,skb->srk", residuals, self._changes).clip(0)
            steepest = np.where(up > down, up, -down)
            steepest /= np.linalg.norm(steepest, axis=1, keepdims=True) + 1e-300
            yield measured + PULLS[:, None, None] * steepest


def reshapings(
    model: Model, typical: Floats, cells: Floats, factors: Flags, poi: int
) -> list[Reshaping]:
    """For those of the free factors whose samples have an uncertain shape."""
    rates = np.zeros(model.n_bins)
    scaled = defaultdict[int, list[tuple[Sample, Integers, Floats]]](list)
    for sample, bins, places, totals in samples_of(model, cells):
        rates[bins] = totals
        for p in factors_on(sample, factors):
            scaled[p].append((sample, bins, cells[places] / (typical[p] or np.inf)))
    found = []
    for p, samples in scaled.items():
        shape = np.zeros(model.n_bins)
        changes = defaultdict[int, Floats](lambda: np.zeros((2, model.n_bins)))
        for sample, bins, yields in samples:
            shape[bins] += yields
            for parameter, change in _changes(sample, yields):
                changes[parameter][:, bins] += change
        if changes and shape.any():
            found.append(Reshaping(p, shape, changes, rates, p == poi))
    return [jump for jump in found if jump.is_needed]


def _changes(sample: Sample, yields: Floats) -> Iterator[tuple[int, Floats]]:
    """What each parameter does to the yields, at +1 and at -1."""
    for effect in sample.effects:
        if isinstance(effect, Normalisation):
            changes = (np.array([effect.up, effect.down]).T[..., None] - 1) * yields
        elif isinstance(effect, Morphing):
            shifts = np.stack([effect.up, effect.down], axis=1)
            scale = np.abs(yields).sum() / (np.abs(sample.nominal).sum() or 1)
            changes = np.expm1(shifts) * yields if effect.logarithmic else scale * shifts
        else:
            continue
        yield from zip(effect.parameters.tolist(), changes, strict=True)
