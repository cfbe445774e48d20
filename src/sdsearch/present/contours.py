"""Where a scan of two coordinates is excluded.

Each point gives the logarithm of its limit on the signal strength, which is close to linear in the
masses. That is interpolated linearly on a Delaunay triangulation, and a contour is where it is 0.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.figure import Figure
from matplotlib.tri import Triangulation
from scipy.special import ndtr, ndtri

from sdsearch.arrays import Floats
from sdsearch.errors import UsageError
from sdsearch.present.cross_sections import CrossSections, limit_curves, theory_errors
from sdsearch.present.series import UpperLimit, axes_of, coordinates, spans, values
from sdsearch.present.slices import dimension
from sdsearch.results.base import SIGMAS
from sdsearch.results.frequentist import CLsResult, CLsValues

ScanResult = UpperLimit | CLsResult
_LEAST_TAIL, _MOST_TAIL = 1e-300, 1 - 1e-6
"""Probabilities are kept within these, where their normal quantiles are finite."""


@dataclass(frozen=True)
class Surface:
    """Values at the points of a plane, which are negative where the point is excluded."""

    labels: list[str]
    mesh: Triangulation
    limits: Floats
    """Six rows: on the data, and then the five expected ones. NaN where one is unknown."""
    theory: Floats
    """The first of those with the signal's cross section one error lower, and one higher."""

    def known(self, *rows: Floats) -> Triangulation | None:
        """The triangles on whose corners all the rows have values."""
        mesh = self.mesh
        unknown = np.isnan(np.sum(rows, axis=0)[mesh.triangles].sum(axis=1))
        return None if unknown.all() else Triangulation(mesh.x, mesh.y, mesh.triangles, unknown)

    def lines(self, row: Floats) -> list[Floats]:
        """The pieces of the contour of a row, each as its points (x, y) in order."""
        if (known := self.known(row)) is None or not np.nanmin(row) < 0 < np.nanmax(row):
            return []
        (pieces,) = Figure().add_subplot().tricontour(known, row, levels=[0]).allsegs
        return [piece for piece in map(np.asarray, pieces) if len(piece) > 1]


def surface(
    results: Sequence[ScanResult],
    labels: Sequence[str] = (),
    cross_sections: CrossSections | None = None,
) -> Surface:
    labels = axes_of(results, 2, labels)
    if dimension(results, labels) < 2:
        raise UsageError("The points lie on a line, so they have no contour. Use plot_limits.")
    x, y = (np.array(values(results, label)) for label in labels)
    triangles = Triangulation(x / np.ptp(x), y / np.ptp(y)).triangles
    limits = log_limits(results)
    # A signal that is larger by some factor has a limit that is smaller by that factor.
    factors = 1 + np.outer([-1, 1], theory_errors(results, cross_sections))
    theory = limits[0] - np.log(np.where(factors > 0, factors, np.nan))
    return Surface(labels, Triangulation(x, y, triangles), limits, theory)


def log_limits(results: Sequence[ScanResult]) -> Floats:
    """The logarithms of each point's six limits, in a row for each kind."""
    if not (tests := [result for result in results if isinstance(result, CLsResult)]):
        limits = [result for result in results if not isinstance(result, CLsResult)]
        return np.log(limit_curves(limits, [1.0] * len(limits)))
    alpha = 1 - tests[0].provenance.settings.cl
    cls = np.array([[test.CLs_obs, *test.CLs_exp] for test in tests]).T
    clb, is_empty = _clb(tests), cls <= 0
    is_empty |= np.array([[test.upper_bound, *test.CLs_exp_bound] for test in tests]).T
    # An empty tail holds fewer than 3 toys at 95 % CL. About half of a test's toys are s+b ones.
    toys = np.array([test.toys / 2 or np.inf for test in tests])
    found = _from_cls(np.where(cls > 0, cls, 3 / (toys * clb.clip(min=_LEAST_TAIL))), clb, alpha)
    if not all(formulae := [test.asymptotic for test in tests]):
        return _in_order(found)
    # With no toy in a tail, or all of them, toys give only a bound, and using that would
    # put steps in the contour. The value then comes from the asymptotic formulae, matched to the
    # other points, as far as the bound allows.
    guides = [each for each in formulae if each]
    guide = _from_cls(np.array([[g.CLs_obs, *g.CLs_exp] for g in guides]).T, _clb(guides), alpha)
    is_full = cls >= _MOST_TAIL
    for row, estimate, empty, full in zip(found, guide, is_empty, is_full, strict=True):
        measured = ~(empty | full)
        estimate += np.median((row - estimate)[measured]) if measured.any() else 0
        row[empty] = np.minimum(row, estimate)[empty]
        row[full] = np.where(estimate > 0, estimate, row)[full]
    # A point is never shown as excluded by the data unless its own toys exclude it.
    found[0] = np.where(cls[0] > alpha, found[0].clip(min=0), found[0])
    return _in_order(found)


def _in_order(limits: Floats) -> Floats:
    """Each expected limit is estimated apart, but the band's edges must not cross."""
    return np.vstack([limits[:1], np.sort(limits[1:], axis=0)])


def _clb(tests: Sequence[CLsValues]) -> Floats:
    return np.array([[test.CLb, *ndtr(SIGMAS)] for test in tests]).T


def _from_cls(cls: Floats, clb: Floats, alpha: float) -> Floats:
    """The logarithm of the limit over the tested POI, were the measurement Gaussian.

    The tested signal then amounts to Φ⁻¹(CLb) − Φ⁻¹(CLs × CLb) standard deviations (Cowan et al.,
    arXiv:1007.1727, section 3.6), and the limit to the same with CLs = α. Whatever the true
    distributions are, the result is zero exactly where CLs is α.
    """
    clb = clb.clip(_LEAST_TAIL**0.5, _MOST_TAIL)

    def size(level: Floats | float) -> Floats:
        tail = (np.minimum(level, _MOST_TAIL) * clb).clip(min=_LEAST_TAIL)
        return np.asarray(ndtri(clb) - ndtri(tail))

    return np.log(size(alpha) / size(cls))


def boundary_line(
    equation: str, results: Sequence[ScanResult], mesh: Triangulation
) -> Floats | None:
    """The a, b and c of a x + b y + c = 0, from an equation such as "m2 = m1 - 125".

    None if the boundary is parallel to this plane, as it can be with three coordinates.
    """
    names = sorted((n for n in coordinates(results[0]) if spans(results[:1], [n])), key=len)[::-1]
    number, name = r"\d+\.?\d*(?:e[+-]?\d+)?", "|".join(map(re.escape, names))
    term = re.compile(rf"\s*([+-]?)\s*(?:(?:({number})\s*\*?\s*)?({name})|({number}))\s*")
    sides = re.split(r"[<>]=?|=", equation)
    weights: dict[str | None, float] = defaultdict(float)
    valid = len(sides) == 2
    for sign, side in zip((1, -1), sides, strict=False):
        terms = list(term.finditer(side))
        valid &= (
            bool(terms) and "".join(t[0] for t in terms) == side and all(t[1] for t in terms[1:])
        )
        for each in terms:
            weights[each[3]] += sign * float(each[1] + (each[2] or each[4] or "1"))
    constant = weights.pop(None, 0.0)
    if not (valid and any(weights.values())):
        raise UsageError(
            f"--boundary: {equation!r} is not a line. Write a linear equation in "
            f"{', '.join(sorted(names))}, such as '{names[0]} = {names[-1]} - 125'."
        )
    excess = constant + sum(w * np.array(values(results, str(n))) for n, w in weights.items())
    if np.allclose(excess, np.mean(excess), rtol=1e-9):
        return None
    design = np.column_stack([mesh.x, mesh.y, np.ones(len(results))])
    return np.asarray(np.linalg.lstsq(design, excess)[0])
