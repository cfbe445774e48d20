"""One model's toys, with q-tilde and q0 from both fitters."""

from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

import cards
import numpy as np
from builders import problem

from sdsearch.engines.compiled import CompiledEngine
from sdsearch.engines.profile import ProfileLikelihood
from sdsearch.engines.starts import PREDICTOR_TOYS

from . import datacards, families, histfactory
from .fitter import minima

FAMILIES = [*families.FAMILIES, *datacards.FAMILIES]
LARGE_FAMILIES = ["large", "volatile", "large_peak"]
"""Their toys get the search of a costly model."""
TOLERANCE = 1e-3
STARTS, MORE_STARTS = 8, 200
"""Of the slow fitter: for every toy, and for one on which the two fitters differ."""


@dataclass
class Trial:
    """A batch large enough for every shortcut. Even seeds are drawn with signal, odd without."""

    family: str
    seed: int

    def __post_init__(self):
        rng = np.random.default_rng([self.seed, *self.family.encode()])
        if self.family in families.FAMILIES:
            spec = families.FAMILIES[self.family](rng)
            self.tape, self.case = histfactory.likelihood(spec), problem(spec)
        else:
            text, histograms, self.tape = datacards.FAMILIES[self.family](rng)
            with TemporaryDirectory() as folder:
                model = cards.read(Path(folder), text + "\n", histograms).model
            engine = CompiledEngine(model, model.names.index("r"))
            self.case = ProfileLikelihood(engine, model.data, self.family)
        self.mu = self._tested_value()
        self.point = self.case.generating_point(0 if self.seed % 2 else self.mu)
        self.data = self.case.engine.sample(self.point, PREDICTOR_TOYS, rng)

    def _tested_value(self):
        """Near the upper limit, where the observed statistic passes 3."""
        mus = self.case.mu_hat + self.case.scale * np.geomspace(0.1, 1000, 30)
        for below, above in pairwise(mus):
            if self.case.statistic("qtilde", above)[0] > 3:
                return float(f"{below:.2g}")
        return float(f"{mus[10]:.2g}")

    def ours(self):
        """By statistic and toy."""
        engine, tests = self.case.toy_engine, (("qtilde", [self.mu]), ("q0", [0.0]))
        return np.array([engine.statistics(*t, self.data, self.point)[0].values for t in tests])

    def slow_minima(self, rows, starts, poi_range):
        model, tape = self.case.model, self.tape
        names = [*range(model.n_bins), *(model.names[p] for p in model.constraints.parameters)]
        data = self.data[rows][:, [names.index(name) for name in tape.data]]
        distinct, which = np.unique(data, axis=0, return_inverse=True)
        ranges, poi = np.array(list(tape.ranges.values()), float), self.case.poi_name
        ranges[list(tape.ranges).index(poi), :3] = self.mu, *poi_range
        nll, points = minima(tape, distinct, ranges, starts, seed=starts)
        return nll[which], points[which, list(tape.ranges).index(poi)]

    def slow(self, rows, starts=STARTS):
        free, mu_hat = self.slow_minima(rows, starts, (0, np.inf))
        values = np.zeros((2, len(rows)))
        for value, mu, tested in zip(
            values, (self.mu, 0), (mu_hat < self.mu, mu_hat > 1e-9), strict=True
        ):
            fixed, _ = self.slow_minima(rows[tested], starts, (mu, mu))
            value[tested] = np.maximum(2 * (fixed - free[tested]), 0)
        return values

    def differences(self, count):
        """Our statistics of the first toys less the slow fitter's, or 0 where both agree."""
        ours, rows = self.ours()[:, :count], np.arange(count)
        differences = np.zeros_like(ours)
        for starts in (STARTS, MORE_STARTS):
            slow = self.slow(rows, starts)
            agree = np.isclose(ours[:, rows], slow, rtol=0, atol=TOLERANCE)
            differences[:, rows] = np.subtract(
                ours[:, rows], slow, out=np.zeros_like(slow), where=~agree
            )
            rows = rows[~agree.all(axis=0)]
        return differences

    def disagreements(self, count):
        """How many of the first `count` toys failed, and how many others differ."""
        differences = self.differences(count)
        failed = int(np.isnan(differences).any(axis=0).sum())
        return failed, int(differences.any(axis=0).sum()) - failed
