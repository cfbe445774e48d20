"""Starts that are learnt from pilot toys, for costly models with many minima.

The same few other minima turn up in toy after toy: one background is pulled far, say, and takes the
place of another. So a jump that led one pilot toy to a lower minimum often does so for others, and
a few such jumps do the work of dozens of random starts.
"""

from dataclasses import dataclass

import numpy as np

from sdsearch.arrays import Floats, Integers
from sdsearch.engines.batch import Batch
from sdsearch.engines.fits import Fits

GOOD_FIND, MOST_FINDS = 0.02, 6
"""Jumps are learnt from minima that are lower by this much, and from so many at a time."""
CHIEF = 0.3
"""The chief parameters of a jump move by at least this share of the largest move, in widths."""
WORTHWHILE, PASSES = 0.003, 12
"""A jump must lower the pilot toys' mean NLL by this much, and a slow one by more."""
MOST_JUMPS = 6


@dataclass(frozen=True, eq=False)
class Jump:
    """Turns a fit x into the start `kept` * x + `added`."""

    kept: Floats
    added: Floats

    def __call__(self, batch: Batch, rows: Integers) -> Floats:
        return self.kept * batch.fits.parameters[rows] + self.added


def learn_jumps(batch: Batch, higher: Fits, lower: Fits) -> tuple[Jump, ...]:
    """The jumps that most help the batch, given the first and the lowest fits of other toys."""
    candidates = [jump for _, jump in _candidates(batch, higher, lower)]
    if not candidates or not len(batch.rows):
        return ()
    lowest = batch.fits[batch.rows]
    trials = [_try(batch, jump, lowest) for jump in candidates]
    # Those jumps have shown more minima to learn from.
    for source, jump in _candidates(batch, batch.fits, lowest):
        candidates.append(jump)
        trials.append(_try(batch, jump, lowest))
        trials[-1][0, source] = 0
    gains, passes = np.array(trials).transpose(1, 0, 2)
    prices = WORTHWHILE * np.maximum(passes.mean(axis=1) / PASSES, 1) ** 0.5
    picked: list[Jump] = []
    while len(picked) < MOST_JUMPS and (merits := gains.mean(axis=1) / prices).max() >= 1:
        picked.append(candidates[merits.argmax()])
        gains = (gains - gains[merits.argmax()]).clip(0)
    return tuple(picked)


def _candidates(batch: Batch, higher: Fits, lower: Fits) -> list[tuple[int, Jump]]:
    """Go to the lower minimum; set only the chief parameters as they are there; or move alike."""
    found, gains = [], higher.nll - lower.nll
    for row in np.argsort(-gains)[: min(MOST_FINDS, (gains > GOOD_FIND).sum())].tolist():
        end, move = lower.parameters[row].copy(), lower.parameters[row] - higher.parameters[row]
        sizes = np.abs(move) / np.minimum(batch.objective.model.widths, 1)
        chief, ones = sizes >= CHIEF * sizes.max(), np.ones(len(end))
        jumps = Jump(0 * ones, end), Jump(ones - chief, end * chief), Jump(ones, move)
        found += [(row, jump) for jump in jumps]
    return found


def _try(batch: Batch, jump: Jump, lowest: Fits) -> Floats:
    """Each toy's gain, and the passes used. A gain counts up to 1, so that no one toy decides."""
    fits = batch.attempt(batch.rows, jump(batch, batch.rows))
    lowest.improve(batch.rows, fits)
    return np.array([np.nan_to_num(batch.fits.nll - fits.nll).clip(0, 1), batch.last_passes])
