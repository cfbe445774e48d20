"""Jumps: starts that lead over a known ridge of the NLL, from one minimum towards another.

In a model with many minima, the same few ridges part them in toy after toy. So a few jumps do the
work of dozens of random starts. Most ridges come from *volatile* samples, whose normalisation
systematics are so large that they can multiply a yield many times over.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from sdsearch.arrays import Flags, Floats, Integers
from sdsearch.kernels.growth import grow
from sdsearch.model.channels import Sample
from sdsearch.model.effects import Factors, Morphing, Normalisation
from sdsearch.model.interpolation import joining_polynomial, polynomial_exponential
from sdsearch.model.model import Model

if TYPE_CHECKING:
    from sdsearch.engines.fitted import Fitted

VOLATILE, EXPLOSIVE = 0.7, 3.0
"""One standard deviation can raise the logarithm of such a sample's yield by this much."""
FARTHEST = 5.0
"""No sample is grown, or made negative, if that takes more than this many standard deviations."""
GROWN, NEGATIVE, SHRUNK = 0.8, 0.3, 0.02
"""A jump makes a sample this share of the rest of its bin."""
LARGE_SHARE = 0.3
"""A sample is worth shrinking if it is above this share of its bin, and growing if it is not."""
SLIGHT, CHIEF = 0.05, 0.3
"""A slope is ignored below the first share of the whole, and a move is chief above the second."""
DEPTH = 0.6
"""A sample is made negative by this many standard deviations of its shifts."""
BENEFIT_OF_DOUBT = 3.0
"""A sample is grown if that costs less than this many times the gain that its bin's slope gives."""
FAR_FACTOR, NEARLY = 4.0, 0.75
"""A free factor is far from its typical value at nearly this many times that, or the inverse."""
PLIABLE = 0.2
"""One standard deviation can lower such a sample by this share, even in its control region."""


Jump = Callable[["Fitted"], tuple[Integers, Floats]]
"""Gives the fits that it may help, and a start for each."""


class _Slopes:
    """A sum over parameters, each with one straight line to its value at +1 and one to -1."""

    def __init__(self, ends: Floats, least: float = 0.0) -> None:
        """`ends` has a row for +1 and one for -1. Those below `least` are left out."""
        self.parameters = np.flatnonzero(np.abs(ends).max(axis=0) > least)
        self._ends = ends.take(self.parameters, axis=1)

    def __call__(self, points: Floats) -> Floats:
        values = points[:, self.parameters]
        return values.clip(0) @ self._ends[0] + (-values).clip(0) @ self._ends[1]

    def raise_to(self, points: Floats, targets: Floats) -> None:
        """Move each point, in place and as little as can be, until the sum reaches its target."""
        values = points.take(self.parameters, axis=1)
        grow(values, self._ends, targets)
        points[:, self.parameters] = values


class _Cell(NamedTuple):
    """The bin in which a volatile sample has its largest share."""

    place: int
    bin: int
    typical: float


class _Inversion(NamedTuple):
    """How a sample's shifts make it negative."""

    fall: _Slopes
    """As a share of the nominal yield."""
    depth: float
    tied: _Slopes
    """What the parameters of those shifts do to the logarithm of the normalisation."""


@dataclass(frozen=True, eq=False)
class Growth:
    """Lets a negligible sample explain an excess in its bin, or a deficit by turning negative.

    Its yield is y exp(w t), where t counts standard deviations along its steepest direction. While
    that is small, the NLL has no slope along t. Yet t = ln(rate / y) / w costs only t**2 / 2. The
    Poisson term is convex, so it can gain at most its slope, 1 - count / rate, times the change.
    """

    cell: _Cell
    logarithm: _Slopes
    inversion: _Inversion | None = None

    def __call__(self, fitted: "Fitted") -> tuple[Integers, Floats]:
        cell, sign = self.cell, -1 if self.inversion else 1
        count, rate = fitted.data[:, cell.bin], fitted.yields.rates[:, cell.bin]
        own = fitted.yields.cells[:, cell.place]
        rest = np.maximum(np.maximum(count, rate - own), 1)
        gain = sign * rest * (count / rate.clip(1e-9) - 1)
        rows = np.flatnonzero((gain > 0) & (rate > -1e-3) & (sign * own < LARGE_SHARE * rest))
        starts, wanted = fitted.parameters[rows], GROWN * rest[rows]
        if not len(rows):
            return rows, starts
        if self.inversion:
            fall, depth, tied = self.inversion
            fall.raise_to(starts, np.full(len(rows), 1 + depth))
            # Only an empty bin may lose its whole rate.
            wanted = (np.where(count > 0, NEGATIVE, 1) * np.maximum(rate - own, 0.1))[rows]
            wanted /= (fall(starts) - 1).clip(depth) * np.exp(tied(starts).clip(-50, 50))
        self.logarithm.raise_to(starts, np.log(wanted / cell.typical))
        step = starts - fitted.parameters[rows]
        affordable = np.einsum("ij,ij->i", step, step) / 2 < BENEFIT_OF_DOUBT * gain[rows]
        return rows[affordable], starts[affordable]


@dataclass(frozen=True, eq=False)
class Shrinking:
    """Takes a volatile sample that has grown back to where it is negligible."""

    cell: _Cell
    fall: _Slopes
    """Of the logarithm of the yield."""

    def __call__(self, fitted: "Fitted") -> tuple[Integers, Floats]:
        rate = fitted.yields.rates[:, self.cell.bin].clip(1)
        rows = np.flatnonzero(np.abs(fitted.yields.cells[:, self.cell.place]) > LARGE_SHARE * rate)
        starts = fitted.fresh(rows)
        if len(rows):
            self.fall.raise_to(starts, np.log(self.cell.typical / (SHRUNK * rate[rows])).clip(0))
        return rows, starts


@dataclass(frozen=True, eq=False)
class Reset:
    """Starts afresh where a free factor has let one sample take the place of another."""

    factors: Integers
    typical: Floats

    def __call__(self, fitted: "Fitted") -> tuple[Integers, Floats]:
        value, typical = np.abs(fitted.parameters[:, self.factors]), np.abs(self.typical)
        far = (value > NEARLY * FAR_FACTOR * typical) | (FAR_FACTOR * value < typical)
        rows = np.flatnonzero(far.any(axis=1))
        return rows, fitted.fresh(rows)


def retry(fitted: "Fitted") -> tuple[Integers, Floats]:
    """Starts a poor fit at home. Such a conditional fit is far from the free one, its start."""
    bins = fitted.batch.objective.model.n_bins
    # Twice the NLL is about chi-squared, with at most one degree of freedom for each bin.
    rows = np.flatnonzero(fitted.nll > bins / 2 + 2 * bins**0.5 + 2)
    return rows, fitted.batch.homes(fitted.rows[rows])


@dataclass(frozen=True, eq=False)
class Amplification:
    """Raises the free factor of a pliable sample, and holds it there until the rest has settled.

    The factor also multiplies the sample's shifts, which then cost less for the same effect. The
    fit's own pulls would then be far too strong, so they start at half their size.
    """

    factor: int
    value: float

    def __call__(self, fitted: "Fitted") -> tuple[Integers, Floats]:
        rows = np.flatnonzero(fitted.parameters[:, self.factor] < NEARLY * self.value)
        starts = (fitted.parameters[rows] + fitted.batch.objective.typical) / 2
        starts[:, self.factor] = self.value
        return fitted.settle(rows, starts, self.factor)


@dataclass(frozen=True, eq=False)
class Placement:
    """Sets some parameters to given values, in each fit that does not have those already."""

    parameters: Integers
    values: Floats

    def __call__(self, fitted: "Fitted") -> tuple[Integers, Floats]:
        distances = np.abs(fitted.parameters[:, self.parameters] - self.values)
        rows = np.flatnonzero(distances.max(axis=1) > SLIGHT)
        starts = fitted.parameters[rows]
        starts[:, self.parameters] = self.values
        return rows, starts


def placements_at(lower: Floats, higher: Floats, widths: Floats) -> list[Placement]:
    """From one minimum to another: by setting the chief parameters that differ, or all of them."""
    sizes = np.abs(lower - higher) / np.minimum(widths, 1)
    choices = np.flatnonzero(sizes >= CHIEF * sizes.max()), np.arange(len(lower))
    return [Placement(chosen, lower[chosen]) for chosen in choices]


def jumps_of(model: Model, typical: Floats, cells: Floats, factors: Flags) -> tuple[Jump, ...]:
    """Those that follow from a model, given its typical point and cells, and its free factors."""
    jumps, purest = list[Jump]([retry]), dict[int, tuple[float, float]]()
    for sample, bins, places, rates in samples_of(model, cells):
        usable = (rates > 0) & (sample.nominal > 0)
        shares = cells[places] / np.where(usable, rates, np.inf)
        if shares[b := int(shares.argmax())] <= 0:
            continue
        slopes, shifts = _slopes(sample, len(typical)), _shifts(sample, b, len(typical))
        width = _width(slopes)
        if width >= VOLATILE and shares[b] > LARGE_SHARE * np.exp(-FARTHEST * width):
            cell = _Cell(places[b], bins[b], cells[places[b]])
            jumps += _resizings(cell, slopes, shifts)
            jumps += [*_inversions(cell, slopes, shifts), *_roots(sample, width)]
        for p in factors_on(sample, factors):
            purest[p] = max(purest.get(p, (0, 0)), (shares[b], _width(-slopes - shifts)))
    for p in (p for p, (_, fall) in purest.items() if fall >= PLIABLE):
        ceiling, high = model.parameters.bounds[p, 1], FAR_FACTOR * typical[p]
        jumps.append(Amplification(p, min(high, ceiling)))
        if FAR_FACTOR * high <= ceiling:
            jumps.append(Amplification(p, FAR_FACTOR * high))
    if factors.any():
        jumps.append(Reset(np.flatnonzero(factors), typical[factors]))
    return tuple(jumps)


def samples_of(model: Model, cells: Floats) -> Iterator[tuple[Sample, Integers, Integers, Floats]]:
    """Each sample with its bins, its places among the cells, and the total rates of those bins."""
    first = 0
    for channel in model.channels:
        bins = model.bins[channel.name].start + np.arange(len(channel.observed))
        places = first + np.arange(len(channel.samples) * len(bins)).reshape(-1, len(bins))
        rates, first = cells[places].sum(axis=0), first + places.size
        for sample, own in zip(channel.samples, places, strict=True):
            yield sample, bins, own, rates


def factors_on(sample: Sample, among: Flags) -> list[int]:
    acting = [effect.parameters.ravel() for effect in sample.effects if isinstance(effect, Factors)]
    return sorted(set().union(*(each[among[each]].tolist() for each in acting)))


def _slopes(sample: Sample, size: int) -> Floats:
    """The logarithm of the normalisation, at +1 and at -1 of each parameter."""
    slopes = np.zeros((2, size))
    for effect in sample.effects:
        if isinstance(effect, Normalisation):
            slopes[:, effect.parameters] += np.log([effect.up, effect.down])
    return slopes


def _shifts(sample: Sample, b: int, size: int) -> Floats:
    """The relative shift of one bin, at +1 and at -1 of each parameter."""
    shifts = np.zeros((2, size))
    for effect in sample.effects:
        if isinstance(effect, Morphing) and not effect.logarithmic:
            shifts[:, effect.parameters] = effect.up[:, b], effect.down[:, b]
    return shifts / sample.nominal[b]


def _width(slopes: Floats) -> float:
    """How far one standard deviation, in the steepest direction, raises a sum of these slopes."""
    return float(np.linalg.norm(slopes.max(axis=0).clip(0)))


def _resizings(cell: _Cell, slopes: Floats, shifts: Floats) -> tuple[Jump, Jump]:
    logarithms, least = slopes + np.log1p(shifts.clip(-0.9)), SLIGHT * _width(slopes)
    return Growth(cell, _Slopes(logarithms, least)), Shrinking(cell, _Slopes(-logarithms, least))


def _inversions(cell: _Cell, slopes: Floats, shifts: Floats) -> Iterator[Jump]:
    """One, if the shifts can take the yield to minus its nominal value."""
    if (width := _width(-shifts)) > 2 / FARTHEST:
        tied = shifts.min(axis=0) < -2 * SLIGHT * width
        inversion = _Inversion(_Slopes(-shifts * tied), DEPTH * width, _Slopes(slopes * tied))
        yield Growth(cell, _Slopes(slopes * ~tied, SLIGHT * _width(slopes)), inversion)


def _roots(sample: Sample, width: float) -> Iterator[Jump]:
    """The polynomial between very unequal variations can cross zero. That tames an explosive
    sample whatever its other parameters are, so each such root has a minimum beside it."""
    for effect in sample.effects if width >= EXPLOSIVE else ():
        if isinstance(effect, Normalisation) and effect.interpolation is polynomial_exponential:
            polynomials = joining_polynomial(effect.up, effect.down)
            for k in np.flatnonzero(np.abs(polynomials).sum(axis=1) > 1):
                roots = np.roots([*polynomials[k, ::-1], 1])
                for root in roots.real[(roots.imag == 0) & (np.abs(roots) < 1)]:
                    yield Placement(effect.parameters[k : k + 1], np.array([root]))
