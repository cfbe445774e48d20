"""Starts that are learnt from pilot toys, for costly models with many minima.

The same few other minima turn up in toy after toy: one background is pulled far, say, and takes the
place of another. So a jump that led one pilot toy to a lower minimum often does so for others, and
a few such jumps do the work of dozens of random starts.
"""

from dataclasses import dataclass

import numpy as np

from sdsearch.arrays import Floats, Integers
from sdsearch.engines.batch import Batch

CHIEF = 0.3
"""The chief parameters of a jump move by at least this share of the largest move, in widths."""
WORTHWHILE, MOST_JUMPS = 0.004, 6
"""A jump is kept if it lowers the pilot toys' NLL by this much on average. So many are kept."""


@dataclass(frozen=True, eq=False)
class Jump:
    """Turns a fit x into the start `kept` * x + `added`."""

    kept: Floats
    added: Floats

    def __call__(self, batch: Batch, rows: Integers) -> Floats:
        return self.kept * batch.fits.parameters[rows] + self.added


def jumps_between(higher: Floats, lower: Floats, widths: Floats) -> list[Jump]:
    """Go to the lower minimum; set only the chief parameters as they are there; or move alike."""
    moves = np.abs(lower - higher) / np.minimum(widths, 1)
    chief = moves >= CHIEF * moves.max()
    everything = np.ones(len(lower))
    return [
        Jump(0 * everything, lower),
        Jump(everything - chief, lower * chief),
        Jump(everything, lower - higher),
    ]


def best_jumps(batches: list[Batch], candidates: list[Jump]) -> tuple[Jump, ...]:
    """Pick greedily: each time the candidate that gains most on top of those already picked."""
    gains = np.hstack([_gains(batch, candidates) for batch in batches])
    picked: list[Jump] = []
    while len(picked) < MOST_JUMPS and gains.mean(axis=1).max() >= WORTHWHILE:
        best = int(gains.mean(axis=1).argmax())
        picked.append(candidates[best])
        gains = (gains - gains[best]).clip(0)
    return tuple(picked)


def _gains(batch: Batch, candidates: list[Jump]) -> Floats:
    """By candidate and toy. A gain counts up to 1, so that no single toy decides."""
    starts = np.concatenate([jump(batch, batch.rows) for jump in candidates])
    fits = batch.attempt(np.tile(batch.rows, len(candidates)), starts)
    return np.nan_to_num(batch.fits.nll - fits.nll.reshape(len(candidates), -1)).clip(0, 1)
