"""The parameters that a posterior runs over, and how the yields depend on them."""

from functools import cached_property

import numpy as np

from sdsearch.arrays import Flags, Floats, Integers
from sdsearch.engines.compiled import CompiledEngine

TRIAL_PULL = 1.2
"""How far a parameter is moved to see what it does, in its `typical` changes. This is just beyond
the polynomial part of an interpolation, inside which a yield can turn round."""


class Space:
    """The sampled parameters of a model: the free nuisance parameters, and last the POI."""

    def __init__(self, engine: CompiledEngine, best_fit: Floats, poi_scale: float) -> None:
        model, free = engine.model, engine.free
        self.engine, self.poi, flat = engine, engine.poi, np.isinf(model.widths)
        self.unconstrained = flat & (np.arange(len(free)) != self.poi)
        self.typical = np.where(flat, np.where(best_fit == 0, 1, np.abs(best_fit)), model.widths)
        """A sizeable change of each parameter: its constraint's width, or its fitted value."""
        self.typical[self.poi] = max(poi_scale, best_fit[self.poi])

        # A factor fitted near zero can still be expected to change by what adds one event.
        factors = np.flatnonzero(free & self.unconstrained)
        generic = np.where(flat, np.maximum(self.typical, 1), model.nominal + 0.1 * self.typical)
        generic = np.where(free, generic, best_fit)
        changes = self._set(generic, factors, generic[factors] + 1) - self._rates(generic)
        events = np.abs(changes).sum(axis=1)
        self.typical[factors] = np.maximum(self.typical[factors], 1 / np.where(events, events, 1))
        self._reference = np.where(free, np.where(flat, self.typical, model.nominal), best_fit)
        self.unused = factors[(events == 0) & np.isinf(engine.bounds[factors]).any(axis=1)]
        """Unbounded factors that change no yield. They drop out of the marginal, and are held."""
        bounds = engine.bounds.copy()
        bounds[self.unused] = best_fit[self.unused, None]
        self.engine = engine.within(bounds)

        nuisances = np.flatnonzero(self.engine.free & (np.arange(len(free)) != self.poi))
        self.indices: Integers = np.append(nuisances, self.poi)
        self.size = len(self.indices)
        self.low, self.high = bounds[self.indices].T
        self.high[-1] = np.inf
        self._places = np.zeros(len(free), int)
        self._places[self.indices] = np.arange(self.size)
        self._held = np.flatnonzero(~np.isin(np.arange(len(free)), self.indices))

    def points(self, x: Floats) -> Floats:
        """One row for each `x`, as the engine takes them."""
        points = x.reshape(-1, self.size).take(self._places, axis=1)
        points[:, self._held] = self.engine.bounds[self._held, 0]
        return points

    def nll(self, x: Floats, data: Floats) -> Floats:
        return self.engine.nll(self.points(x), data).reshape(x.shape[:-1])

    def gradient(self, x: Floats, data: Floats) -> Floats:
        gradient = self.engine.evaluate(self.points(x), data, "gradient").gradient
        return gradient.take(self.indices, axis=1).reshape(x.shape)

    @property
    def multiplied(self) -> Flags:
        """Which of `x` are free factors whose effect another free factor scales, as in ABCD."""
        return np.isin(np.arange(self.size), self.products)

    @cached_property
    def products(self) -> Integers:
        """The pairs of such factors that meet in some bin, as places in `x`."""
        factors = self.indices[self.unconstrained[self.indices]]
        doubled = self._reference.copy()
        doubled[factors] *= 2
        slopes = [
            self._set(point, factors, (point + self.typical)[factors]) - self._rates(point)
            for point in (self._reference, doubled)
        ]
        changed = np.abs(slopes[1] - slopes[0]) > 1e-6 * np.abs(slopes[0]).max(1, keepdims=True)
        return self._places[factors[np.argwhere(np.triu(changed @ changed.T.astype(float), 1))]]

    @cached_property
    def turning_trials(self) -> tuple[Integers, Floats]:
        """The parameters that can make a second mode alone, and a value on each side of each.

        Such a parameter bends some yields by more than their Poisson error, as a systematic does
        whose two variations go the same way. While the yields are linear the NLL is convex.
        """
        nuisances = self.indices[:-1]
        signed = self.unconstrained & (self.engine.bounds[:, 0] < 0)
        middle = np.where(signed, 0, self._reference)
        steps = TRIAL_PULL * np.array([-1, 0, 1])
        trials = middle[nuisances, None] + steps * self.typical[nuisances, None]
        down, centre, up = (self._set(self._reference, nuisances, values) for values in trials.T)
        bend = ((up + down - 2 * centre) ** 2 / (np.abs(centre) + 1)).sum(axis=1)
        turning = ~(bend < 1)
        return nuisances[turning].repeat(2), trials[turning][:, ::2].ravel()

    def _rates(self, point: Floats) -> Floats:
        return self.engine.rates(point[None])

    def _set(self, point: Floats, parameters: Integers, values: Floats) -> Floats:
        """The yields with each of these parameters in turn set to its value."""
        points = np.tile(point, (len(parameters), 1))
        points[np.arange(len(parameters)), parameters] = values
        return self.engine.rates(points)
