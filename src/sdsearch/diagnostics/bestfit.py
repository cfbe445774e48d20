"""The fit that the diagnostics describe."""

from functools import cached_property

import numpy as np

from sdsearch.arrays import Floats
from sdsearch.engines.base import POI_CEILING
from sdsearch.engines.covariance import invert
from sdsearch.engines.problem import Problem


class BestFit:
    """Unlike the tests, it lets the POI go as low as the workspace does, even below zero."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.model = problem, problem.model
        bounds = problem.compiled.bounds.copy()
        bounds[problem.poi] = problem.model.parameters.bounds[problem.poi, 0], POI_CEILING
        self.engine = engine = problem.compiled.within(bounds)
        start = problem.best.parameters.clip(*bounds.T)
        fit = problem.checked(engine.fit(problem.data, start, effort="thorough"), "the data")
        self.point, self.nll = fit.parameters[0], float(fit.nll[0])
        self.at_bound = engine.free & (self.point[:, None] == bounds).any(axis=1)
        self.hessian = engine.hessian(problem.data, self.point, problem.scale)
        self.covariance = invert(self.hessian, engine.free, self.at_bound)

    @cached_property
    def errors(self) -> Floats:
        """Zero for a fixed parameter, and NaN for one that the data do not determine."""
        return np.sqrt(self.covariance.diagonal())

    @cached_property
    def prefit_errors(self) -> Floats:
        """The widths of the constraints, and zero for fixed and unconstrained parameters."""
        width = self.model.widths
        return np.where(self.engine.free & np.isfinite(width), width, 0)

    @cached_property
    def correlation(self) -> Floats:
        """Zero in the rows and columns of parameters without an error."""
        known = self.errors > 0
        scale = np.divide(1, self.errors, out=np.zeros(len(known)), where=known)
        return (np.nan_to_num(self.covariance) * np.outer(scale, scale)).clip(-1, 1)


def finite(values: Floats) -> list[float | None]:
    """As a list for a result, which holds None in place of NaN and infinity."""
    return [value if np.isfinite(value) else None for value in values.tolist()]
