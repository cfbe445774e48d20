"""A weighted histogram that can be merged into coarser bins."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sdsearch.arrays import Floats
from sdsearch.errors import InputError


@dataclass(frozen=True)
class Binned:
    """Bins include their lower edge. The sums have one more entry, for the overflow."""

    label: str
    edges: Floats
    sums: Floats
    squares: Floats
    fixed_bins: bool = False
    """The bins came with the input, and were not chosen to suit the regions."""

    def rebin(self, edges: Sequence[float], overflow: bool = False) -> tuple[Floats, Floats]:
        """The yields and their MC errors between some of our edges."""
        index = self._locate(np.asarray(edges))
        kept = slice(None, None if overflow else index[-1])
        sums = np.add.reduceat(self.sums[kept], index[:-1])
        squares = np.add.reduceat(self.squares[kept], index[:-1])
        if not (np.isfinite(sums).all() and np.isfinite(squares).all() and (squares >= 0).all()):
            raise InputError(f"{self.label}: a content or error is not finite. Correct the input.")
        return sums, np.sqrt(squares)

    def check_same_binning(self, edges: Sequence[float]) -> None:
        if len(self.edges) != len(edges):
            raise InputError(
                f"{self.label}: mismatched binning: it has {len(self.edges) - 1} bins, but the "
                f"region's first histogram has {len(edges) - 1}. Give the region edges that all "
                "its histograms share."
            )
        self._locate(np.asarray(edges))

    def _locate(self, edges: Floats) -> np.ndarray:
        above = np.clip(np.searchsorted(self.edges, edges), 1, len(self.edges) - 1)
        low, high = self.edges[above - 1], self.edges[above]
        index = np.where(edges - low < high - edges, above - 1, above)
        # Edges that passed through single precision still match.
        wrong = np.abs(self.edges[index] - edges) > 1e-3 * (high - low)
        wrong[1:] |= np.diff(index) == 0
        if wrong.any():
            first = np.argmax(wrong)
            raise InputError(
                f"{self.label}: mismatched binning: it has no edge at {edges[first]:g}, the "
                f"nearest being {low[first]:g} and {high[first]:g}. Give the region edges that "
                "all its histograms share."
            )
        return index
