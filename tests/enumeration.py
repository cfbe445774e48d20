"""Exact tail probabilities of small models, as sums over all their data.

The fits here are in closed form or by SciPy, and share no code with sdsearch.
"""

import itertools

import numpy as np
from builders import counting, histosys, modifier, sample, workspace
from scipy.stats import norm, poisson

LEVELS = norm.cdf([-2, -1, 0, 1, 2])


def _bisect(slope, low, high):
    """Where a falling function is zero, or the end that is nearest to that, for many at once."""
    for _ in range(55):
        middle = (low + high) / 2
        low, high = np.where(up := slope(middle) > 0, middle, low), np.where(up, high, middle)
    return low


class Enumerated:
    """Subclasses give `spec`, `observed`, `most` counts per bin, `rates` and `best`."""

    def __init__(self):
        values = [range(most) if isinstance(most, int) else most for most in self.most]
        self.counts = np.array(list(itertools.product(*values)), float)
        self.mu_hat = self.best(self.counts)
        self.least = self.nll(self.counts, self.mu_hat)
        self.row = int(np.flatnonzero((self.counts == self.observed).all(axis=1))[0])

    def nll(self, counts, mu):
        rates = self.rates(counts, mu)
        return (rates - counts * np.log(rates + 1e-300)).sum(axis=1)

    def ratio(self, mu):
        return 2 * (self.nll(self.counts, np.full(len(self.counts), mu)) - self.least).clip(0)

    def chances(self, mu, row=None):
        """Of each outcome, at the conditional fit to the data or to another outcome."""
        rates = self.rates(self.counts[[self.row if row is None else row]], np.array([mu]))
        return poisson.pmf(self.counts, rates).prod(axis=1)

    def tails(self, q, mu):
        """For each outcome, the probability at `mu` of a statistic at least as large."""
        order = np.argsort(-q)
        return self.chances(mu)[order].cumsum()[np.searchsorted(-q[order], 1e-7 - q) - 1]

    def cls(self, mu):
        """Observed, and the five expected."""
        q = np.where(self.mu_hat < mu, self.ratio(mu), 0)
        each = self.tails(q, mu) / self.tails(q, 0).clip(1e-300)
        order = np.argsort(each)
        band = each[order][np.searchsorted(self.chances(0)[order].cumsum(), LEVELS)]
        return np.array([each[self.row], *band])

    def p0(self):
        return self.tails(self.ratio(0), 0)[self.row]

    def p_value(self, mu):
        return self.tails(self.ratio(mu), mu)[self.row]

    def coverage(self, mu, level=0.05):
        """Each outcome is judged by CLs at its own conditional fits."""
        q, chances = np.where(self.mu_hat < mu, self.ratio(mu), 0), self.chances(mu)
        missed = 0
        for row in np.flatnonzero((chances > 1e-6) & (q > 1)):
            sb, b = (self.chances(at, row)[q > q[row] - 1e-7].sum() for at in (mu, 0))
            missed += chances[row] * (sb <= level * b)
        return 1 - missed

    def limits(self, low, high, level=0.05, steps=300):
        grid = np.geomspace(low, high, steps)
        allowed = np.array([self.cls(mu) for mu in grid]) > level
        return [
            last_crossing(lambda mu, c=curve: self.cls(mu)[c] > level, grid, allowed[:, curve])
            for curve in range(6)
        ]


def last_crossing(is_allowed, grid, allowed=None):
    last = np.flatnonzero([is_allowed(mu) for mu in grid] if allowed is None else allowed)[-1]
    low, high = grid[last : last + 2]
    for _ in range(12):
        middle = (low + high) / 2
        low, high = (middle, high) if is_allowed(middle) else (low, middle)
    return low


class KnownBackground(Enumerated):
    def __init__(self, signal, background, observed, most):
        self.signal, self.background = np.array(signal, float), np.array(background, float)
        self.observed, self.most = observed, most
        self.spec = counting(self.background, observed, signal=self.signal)
        super().__init__()

    def rates(self, counts, mu):
        return mu[:, None] * self.signal + self.background

    def best(self, counts):
        def slope(mu):
            return (self.signal * (counts / self.rates(counts, mu) - 1)).sum(axis=1)

        return _bisect(slope, np.zeros(len(counts)), np.full(len(counts), 1e3))


class OnOff(Enumerated):
    """A signal region with mu + b events, and a control region with tau * b, where b is free."""

    def __init__(self, tau, observed, most):
        self.tau, self.observed, self.most = tau, observed, most
        free = modifier("b", "normfactor")
        on = [sample("signal", 1.0, modifier("mu", "normfactor")), sample("b", 1.0, free)]
        channels = {"on": on, "off": [sample("b", float(tau), free)]}
        self.spec = workspace(channels, dict(zip(channels, observed, strict=True)))
        super().__init__()

    def rates(self, counts, mu):
        (n, m), k = counts.T, 1 + self.tau
        excess = n + m - k * mu
        b = (excess + np.sqrt(excess**2 + 4 * k * m * mu)) / (2 * k)
        return np.column_stack([mu + b, self.tau * b])

    def best(self, counts):
        return (counts[:, 0] - counts[:, 1] / self.tau).clip(0)


class Constrained(Enumerated):
    """One bin with mu + b + spread * alpha events, where alpha has a normal constraint.

    The sum over its auxiliary datum is on a grid that is fine enough to act as an integral.
    """

    def __init__(self, b, spread, observed, most):
        self.b, self.spread = b, spread
        self.observed, self.most = [observed, 0], [most, np.arange(-600, 601) / 100]
        self.spec = counting(b, observed, histosys("alpha", [b + spread], [b - spread]))
        super().__init__()

    def _fit(self, counts, mu):
        """The rate and alpha of the conditional fit."""
        (n, aux), variance = counts.T, self.spread**2
        centre = mu + self.b + self.spread * aux - variance
        rate = (centre + np.sqrt(centre**2 + 4 * n * variance)) / 2
        return rate, np.where(
            rate > 0,
            (rate - mu - self.b) / self.spread,
            np.minimum(aux, -(mu + self.b) / self.spread),
        )

    def nll(self, counts, mu):
        rate, alpha = self._fit(counts, mu)
        return rate - counts[:, 0] * np.log(rate + 1e-300) + (alpha - counts[:, 1]) ** 2 / 2

    def chances(self, mu):
        rate, alpha = self._fit(self.counts[[self.row]], np.array([mu]))
        return poisson.pmf(self.counts[:, 0], rate) * norm.pdf(self.counts[:, 1], alpha) / 100

    def best(self, counts):
        return (counts[:, 0] - self.b - self.spread * counts[:, 1]).clip(0)


class SameSided(Enumerated):
    """As `Constrained`, but both variations lower the background, so that alpha has two minima.

    The auxiliary datum favours the gentle side, and a large mu the steep one. So the fit to the
    data jumps as mu rises. The fits are made on a grid in alpha.
    """

    ALPHAS = np.arange(-300, 301) / 50

    def __init__(self, b, falls, auxiliary, observed, most):
        self.b, self.falls = b, falls
        self.observed, self.most = [observed, auxiliary], [most, self.ALPHAS]
        self.spec = counting(b, observed, histosys("alpha", [b - falls[0]], [b - falls[1]]))
        settings = [{"name": "alpha", "auxdata": [auxiliary]}]
        self.spec["measurements"][0]["config"]["parameters"] = settings
        super().__init__()
        self.least = np.where(self.mu_hat > 0, self._poisson(self.counts[:, 0]), self.least)

    def _background(self, alpha):
        """pyhf's code4p."""
        up, down = self.falls
        inner = alpha**2 * (15 - 10 * alpha**2 + 3 * alpha**4) / 8
        even = np.where(np.abs(alpha) < 1, inner, np.abs(alpha))
        return self.b - (up - down) / 2 * alpha - (up + down) / 2 * even

    def _poisson(self, n, rate=None):
        rate = n if rate is None else rate.clip(0)
        return rate - n * np.log(rate + 1e-300)

    def _terms(self, n, auxiliary, mu, alphas=ALPHAS):
        return self._poisson(n, mu + self._background(alphas)) + (alphas - auxiliary) ** 2 / 2

    def nll(self, counts, mu):
        """Of all outcomes, at the least of the values `mu`."""
        each = (self._terms(n, self.ALPHAS[:, None], mu.min()) for n in range(self.most[0]))
        return np.concatenate([terms.min(axis=1) for terms in each])

    def chances(self, mu):
        fine = np.linspace(-3, 3, 6001)
        alpha = fine[self._terms(*self.observed, mu, fine).argmin()]
        n, auxiliary = self.counts.T
        return poisson.pmf(n, mu + self._background(alpha)) * norm.pdf(auxiliary, alpha) / 50

    def best(self, counts):
        return (counts[:, 0] - self._background(counts[:, 1])).clip(0)
