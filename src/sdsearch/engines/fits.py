"""What a batch of fits takes and returns."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from sdsearch.arrays import Flags, Floats, Integers

Held = int | Integers | Flags
"""The parameters that stay at their starts: a mask, a mask per row, an index, or one per row."""
NOTHING = -1
"""Stands for no parameter: none is held, or none is of interest."""

Effort = Literal["warm", "toy", "tight", "thorough"]
"""How to fit. The first two get the NLL right, and a warm fit starts close to its minimum. A tight
fit gets the parameters right too. A thorough one, meant for the observed data, also searches for
other minima with every means."""

SAME_MINIMUM = 1e-5
"""Two fits whose NLLs differ by less than this have found the same minimum."""
UNSETTLED = 2e-4
"""A converged fit stands unless one that has not converged is lower by more than this."""


@dataclass
class Fits:
    """One fit per row. The NLL is counted from that of the saturated model."""

    parameters: Floats
    nll: Floats
    converged: Flags
    retried: Flags

    def __getitem__(self, rows: Integers | slice) -> "Fits":
        return Fits(self.parameters[rows], self.nll[rows], self.converged[rows], self.retried[rows])

    @property
    def impossible(self) -> Flags:
        """No allowed point gives the data a probability. The NLL is infinite, and not converged."""
        return self.nll == np.inf

    @property
    def failed(self) -> Flags:
        return ~self.converged & ~self.impossible

    def improve(self, rows: Integers, other: "Fits") -> Integers:
        """Take each fit of `other` that beats its row here. Returns those rows."""
        known = self.nll[rows] + UNSETTLED * ~self.converged[rows]
        offered = other.nll + UNSETTLED * ~other.converged
        better = np.flatnonzero((offered < known - SAME_MINIMUM) | np.isnan(known))
        better = better[np.argsort(offered[better], kind="stable")]
        improved, first = np.unique(rows[better], return_index=True)
        self.parameters[improved] = other.parameters[better[first]]
        self.nll[improved] = other.nll[better[first]]
        self.converged[improved] = other.converged[better[first]]
        return improved


def held_mask(held: Held, rows: int, parameters: int) -> Flags:
    """`held` as a mask with one row for all fits, or with a row for each."""
    given = np.asarray(held)
    mask = np.atleast_2d(
        given if given.dtype == bool else given[..., None] == np.arange(parameters)
    )
    if mask.shape not in ((1, parameters), (rows, parameters)):
        raise ValueError(
            f"held has shape {given.shape}, for {rows} fits of {parameters} parameters"
        )
    return mask


def as_rows(array: Floats, width: int, name: str) -> Floats:
    """The one array type that the kernels are compiled for. They do not check indices."""
    rows = np.require(np.atleast_2d(array), np.float64, ["C", "W", "A"])
    if rows.shape[1:] != (width,):
        raise ValueError(f"{name} has shape {np.shape(array)}, and each row needs {width} values")
    return rows
