"""Seeded random models of two or three parameters, and their Bayesian limits by quadrature.

The quadrature shares no code with sdsearch: each family writes out its own likelihood.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial import Polynomial
from numpy.typing import NDArray
from scipy.integrate import cumulative_trapezoid
from scipy.interpolate import CubicSpline
from scipy.special import xlogy

Floats = NDArray[np.float64]
Spec = dict[str, Any]


class Case(NamedTuple):
    spec: Spec
    marginal: Callable[[float, Floats], float]
    """The likelihood integrated over the nuisance parameters, given mu and a row of data."""
    data: Floats
    """The counts, and then the auxiliary data."""
    reach: float
    """A value of mu far beyond the limit."""

    def limit(self, data: Floats | None = None, cl: float = 0.95) -> float:
        mus = self.reach * np.linspace(0, 1, 121) ** 2
        values = [self.marginal(mu, self.data if data is None else data) for mu in mus]
        fine = np.linspace(0, 1, 20001)
        spline = CubicSpline(np.sqrt(mus / self.reach), np.log(np.maximum(values, 1e-300)))
        density = np.exp(spline(np.sqrt(fine)))
        below = cumulative_trapezoid(density, fine, initial=0)
        return float(self.reach * np.interp(cl, below / below[-1], fine))


def _poisson(count: float, mean: Floats) -> Floats:
    """Relative to its maximum."""
    return np.exp(xlogy(count, mean) - mean - xlogy(count, count) + count)


def _normsys(alpha: Floats, hi: float, lo: float) -> Floats:
    """Exponential outside |alpha| < 1, joined smoothly by a polynomial of degree six."""
    powers = [Polynomial.basis(k) for k in range(1, 7)]
    matrix = [[p.deriv(m)(x) for p in powers] for x in (1, -1) for m in range(3)]
    ends = [v * (x * np.log(v)) ** m - (m == 0) for x, v in ((1, hi), (-1, lo)) for m in range(3)]
    inside = Polynomial([1, *np.linalg.solve(matrix, ends)])(alpha)
    return np.where(np.abs(alpha) < 1, inside, np.where(alpha > 0, hi, lo) ** np.abs(alpha))


def _midpoints(low: float, high: float, count: int) -> Floats:
    return low + (high - low) * (np.arange(count) + 0.5) / count


def _gauss_legendre(low: float, high: float, count: int) -> tuple[Floats, Floats]:
    places, weights = np.polynomial.legendre.leggauss(count)
    return low + (high - low) * (places + 1) / 2, weights


def _sample(name: str, size: float, *factors: str, **normsys: tuple[float, float]) -> Spec:
    modifiers: list[Spec] = [{"name": f, "type": "normfactor", "data": None} for f in factors]
    for source, (hi, lo) in normsys.items():
        modifiers.append({"name": source, "type": "normsys", "data": {"hi": hi, "lo": lo}})
    return {"name": name, "data": [size], "modifiers": modifiers}


def _spec(channels: list[list[Spec]], counts: Floats, **bounds: tuple[float, float]) -> Spec:
    settings = [{"name": n, "bounds": [list(b)], "inits": [sum(b) / 2]} for n, b in bounds.items()]
    return {
        "channels": [{"name": f"c{i}", "samples": own} for i, own in enumerate(channels)],
        "observations": [{"name": f"c{i}", "data": [float(n)]} for i, n in enumerate(counts)],
        "measurements": [{"name": "m", "config": {"poi": "mu", "parameters": settings}}],
        "version": "1.0.0",
    }


def skewed(rng: np.random.Generator) -> Case:
    """Few events, with large and lopsided systematics on the signal and on the background."""
    b, on_signal = rng.uniform(0.3, 8), (rng.uniform(1.1, 1.5), rng.uniform(0.65, 0.9))
    on_background = rng.uniform(1.2, 2.5), rng.uniform(0.3, 0.9)
    counts = rng.poisson([b + rng.uniform(0, 4)])
    samples = [_sample("b", b, a=on_background), _sample("s", 1, "mu", b=on_signal)]
    alpha = _midpoints(-7, 7, 100)
    signal, background = _normsys(alpha, *on_signal)[:, None], b * _normsys(alpha, *on_background)

    def marginal(mu: float, data: Floats) -> float:
        first, second = (np.exp(-((alpha - aux) ** 2) / 2) for aux in data[1:])
        return float(second @ _poisson(data[0], mu * signal + background) @ first)

    return Case(_spec([samples], counts), marginal, np.append(counts, [0, 0]), 250)


def bounded(rng: np.random.Generator) -> Case:
    """A free factor and a systematic, both with stated bounds that cut into the posterior."""
    b, side, variation = rng.uniform(2, 30), rng.uniform(1, 20), (1.3, 0.8)
    factor = rng.uniform(0.5, 1.0) + np.array([0, rng.uniform(0.2, 1.5)])
    pull = rng.uniform(-1.5, 0.5) + np.array([0, rng.uniform(0.5, 3)])
    counts = rng.poisson([b + rng.uniform(0, 5), side])
    channels = [
        [_sample("s", 1, "mu"), _sample("b", b, "k", a=variation)],
        [_sample("b", side, "k")],
    ]
    k, alpha = _midpoints(*factor, 150), _midpoints(*pull, 150)
    background = b * k[:, None] * _normsys(alpha, *variation)

    def marginal(mu: float, data: Floats) -> float:
        constraint = np.exp(-((alpha - data[2]) ** 2) / 2)
        return float(_poisson(data[1], side * k) @ _poisson(data[0], mu + background) @ constraint)

    spec = _spec(channels, counts, k=tuple(factor.tolist()), a=tuple(pull.tolist()))
    return Case(spec, marginal, np.append(counts, 0), 100)


def product(rng: np.random.Generator) -> Case:
    """A background that is the product of two free factors, each measured by a few events."""
    counts = np.array([rng.poisson(6), *rng.integers(2, 12, 2)])
    size = 5 / counts[1] / counts[2]
    channels = [
        [_sample("s", 1, "mu"), _sample("b", float(size), "k", "t")],
        [_sample("b", 1, "k")],
        [_sample("b", 1, "t")],
    ]
    k, weights = _gauss_legendre(0, 45, 120)

    def marginal(mu: float, data: Floats) -> float:
        search = _poisson(data[0], mu + size * k[:, None] * k)
        return float(weights * _poisson(data[1], k) @ search @ (weights * _poisson(data[2], k)))

    return Case(_spec(channels, counts), marginal, counts.astype(float), 60)


def modes(rng: np.random.Generator, sources: int = 2) -> Case:
    """Same-sided systematics, each measured in a control region, so that each has two solutions."""
    b, names = rng.uniform(20, 60), [f"a{i}" for i in range(sources)]
    in_search = {name: (1 + (size := rng.uniform(0.03, 0.15)), 1 - size) for name in names}
    channels = [[_sample("s", 1, "mu"), _sample("b", b, **in_search)]]
    counts, alpha = [rng.poisson(b)], _midpoints(-6, 6, 6000)
    controls = []
    for name in names:
        size, same_sided = 10 ** rng.uniform(3.5, 5), tuple(rng.uniform(1.02, 1.06, 2).tolist())
        channels.append([_sample("b", size, **{name: same_sided})])
        counts.append(round(size * rng.uniform(1.02, 1.05)))
        controls.append(size * _normsys(alpha, *same_sided))
    shifts = [np.log(_normsys(alpha, *in_search[name])) for name in names]
    known: dict[bytes, tuple[Floats, Floats]] = {}

    def marginal(mu: float, data: Floats) -> float:
        # The logarithm of the background is a sum of independent terms: a convolution.
        if data.tobytes() not in known:
            edges, weights = np.linspace(-1.001, 1.001, 1002), np.ones(1)
            for i, (control, shift) in enumerate(zip(controls, shifts, strict=True)):
                own = _poisson(data[1 + i], control) * np.exp(
                    -((alpha - data[1 + sources + i]) ** 2) / 2
                )
                weights = np.convolve(weights, np.histogram(shift, edges, weights=own)[0])
            known[data.tobytes()] = (
                b * np.exp(np.linspace(-sources, sources, len(weights))),
                weights,
            )
        background, weights = known[data.tobytes()]
        return float(_poisson(data[0], mu + background) @ weights)

    return Case(
        _spec(channels, np.array(counts)), marginal, np.append(counts, [0.0] * sources), 150
    )


def ring(rng: np.random.Generator) -> Case:
    """Two same-sided systematics in one control region, whose solutions form a closed curve."""
    size, first, second = 2e4, *(tuple(rng.uniform(1.02, 1.06, 2).tolist()) for _ in "ab")
    channels = [
        [_sample("s", 1, "mu"), _sample("b", 50, a=(1.15, 0.85), b=(1.1, 0.9))],
        [_sample("b", size, a=first, b=second)],
    ]
    counts, alpha = np.array([rng.poisson(52), 1.05 * size]), _midpoints(-5, 5, 600)
    control = size * _normsys(alpha, *first)[:, None] * _normsys(alpha, *second)
    weights = _poisson(counts[1], control) * np.exp(-(alpha[:, None] ** 2 + alpha**2) / 2)
    background = 50 * _normsys(alpha, 1.15, 0.85)[:, None] * _normsys(alpha, 1.1, 0.9)
    weights, edges = np.histogram(background, 3000, weights=weights)

    def marginal(mu: float, data: Floats) -> float:
        """Only the first count may differ from the observed one."""
        return float(_poisson(data[0], mu + (edges[1:] + edges[:-1]) / 2) @ weights)

    return Case(_spec(channels, counts), marginal, np.append(counts, [0, 0]), 150)


def funnel(rng: np.random.Generator) -> Case:
    """An ABCD model with few events, whose signal also enters the control regions.

    Where the signal fills A and B, the factor n can go to zero while c grows to its bound.
    """
    leaks, counts = [1, *rng.uniform(0.1, 0.25, 2), 0], rng.poisson([2, 4, 10, 25]).astype(float)
    factors = [("n",), ("n", "b"), ("n", "c"), ("n", "b", "c")]
    channels = [
        [_sample("s", float(leak), "mu"), _sample("b", 1, *own)]
        for leak, own in zip(leaks, factors, strict=True)
    ]
    n, t = 40 * np.exp(_midpoints(-15, 0, 75))[:, None], 500 * np.exp(_midpoints(-15, 0, 150))
    products = t[0] ** 2 * np.exp(np.arange(299) / 10)

    def marginal(mu: float, data: Floats) -> float:
        # On a logarithmic grid, the distribution of the product of b and c is a convolution.
        b, c = (np.fft.rfft(t * _poisson(data[i], leaks[i] * mu + n * t), 300) for i in (1, 2))
        weights = np.fft.irfft(b * c)[:, :299] * _poisson(data[3], n * products)
        return float(np.abs(weights * n * _poisson(data[0], mu + n)).sum())

    return Case(_spec(channels, counts, n=(0, 40), b=(0, 500), c=(0, 500)), marginal, counts, 40)


FAMILIES = (skewed, bounded, product, modes)
