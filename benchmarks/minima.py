"""The quality of toy fits: how many fail, and our minima beside those of pyhf's two optimisers.

pyhf runs on JAX, with rates clipped at zero as ours are. This takes about half an hour.
"""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import pyhf

import sdsearch
from benchmarks.harness import SHARED, present, read, table
from sdsearch.api.sources import problem_of
from sdsearch.engines.problem import Problem
from sdsearch.workspace.load import load

TOYS, COMPARED = 10_000, 100
"""Per hypothesis for the failures, and in all for the comparison. Each has two fits."""


def _workspaces() -> Iterator[Any]:
    yield from present("counting_1000", "counting_2500", "pyhf_2bin", "pyhf_xml")
    yield from present("litehf_stat_shape", "dilepton_3sr", "1lbb_700_250", "ttbar_ljets")
    point = {"points": "sbottom_1500_205_60", "poi": "mu_Sig"}
    yield load(SHARED / "sbottom_A_bkg.json", patchset=SHARED / "sbottom_A.patchset.json", **point)
    scale = {"name": "mu_SIG", "type": "normfactor", "data": None}
    signal = {"name": "signal", "data": [1.0], "modifiers": [scale]}
    patch = [
        {"op": "add", "path": f"/channels/{index}/samples/0", "value": signal}
        for index, channel in enumerate(read(SHARED / "compressed_bkg.json")["channels"])
        if channel["name"].startswith("SR")
    ]
    yield load(SHARED / "compressed_bkg.json", patches=[patch], poi="mu_SIG")


def _pyhf_minima(problem: Problem, data: np.ndarray, mu: float) -> np.ndarray:
    """The lower of SciPy's and Minuit's NLL, by fit (free, conditional) and toy."""
    lowest = np.full((2, len(data)), np.inf)
    for optimizer in ("scipy", "minuit"):
        pyhf.set_backend("jax", optimizer)
        model = pyhf.Workspace(problem.workspace.spec).model(clip_bin_data=0.0)
        bounds = model.config.suggested_bounds()
        bounds[problem.poi] = (0, max(bounds[problem.poi][1], 5 * mu))
        for i, row in enumerate(data):
            for k, fit in enumerate((pyhf.infer.mle.fit, pyhf.infer.mle.fixed_poi_fit)):
                with suppress(pyhf.exceptions.FailedMinimization):
                    point = np.array(fit(*[mu] * k, row, model, par_bounds=bounds))
                    point = point.clip(*problem.engine.bounds.T)
                    lowest[k, i] = min(lowest[k, i], problem.engine.nll(point[None], row)[0])
    pyhf.set_backend("numpy")
    return lowest


def _row(source: Any) -> list[Any]:
    problem = problem_of(source, None, {})
    mu = sdsearch.limits(problem.workspace, calctype="asymptotics").observed
    # A measurement has no sensible background-only point, so its toys are drawn at the best fit.
    truths = (problem.mu_hat if problem.mu_hat > 20 * problem.scale else 0.0, mu)
    engine, rng = problem.toy_engine, np.random.default_rng(0)
    points = [problem.generating_point(truth) for truth in truths]
    failed = sum(
        int(np.isnan(engine.toys("qtilde", [mu], point, problem.data, 1000, rng)[0].values).sum())
        for point in points * (TOYS // 1000)
    )
    data = np.vstack([engine.sample(point, COMPARED // 2, rng) for point in points])
    free = engine.fit(data, np.repeat(points, COMPARED // 2, axis=0))
    starts = free.parameters.copy()
    starts[:, problem.poi] = mu
    excess = [free.nll, engine.fit(data, starts, problem.poi).nll] - _pyhf_minima(problem, data, mu)
    worse, better = int((excess > 1e-3).sum()), int((excess < -1e-3).sum())
    return [problem.workspace.name.partition("+")[0], 2 * TOYS, failed, excess.size, worse, better]


def main() -> None:
    header = ["Workspace", "Toys", "Failed", "Fits compared", "Ours higher", "Ours lower"]
    table("Minima, compared to 0.001", header, map(_row, _workspaces()))
