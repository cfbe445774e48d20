"""Background toys that are each one experiment, seen by several workspaces."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr, pdtr

from sdsearch.arrays import Floats
from sdsearch.engines.base import Engine
from sdsearch.engines.problem import Problem
from sdsearch.engines.sampling import draw
from sdsearch.files import sha256
from sdsearch.frequentist.overlap import Overlap, undefined
from sdsearch.frequentist.weighted.proposal import Family
from sdsearch.model.model import Model

_Noise = dict[Hashable, float]
"""A standard normal number, as weights of independent ones."""


@dataclass(frozen=True)
class _View:
    """How one workspace sees the experiment."""

    engine: Engine
    point: Floats
    means: Floats
    atoms: Floats
    """By atom and bin."""
    auxiliary: NDArray[np.intp]
    """The data that are not counts of events."""
    mixing: Floats
    """By independent normal number and auxiliary datum."""


class JointToys:
    """Events are drawn once per atom, and the auxiliary datum of a shared nuisance once.

    A bin's MC statistics fluctuate with the atoms that it holds, as its MC events do.
    """

    def __init__(self, problems: Sequence[Problem]) -> None:
        overlap = Overlap(problems)
        nominal = [p.engine.expected(p.at(p.model.nominal, 0))[: p.model.n_bins] for p in problems]
        overlap.require_consistent(np.concatenate(nominal), "background yields")
        if not problems[0].settings.asimov:
            observed = [problem.data[: problem.model.n_bins] for problem in problems]
            overlap.require_consistent(np.concatenate(observed), "observed counts")
        ends = np.cumsum([problem.model.n_bins for problem in problems])[:-1]
        atoms, is_event = np.split(overlap.atoms, ends), np.split(overlap.is_event, ends)
        points = _common_truth(problems, is_event)
        means = [p.engine.expected(point) for p, point in zip(problems, points, strict=True)]
        self._rates = overlap.split(
            np.concatenate([mean[: len(own)] for mean, own in zip(means, atoms, strict=True)])
        )
        noises = [self._noises(*row) for row in zip(problems, atoms, is_event, strict=True)]
        keys = list(dict.fromkeys(key for own in noises for noise in own.values() for key in noise))
        self._normals = len(keys)
        self._views = [
            _View(
                problem.toy_engine,
                points[i],
                means[i],
                atoms[i].T.copy(),
                np.array(list(noises[i]), np.intp),
                np.array(
                    [[noise.get(key, 0) for noise in noises[i].values()] for key in keys]
                ).reshape(len(keys), len(noises[i])),
            )
            for i, problem in enumerate(problems)
        ]
        self.is_built = overlap.is_built
        self.key = sha256(overlap.atoms.tobytes() + overlap.is_event.tobytes())
        """Names the overlaps, which the workspaces' own digests leave out."""

    def _noises(self, problem: Problem, atoms: Floats, is_event: Floats) -> dict[int, _Noise]:
        model, noises = problem.model, dict[int, _Noise]()

        def of_bin(name: Hashable, index: int) -> _Noise:
            shares = atoms[index] * (self._rates + 1e-12)
            return {(name, a): (shares[a] / shares.sum()) ** 0.5 for a in np.flatnonzero(shares)}

        for index in np.flatnonzero(is_event == 0):
            noises[int(index)] = of_bin(None, int(index))
        column = {int(p): model.n_bins + i for i, p in enumerate(model.constraints.parameters)}
        for parameter, datum in column.items():
            noises[datum] = {model.names[parameter]: 1.0}
        for parameter, place in _bins_of_parameters(model).items():
            if parameter in column:
                noises[column[parameter]] = of_bin(model.parameters.families[parameter], place)
        return noises

    @property
    def means(self) -> Floats:
        """An experiment is a row of the events in each atom, and of standard normal numbers."""
        return np.concatenate([self._rates, np.zeros(self._normals)])

    @property
    def widths(self) -> Floats:
        return np.concatenate([np.zeros(len(self._rates)), np.ones(self._normals)])

    def draw(self, count: int, rng: np.random.Generator) -> Floats:
        return draw(self.means, self.widths, count, rng)

    def direction(self, index: int, slopes: Floats) -> Floats:
        """The tilt of experiments that tilts the data of one workspace by these slopes."""
        view = self._views[index]
        widths = view.engine.model.data_widths
        deviations = Family(widths).deviations(view.means)
        of_events = slopes.copy()
        of_events[view.auxiliary] = 0
        normals = view.mixing @ (slopes * deviations)[view.auxiliary]
        return np.concatenate([view.atoms @ of_events[: view.atoms.shape[1]], normals])

    def seen(self, experiments: Floats) -> list[tuple[Engine, Floats, Floats]]:
        """For each workspace: its engine, the point that the toys are drawn at, and its data."""
        events, normals = np.split(experiments, [len(self._rates)], axis=1)
        count, seen = len(experiments), []
        for view in self._views:
            data, widths = np.empty((count, len(view.means))), view.engine.model.data_widths
            data[:, : view.atoms.shape[1]] = events @ view.atoms
            pulls = normals @ view.mixing
            for column, pull in zip(view.auxiliary, pulls.T, strict=True):
                mean, width = view.means[column], widths[column]
                data[:, column] = mean + width * pull if width else _poisson_quantile(mean, pull)
            view.engine.model.constraints.two_sided.skew(data, view.means)
            seen.append((view.engine, view.point, data))
        return seen


def _bins_of_parameters(model: Model) -> dict[int, int]:
    """The bin that each per-bin parameter scales."""
    per_bin = model.parameters.per_bin
    return {
        parameter: model.bins[channel.name].start + place
        for channel in model.channels
        for parameter, place in channel.bin_parameters()
        if per_bin[parameter]
    }


def _poisson_quantile(mean: float, pull: Floats) -> Floats:
    """The count at each standard normal pull. For a large mean, by Cornish and Fisher."""
    if mean > 1000:
        return np.round(mean + mean**0.5 * pull + (pull**2 - 1) / 6)
    return np.searchsorted(pdtr(np.arange(mean + 10 * mean**0.5 + 20), mean), ndtr(pull)) * 1.0


def _common_truth(problems: Sequence[Problem], is_event: Sequence[Floats]) -> list[Floats]:
    """Each shared nuisance is the mean of its background-only fits; per-bin ones are refitted."""
    shared: dict[str, list[tuple[int, int]]] = {}
    for i, problem in enumerate(problems):
        model = problem.model
        own = model.parameters.per_bin
        own[problem.poi] = True
        for channel in model.channels:
            if not is_event[i][model.bins[channel.name].start]:
                own[channel.parameters] = True
        for p in np.flatnonzero(~own).tolist():
            shared.setdefault(model.names[p], []).append((i, p))
    points = [problem.generating_point(0) for problem in problems]
    bounds = [problem.engine.bounds.copy() for problem in problems]
    for name, users in shared.items():
        (first, at), *others = users
        for i, p in others:
            if _constraint(problems[i], p) != _constraint(problems[first], at):
                raise undefined(
                    f"the parameter {name!r} has other bounds or another constraint in "
                    f"{problems[i].workspace.label} than in {problems[first].workspace.label}. "
                    "Give it the same settings in both, or two names"
                )
        value = np.mean([points[i][p] for i, p in users])
        for i, p in users:
            points[i][p] = bounds[i][p] = value
    for i, problem in enumerate(problems):
        fit = problem.engine.within(bounds[i]).fit(problem.data, points[i], problem.poi)
        points[i] = problem.checked(fit, "the data with the shared nuisances held").parameters[0]
    return points


def _constraint(problem: Problem, p: int) -> list[float]:
    terms = problem.model.constraints
    own = terms.parameters == p
    return [
        *problem.engine.bounds[p],
        *terms.is_poisson[own],
        *terms.scale[own],
        *terms.auxdata[own],
    ]
