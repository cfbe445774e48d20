"""A quick estimate of what a fit would give, to tell whether a change of the templates matters.

The yields are taken as linear in every parameter, and the counts as Gaussian with the covariance
V = diag(variance) + sum of d d', over the change d that each parameter makes. Least squares then
give the signal strength the error sigma = (s' V^-1 s)^-1/2, and the limit is about 2 sigma.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from sdsearch.arrays import Floats
from sdsearch.generate.filled import FilledRegion
from sdsearch.generate.schema import Config, Normfactor
from sdsearch.generate.variations import Template
from sdsearch.manifest import SIGNAL

FREE = 100.0
"""The relative change that stands for a free factor."""
LEAST_BACKGROUND = 1e-3
"""In events. It keeps an empty bin from having a weight without limit."""
ROUNDS = 5
"""The variance and the signal's systematics depend on the limit, which is found by iteration."""
PULL_PER_CHANGE = 5.0
"""A best fit that moves by 0.05 sigma counts as much as a limit that changes by 1 %."""


class Sensitivity(NamedTuple):
    """Figures whose differences are about the relative changes that they make to a result."""

    results: Floats
    """The logarithms of the expected limit and of the discovery reach, and the best fit."""
    impacts: dict[Hashable, float]
    """The share of sigma that each variation causes, with the sign of its pull on the signal."""

    def distance(self, other: "Sensitivity") -> float:
        names = self.impacts.keys() | other.impacts.keys()
        impacts = [self.impacts.get(name, 0) - other.impacts.get(name, 0) for name in names]
        largest = np.abs([*(self.results - other.results), *impacts]).max()
        return np.inf if np.isnan(largest) else float(largest)


@np.errstate(all="ignore")
def sensitivity(config: Config, channels: Sequence[FilledRegion]) -> Sensitivity:
    """Of the fit to these channels."""
    observed = np.concatenate([channel.observed for channel in channels])
    # Each of these has a row for the background, and one for the signal at a strength of 1.
    yields, squares = np.zeros((2, 2, len(observed)))
    changes: dict[Hashable, Floats] = defaultdict(lambda: np.zeros_like(yields))
    is_free, start = np.zeros(len(observed), bool), 0
    for channel in channels:
        bins = slice(start, start := start + channel.region.size)
        for name, template in channel.templates.items():
            row = int(name == SIGNAL)
            yields[row, bins] += template.values
            squares[row, bins] += template.errors**2 * (config.processes[name].mc_errors != "none")
            for key, change in _variations(config, template):
                changes[key][row, bins] += change
            for title, factor in [] if row else config.free_factors(name, channel.region.name):
                is_free[bins] = True
                whole = isinstance(factor, Normfactor)
                for i, part in enumerate([template.values] if whole else np.diag(template.values)):
                    changes[title, i][row, bins] += FREE * part
    background, signal = yields
    # Where a factor is free, the data say more about the background than its template does.
    level = np.maximum(np.where(is_free, observed, 0), background).clip(LEAST_BACKGROUND)
    stacked = np.reshape([*changes.values()], (len(changes), *yields.shape))

    def weights(mu: float, variance: Floats) -> tuple[Floats, Floats]:
        """V^-1 s, by Woodbury's identity, and the changes at this signal strength."""
        moved, variance = stacked[:, 0] + mu * stacked[:, 1], variance + squares.T @ [1, mu**2]
        scaled = moved / variance
        pulls = np.linalg.solve(np.eye(len(moved)) + scaled @ moved.T, scaled @ signal)
        return signal / variance - pulls @ scaled, moved

    mu = 4 / np.abs(signal).sum() + 2 / np.sqrt((signal**2 / level).sum())
    try:
        for _ in range(ROUNDS):
            # A Poisson likelihood ratio acts as if the variance lay between those of b and s + b:
            # near their mean for a limit, and near their geometric mean for a discovery.
            weight, moved = weights(tested := mu, level + mu * np.abs(signal) / 2)
            mu = 2 / np.sqrt(weight @ signal)
        for_excess, _ = weights(0.0, np.sqrt(level * (level + tested * np.abs(signal))))
    except np.linalg.LinAlgError:
        return Sensitivity(np.full(4, np.nan), {})
    sigmas = np.array([weight @ signal, for_excess @ signal]) ** -0.5
    pulls = np.array([weight, for_excess]) @ (observed - background) * sigmas
    impacts = moved @ weight * sigmas[0]
    return Sensitivity(
        np.append(np.log(sigmas), np.arcsinh(pulls / PULL_PER_CHANGE)),
        dict(zip(changes, impacts * np.abs(impacts) / 2, strict=True)),
    )


def _variations(config: Config, template: Template) -> Iterator[tuple[Hashable, Floats]]:
    """The change that each side of each systematic makes. A side has half of the variance."""
    values, half = template.values, np.sqrt(0.5)
    for modifier in template.modifiers:
        name, kind, data = modifier["name"], modifier["type"], modifier["data"]
        for side in ("hi", "lo"):
            if kind == "histosys":
                yield (name, side), half * (np.array(data[f"{side}_data"]) - values)
            elif kind == "normsys":
                yield (name, side), half * (data[side] - 1) * values
        if kind == "lumi":
            yield name, max(each.sigma or 0 for each in config.systematics.values()) * values
    for name, (relative, absolute) in template.shifts.items():
        yield name, relative * values + absolute
