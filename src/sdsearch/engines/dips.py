"""The jump that the probe suggests. See `kernels.probe`."""

import numpy as np

from sdsearch.arrays import Floats, Integers
from sdsearch.engines.fitted import Fitted

DIP = 0.05
"""The probe looks at a few places only, so a margin below this may be negative in between."""
MOST_DIPS = 3
"""So many of a fit's suspect parameters get a start."""
BENT = 0.4
"""Parameters with a margin below this may reach a lower minimum together, though none does alone.

The probe holds the factors fixed, and a factor that grows also strengthens each bend."""


def dips(fitted: Fitted) -> tuple[Integers, Floats]:
    """Moves one parameter at a time to where the probe finds that the NLL may be lower."""
    margins, places = fitted.probed
    if not len(suspects := np.flatnonzero((margins < DIP).any(axis=1))):
        return suspects, fitted.parameters[:0]
    worst = np.argsort(margins[suspects], axis=1)[:, :MOST_DIPS]
    which, rank = np.nonzero(margins[suspects[:, None], worst] < DIP)
    column, which = worst[which, rank], suspects[which]
    starts, shifted = fitted.parameters[which], fitted.batch.objective.layout.interpolated
    starts[np.arange(len(which)), shifted[column]] = places[which, column]
    return which, starts


def all_dips(fitted: Fitted) -> tuple[Integers, Floats]:
    """Moves every bent parameter at once, to where its margin is least."""
    margins, places = fitted.probed
    which = np.flatnonzero((margins < BENT).any(axis=1))
    starts, shifted = fitted.parameters[which], fitted.batch.objective.layout.interpolated
    starts[:, shifted] = np.where(margins[which] < BENT, places[which], starts[:, shifted])
    return which, starts
