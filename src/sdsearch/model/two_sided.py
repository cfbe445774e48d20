"""Normal constraint terms that have one width below their auxiliary datum and another above."""

from dataclasses import dataclass, field

import numpy as np

from sdsearch.arrays import Floats, Integers


@dataclass(frozen=True)
class TwoSided:
    """The density of such a datum a is proportional to exp(-(theta - a)**2 / (2 sigma**2)).

    Elsewhere the datum counts as normal, with the larger of its two sigmas. The methods here
    correct for that. They take rows of data, and `means`, the expected row.
    """

    columns: Integers = field(default_factory=lambda: np.empty(0, np.intp))
    """Where each datum lies in a row of data, counted from its end and so negative."""
    below: Floats = field(default_factory=lambda: np.empty(0))
    """sigma where theta is below a."""
    above: Floats = field(default_factory=lambda: np.empty(0))

    def __len__(self) -> int:
        return len(self.columns)

    @property
    def wider(self) -> Floats:
        return np.maximum(self.below, self.above)

    def extra_nll(self, data: Floats, means: Floats) -> Floats:
        """For each of these data, what the narrower side adds to the NLL of a normal term."""
        pulls = means[..., self.columns] - data[..., self.columns]
        sigma = np.where(pulls < 0, self.below, self.above)
        return pulls**2 * (sigma**-2 - self.wider**-2) / 2

    def weights(self, data: Floats, means: Floats) -> Floats:
        """For each row, its true density over the normal one. Each term gives at most 2."""
        heights = 2 * self.wider / (self.below + self.above)
        return heights.prod() * np.exp(-self.extra_nll(data, means).sum(axis=-1))

    def skew(self, data: Floats, means: Floats) -> Floats:
        """Turn toys that were drawn as normal into true ones, in place, by their quantiles."""
        if not len(self):
            return data
        from scipy.special import ndtr, ndtri  # It is slow to import, and few models need it.

        pulls = (means[..., self.columns] - data[..., self.columns]) / self.wider
        total = self.below + self.above
        is_below = ndtr(pulls) < self.below / total
        sign, sigma = np.where(is_below, 1, -1), np.where(is_below, self.below, self.above)
        pulls = sign * sigma * ndtri(ndtr(sign * pulls) * total / (2 * sigma))
        data[..., self.columns] = means[..., self.columns] - pulls
        return data
