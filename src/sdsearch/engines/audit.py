"""Refits a few toys of a batch with the full search, and slows the batch down if they disagree.

The choice of toys depends on the batch's data alone. So a result does not depend on which process
fits a batch, or in what order the batches come.
"""

import zlib

import numpy as np

from sdsearch.arrays import Flags, Floats
from sdsearch.engines import minima
from sdsearch.engines.batch import Batch
from sdsearch.engines.minima import FULL_SEARCH, Search
from sdsearch.engines.scouts import parties_for

TOYS_PER_AUDIT, COSTLY_TOYS_PER_AUDIT = 8192, 4096
"""Two toys in this many are refitted: one at random, and the one with the highest NLL."""
FEWEST = 8
"""A cheap model's audits come at least this many at a time, in fewer batches, to fill the lanes."""
MISS = 2e-4
"""A fit whose NLL is this far above the lowest one found has missed the minimum."""
NOTABLE = 0.1
"""A costly model's audit widens if it finds a miss of this size."""
WIDER, FEWEST_WIDER = 64, 16
"""It then takes two toys in so many, and at least twice so many in all."""
ALLOWED_SHIFT, CHANCE = 0.01, 1.5
"""The relative shift of a p-value that misses may cause, and the total that chance may add."""


def moves_the_answer(misses: Floats) -> bool:
    """Whether these misses in the NLL show that p-values would be off by over `ALLOWED_SHIFT`.

    The tail of q falls about as exp(-q / 2), and a miss d changes q by 2 d. So p changes by the
    mean of 1 - exp(-d) over the toys in its tail, which are mostly those with a high NLL.
    """
    return bool(-np.expm1(-misses).sum() > ALLOWED_SHIFT * len(misses) + CHANCE)


def audit(batch: Batch, plan: Search) -> None:
    """A cheap model may miss no minimum. A costly one climbs until its answers stand still."""
    count, is_cheap = len(batch.rows), batch.objective.is_cheap
    if plan == FULL_SEARCH or not count:
        return
    share = count / (TOYS_PER_AUDIT if is_cheap else COSTLY_TOYS_PER_AUDIT)
    fewest = FEWEST if is_cheap else 1
    lot = zlib.crc32(batch.data[:: count // 16 + 1].tobytes() + batch.start[0].tobytes())
    if lot / 2**32 * fewest > share:
        return
    rng, waiting = np.random.default_rng(lot), batch.fits.converged.copy()
    worst = _misses(batch, waiting, max(round(share), fewest), rng).max(initial=0)
    if is_cheap and worst > MISS:
        minima.search(batch, FULL_SEARCH)
    elif worst > NOTABLE:
        scouts = [scout for party in parties_for(batch)[:2] for scout in party]
        for rung in (plan.adding(scouts, scouts), FULL_SEARCH):
            if not moves_the_answer(
                _misses(batch, waiting, max(count // WIDER, FEWEST_WIDER), rng)
            ):
                return
            minima.search(batch, rung)


def _misses(batch: Batch, waiting: Flags, pairs: int, rng: np.random.Generator) -> Floats:
    """Search some of the `waiting` toys fully, strike them off, and return what each gained."""
    rows = np.flatnonzero(waiting)
    if not (pairs := min(pairs, len(rows))):
        return np.empty(0)
    # A false minimum usually has a high NLL, so each part of the batch also sends its highest.
    parts = rows[: len(rows) - len(rows) % pairs].reshape(pairs, -1)
    highest = parts[np.arange(pairs), batch.fits.nll[parts].argmax(axis=1)]
    rows = np.union1d(highest, rng.choice(rows, pairs))
    waiting[rows], before = False, batch.fits.nll[rows]
    minima.search(batch, FULL_SEARCH, rows)
    return before - batch.fits.nll[rows]
