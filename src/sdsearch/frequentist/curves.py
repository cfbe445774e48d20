"""The six curves of CLs against the POI, and where toys found them to cross the level."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import erfcx, ndtri_exp

from sdsearch.arrays import Floats
from sdsearch.frequentist.toys import ToyCounts
from sdsearch.quantiles import BAND_LOOSENESS
from sdsearch.results.frequentist import ScanPoint

CURVES = ("observed", "-2 sigma", "-1 sigma", "median", "+1 sigma", "+2 sigma")
MEDIAN = 3
LOOSENESS = np.array([1, *BAND_LOOSENESS])
"""How many times `precision` each curve's error may be."""
REACH = 30
"""A curve that has not crossed at this many times its asymptotic limit counts as open."""
OPEN = (
    "There is no {} limit: its CLs stays above the level, as it does if an uncertainty lets the "
    "signal shrink to nothing. A normsys never does that, but a large histosys or staterror can."
)


def linearised(log_cls: ArrayLike) -> Floats:
    """z = Phi^-1(1 - CLs / 2), which is close to linear in the POI."""
    return -ndtri_exp(np.minimum(log_cls, 0) - np.log(2))


def z_per_log(z: ArrayLike) -> Floats:
    """-dz / d(ln CLs), which is Mills' ratio."""
    return np.sqrt(np.pi / 2) * erfcx(np.divide(z, np.sqrt(2)))


@dataclass(frozen=True)
class Limit:
    mu: float
    error: float
    on_step: bool = False
    """Its quantile lies between two runs of ties, and the error spans both."""


@dataclass(frozen=True)
class SixLimits:
    limits: list[Limit | str]
    """For each curve, its limit or the reason why there is none."""
    scan: list[ScanPoint]
    counts: ToyCounts
