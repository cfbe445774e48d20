"""A weighted histogram of one to three dimensions that can be merged into coarser bins."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from sdsearch.arrays import Floats, Integers
from sdsearch.errors import InputError

TEMPLATE_DIGITS = 7
"""Far finer than any MC error, and far coarser than the differences between machines."""
DERIVED_DIGITS = 12
"""For numbers computed from rounded templates, which must stay in step with them."""
EDGE_TOLERANCE = 1e-3
"""Of a bin's width, so that edges which passed through single precision still match."""


def rounded(values: ArrayLike, digits: int = DERIVED_DIGITS) -> list[float]:
    return [float(f"{value:.{digits}g}") + 0.0 for value in np.ravel(values).tolist()]


def whole_if_possible(value: float) -> float:
    """So that JSON shows 12, and not 12.0."""
    return int(value) if value.is_integer() else value


def ratio(numerator: ArrayLike, denominator: ArrayLike) -> Floats:
    """The quotient, or zero where the denominator is zero."""
    top, bottom = np.asarray(numerator, float), np.asarray(denominator, float)
    return np.divide(top, bottom, out=np.zeros_like(top), where=bottom != 0)


class Bins(NamedTuple):
    """The bins of a region along one axis. Each holds its lower edge, and not its upper one."""

    edges: tuple[float, ...]
    underflow: bool | None = None
    overflow: bool | None = None
    """Whether the outer bin takes all beyond it. None, where the config is silent, means no."""

    def opened(self, side: str) -> Self:
        """With an outer bin that takes the "underflow" or the "overflow"."""
        return (
            self._replace(underflow=True) if side == "underflow" else self._replace(overflow=True)
        )

    @property
    def open_edges(self) -> tuple[float, ...]:
        low = -math.inf if self.underflow else self.edges[0]
        return (low, *self.edges[1:-1], math.inf if self.overflow else self.edges[-1])

    @property
    def span(self) -> tuple[float, float]:
        edges = self.open_edges
        return edges[0], edges[-1]


@dataclass(frozen=True)
class Binned:
    """Along each axis, the sums start with the underflow and end with the overflow."""

    label: str
    edges: tuple[Floats, ...]
    sums: Floats
    squares: Floats
    is_stored: bool = False
    """The bins came with the input, and were not chosen to suit the regions."""
    has_errors: bool = True
    """False for a weighted histogram that was stored without its sums of squared weights."""

    def scaled(self, factor: float) -> Self:
        return replace(self, sums=self.sums * factor, squares=self.squares * factor * factor)

    def plus(self, other: Self) -> Self:
        if [len(edges) for edges in self.edges] != [len(edges) for edges in other.edges]:
            raise InputError(f"{other.label}: its bins differ from those of {self.label}.")
        for axis, edges in enumerate(self.edges):
            other._locate(axis, edges)
        return replace(
            self,
            sums=self.sums + other.sums,
            squares=self.squares + other.squares,
            has_errors=self.has_errors and other.has_errors,
        )

    def yields(self, axes: Sequence[Bins]) -> Floats:
        """The contents in a region's bins, flattened so that the last axis varies fastest."""
        return self._checked(self._merged(self.sums, axes))

    def errors(self, axes: Sequence[Bins]) -> Floats:
        with np.errstate(invalid="ignore"):
            return self._checked(np.sqrt(self._merged(self.squares, axes)))

    def ends_with(self, axes: Sequence[Bins], axis: int, side: str) -> bool:
        """Whether a region reaches the "underflow" or "overflow" of an axis."""
        index = self._locate(axis, axes[axis].edges)
        return bool(
            index[0] == 0 if side == "underflow" else index[-1] == len(self.edges[axis]) - 1
        )

    def beyond(self, axes: Sequence[Bins], axis: int, side: str) -> float:
        """What a region would gain if its outer bin took all beyond it."""
        wider = [bins.opened(side) if i == axis else bins for i, bins in enumerate(axes)]
        return float((self._merged(self.sums, wider) - self._merged(self.sums, axes)).sum())

    def check_same_bins(self, axis: int, bins: Bins) -> None:
        if axis < len(self.edges) and len(self.edges[axis]) != len(bins.edges):
            raise InputError(
                f"{self.label}: mismatched binning: it has {len(self.edges[axis]) - 1} bins, but "
                f"the region's first histogram has {len(bins.edges) - 1}. Give the region edges "
                "that all its histograms share."
            )

    def _merged(self, values: Floats, axes: Sequence[Bins]) -> Floats:
        if len(axes) != len(self.edges):
            raise InputError(
                f"{self.label}: it has {len(self.edges)} axes, and the region has {len(axes)}. "
                "Name another input, or give the region a list of axes."
            )
        for axis, bins in enumerate(axes):
            starts = self._locate(axis, bins.edges) + 1
            if bins.underflow:
                starts[0] = 0
            # The entry after the region's last edge sums all the rest.
            kept = np.add.reduceat(values, starts[:-1] if bins.overflow else starts, axis)
            values = kept if bins.overflow else kept.take(np.arange(len(starts) - 1), axis)
        return values.ravel()

    def _checked(self, values: Floats) -> Floats:
        if not np.isfinite(values).all():
            raise InputError(f"{self.label}: a content or error is not finite. Correct the input.")
        return values

    def _locate(self, axis: int, wanted: ArrayLike) -> Integers:
        own, edges = self.edges[axis], np.asarray(wanted)
        index = np.searchsorted(own, edges)
        if index[-1] < len(own) and (own[index] == edges).all():
            return index
        above = np.clip(index, 1, len(own) - 1)
        low, high = own[above - 1], own[above]
        index = np.where(edges - low < high - edges, above - 1, above)
        wrong = np.abs(own[index] - edges) > EDGE_TOLERANCE * (high - low)
        wrong[1:] |= np.diff(index) == 0
        if wrong.any():
            first = np.argmax(wrong)
            raise InputError(
                f"{self.label}: mismatched binning: it has no edge at {edges[first]:g}, the "
                f"nearest being {low[first]:g} and {high[first]:g}. Give the region edges that "
                "all its histograms share."
            )
        return index
