"""How Combine morphs the histogram of one process (arXiv:2404.06614, section 4.2.1)."""

from typing import NamedTuple

import numpy as np

from sdsearch.arrays import Floats
from sdsearch.model.effects import Effect, Floor, Morphing, Renormalisation

FLOOR = 1e-9
"""The least content of a bin: a share of its process, or with autoMCStats a number of events."""
NEGLIGIBLE = 1e-3
"""A variation that changes the integral by less than this, both ways, only changes the shape."""


class UpAndDown(NamedTuple):
    parameter: int
    scale: float
    """The line's entry: the histograms stand for this parameter at plus and minus 1 / scale."""
    up: Floats
    down: Floats

    def kappas(self, nominal: Floats) -> tuple[float, float] | None:
        """The normalisation that is split off, at -1 and +1, as Combine rounds it."""
        ratios = np.array([self.down.sum(), self.up.sum()]) / nominal.sum()
        if np.abs(ratios - 1).max() < NEGLIGIBLE:
            return None
        down, up = np.round(ratios**self.scale, 6).tolist()
        return down, up


class Shape(NamedTuple):
    nominal: Floats
    effects: list[Effect]


def single(contents: Floats) -> Floats:
    """Rounded to single precision, in which Combine keeps the contents of histograms."""
    return contents.astype(np.float32).astype(float)


def shape_in_shares(
    contents: Floats, variations: list[UpAndDown], logarithmic: bool, rate: float, short: bool
) -> Shape:
    """The shape of a process without autoMCStats, which always sums to `rate`.

    In a `short` channel, one with fewer bins than the card's longest, Combine floors the nominal
    histogram before it adds the shifts.
    """

    def scaled(histogram: Floats) -> Floats:
        return rate * single(histogram) / single(histogram).sum()

    nominal, floor = scaled(contents), Floor(FLOOR * rate)
    floored = nominal.clip(floor.lowest)
    if not variations:
        return Shape(floored * rate / floored.sum(), [])
    varied = [each._replace(up=scaled(each.up), down=scaled(each.down)) for each in variations]
    morphing = _morphing(nominal, varied, logarithmic)
    if logarithmic:
        return Shape(nominal.clip(0), [morphing, Renormalisation(rate)])
    return Shape(floored if short else nominal, [morphing, floor, Renormalisation(rate)])


def shape_in_events(
    contents: Floats, variations: list[UpAndDown], logarithmic: bool, unit: float, rescale: bool
) -> Shape:
    """The shape of a process with autoMCStats: its histogram is its yield, times `unit`.

    `rescale` says whether the varied histograms are first scaled to the nominal integral.
    """

    def scaled(histogram: Floats) -> Floats:
        histogram = single(histogram)
        factor = single(contents).sum() / histogram.sum() if rescale else 1
        return unit * single(factor * histogram)

    nominal, floor = unit * single(contents), Floor(FLOOR * unit)
    if not variations:
        return Shape(nominal.clip(floor.lowest), [])
    varied = [each._replace(up=scaled(each.up), down=scaled(each.down)) for each in variations]
    morphing = _morphing(nominal, varied, logarithmic)
    if logarithmic:
        return Shape(nominal.clip(0), [morphing, Renormalisation(nominal.sum()), floor])
    return Shape(nominal, [morphing, floor])


def _morphing(nominal: Floats, variations: list[UpAndDown], logarithmic: bool) -> Morphing:
    """The interpolation ends where scale * theta reaches the process's smallest scale, or 1."""
    parameters, scales, *varied = map(np.array, zip(*variations, strict=True))
    shifts = np.array(varied) - nominal
    if logarithmic:
        defined = (np.array(varied) > 0) & (nominal > 0)
        shifts = np.log(np.divide(varied, nominal, out=np.ones_like(shifts), where=defined))
    up, down = shifts * scales[:, None]
    return Morphing(parameters, up, down, joins=min(1, *scales) / scales, logarithmic=logarithmic)
