"""The densities that a process can be sampled from."""

import math
from collections.abc import Callable
from typing import Literal, NamedTuple, Self

import numpy as np
from pydantic import model_validator

from sdsearch.arrays import Floats
from sdsearch.errors import InputError
from sdsearch.generate.fields import ConfigTable, NumberOrFormula

GRID_POINTS = 2**15
"""Enough for the integral of any of the densities to be right to about 1e-7."""


def _crystal_ball(x: Floats, mean: float, sigma: float, alpha: float, n: float) -> Floats:
    """RooFit's convention: a negative alpha puts the tail on the high side."""
    t = (x - mean) / sigma * math.copysign(1, alpha)
    a = abs(alpha)
    tail = np.exp(-a * a / 2) * (1 + np.maximum(-t - a, 0) * a / n) ** -n
    return np.where(t > -a, np.exp(-t * t / 2), tail)


def _gaussian(x: Floats, mean: float, sigma: float) -> Floats:
    return np.exp(-(((x - mean) / sigma) ** 2) / 2)


def _erfc(x: Floats, mean: float, sigma: float) -> Floats:
    return np.array([math.erfc(t) for t in ((x - mean) / (math.sqrt(2) * sigma)).tolist()])


def _exponential(x: Floats, slope: float) -> Floats:
    return np.exp(slope * x - np.max(slope * x))


def _power_law(x: Floats, power: float) -> Floats:
    return np.exp(power * np.log(x / x[0]))


_FORMS: dict[str, tuple[Callable[..., Floats], tuple[str, ...]]] = {
    "crystal_ball": (_crystal_ball, ("mean", "sigma", "alpha", "n")),
    "gaussian": (_gaussian, ("mean", "sigma")),
    "erfc": (_erfc, ("mean", "sigma")),
    "exponential": (_exponential, ("slope",)),
    "power_law": (_power_law, ("power",)),
    "flat": (np.ones_like, ()),
}


class Lineshape(ConfigTable):
    """The `shape` of a process."""

    type: Literal["crystal_ball", "gaussian", "erfc", "exponential", "power_law", "flat"]
    mean: NumberOrFormula | None = None
    sigma: NumberOrFormula | None = None
    alpha: NumberOrFormula | None = None
    n: NumberOrFormula | None = None
    slope: NumberOrFormula | None = None
    power: NumberOrFormula | None = None

    @model_validator(mode="after")
    def _check_parameters(self) -> Self:
        wanted = _FORMS[self.type][1]
        if set(self.parameters()) != set(wanted):
            raise ValueError(f"give {self.type} exactly these parameters: {list(wanted)}")
        return self

    def parameters(self) -> dict[str, float | str]:
        return {name: value for name, value in self if name != "type" and value is not None}


class Density(NamedTuple):
    """A normalised density and its integral, on a grid fine enough to interpolate linearly."""

    x: Floats
    pdf: Floats
    cdf: Floats


def tabulate(shape: Lineshape, low: float, high: float) -> Density:
    """Normalise a shape, whose formulae have been evaluated, on a range."""
    values = {name: float(value) for name, value in shape.parameters().items()}
    if min(values.get("sigma", 1), values.get("n", 1), abs(values.get("alpha", 1))) <= 0:
        raise InputError("sigma and n must be positive, and alpha not zero. Correct the shape.")
    if shape.type == "power_law" and low <= 0:
        raise InputError("a power law needs a positive observable. Raise observable.range.")
    with np.errstate(all="ignore"):
        x = _grid(values, low, high)
        pdf = _FORMS[shape.type][0](x, **values)
        cdf = np.concatenate([[0], np.cumsum(np.diff(x) * (pdf[1:] + pdf[:-1]) / 2)])
    if not 1e-300 < cdf[-1] < math.inf:
        raise InputError(
            f"the shape cannot be normalised on [{low:g}, {high:g}]. Widen observable.range, "
            "or correct the shape or the mass."
        )
    return Density(x, pdf / cdf[-1], cdf / cdf[-1])


def _grid(values: dict[str, float], low: float, high: float) -> Floats:
    """Points that crowd round the shape's peak, however narrow it is beside the range."""
    centre, scale = low, high - low
    if "sigma" in values:
        centre, scale = values["mean"], values["sigma"]
    elif values.get("slope"):
        centre, scale = (low if values["slope"] < 0 else high), 1 / abs(values["slope"])
    elif "power" in values:
        centre, scale = 0.0, low
    start, stop = np.arcsinh((np.array([low, high]) - centre) / scale)
    x = centre + scale * np.sinh(np.linspace(start, stop, GRID_POINTS))
    x[[0, -1]] = low, high
    return np.clip(x, low, high)
