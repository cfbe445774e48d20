"""The quality of toy fits: how many fail, and our minima beside those of pyhf's two optimisers.

SLSQP and Migrad start where pyhf starts them. They get our likelihood and gradient, which the
tests hold equal to pyhf's, because through pyhf one large fit takes half a minute. This takes
about a quarter of an hour.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from iminuit import Minuit
from scipy.optimize import minimize

import sdsearch
from benchmarks.harness import SHARED, present, read, table
from sdsearch import load
from sdsearch.api.sources import problem_of
from sdsearch.engines.problem import Problem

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


def _peer_minima(problem: Problem, row: np.ndarray, mu: float) -> list[float]:
    """The lower of SciPy's and Minuit's NLL, in the free fit and in the conditional one."""

    def objective(point: np.ndarray) -> tuple[float, np.ndarray]:
        values = problem.compiled.evaluate(point[None], row, "gradient")
        return 2 * values.nll[0] if np.isfinite(values.nll[0]) else np.nan, 2 * values.gradient[0]

    lowest, bounds = [], problem.engine.bounds.copy()
    for poi_range in ((0, max(10, 5 * mu)), (mu, mu)):
        bounds[problem.poi] = poi_range
        start = problem.model.nominal.clip(*bounds.T)
        options = {"maxiter": 100_000, "ftol": 1e-8}
        slsqp = minimize(objective, start, jac=True, method="SLSQP", bounds=bounds, options=options)
        minuit = Minuit(lambda x: objective(x)[0], start, grad=lambda x: objective(x)[1])
        minuit.limits, minuit.errordef, minuit.strategy = bounds, 1, 0
        minuit.migrad(ncall=100_000, iterate=1)
        lowest.append(min(np.nan_to_num([slsqp.fun, minuit.fval], nan=np.inf)) / 2)
    return lowest


def _row(source: Any) -> list[Any]:
    problem = problem_of(source, {})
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
    peers = np.transpose([_peer_minima(problem, row, mu) for row in data])
    excess = [free.nll, engine.fit(data, starts, problem.poi).nll] - peers
    worse, better = int((excess > 1e-3).sum()), int((excess < -1e-3).sum())
    return [problem.workspace.name.partition("+")[0], 2 * TOYS, failed, excess.size, worse, better]


def main() -> None:
    header = ["Workspace", "Toys", "Failed", "Fits compared", "Ours higher", "Ours lower"]
    table("Minima, compared to 0.001", header, map(_row, _workspaces()))
