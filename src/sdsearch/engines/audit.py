"""Refits a few toys of a batch with the full search, and all of them if those few disagree.

The choice of toys depends on the batch's data alone. So a result does not depend on which process
fits a batch, or in what order the batches come.
"""

import zlib

import numpy as np

from sdsearch.engines.batch import Batch
from sdsearch.engines.minima import FULL_SEARCH, Search, search

TOYS_PER_AUDIT = 8192
"""Two toys in this many are refitted: one at random, and the one with the highest NLL."""
FEWEST = 8
"""Audits come at least this many at a time, in fewer batches, so that they fill the lanes."""


def audit(batch: Batch, plan: Search, allowance: float) -> None:
    """`allowance` is how far the NLL of an audited toy may lie above that of its refit."""
    count, fits = len(batch.rows), batch.fits
    if plan == FULL_SEARCH or not count:
        return
    share = count / TOYS_PER_AUDIT
    lot = zlib.crc32(batch.data[:: count // 16 + 1].tobytes() + batch.start[0].tobytes())
    if lot / 2**32 * FEWEST > share:
        return
    audits = min(max(round(share), FEWEST), count)
    # A false minimum usually has a high NLL, so each part of the batch also sends its highest.
    parts = np.where(fits.converged, fits.nll, 0)[: count - count % audits].reshape(audits, -1)
    highest = parts.argmax(axis=1) + parts.shape[1] * np.arange(audits)
    sample = batch.part(
        np.union1d(highest, np.random.default_rng(lot).integers(count, size=audits))
    )
    before = sample.fits.nll.copy()
    search(sample, FULL_SEARCH)
    if (sample.fits.nll < before - allowance).any():
        search(batch, FULL_SEARCH)
