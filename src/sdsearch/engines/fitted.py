"""Some fits of a batch, as the jumps see them."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from sdsearch.arrays import Floats, Integers
from sdsearch.engines.batch import Batch
from sdsearch.engines.evaluation import Evaluation
from sdsearch.kernels.probe import probe

SETTLING_PASSES, SETTLING_ROOM = 8, 0.5
"""A jump that holds a parameter does so for at most so many evaluations. Its release may gain
this much."""


class Probed(NamedTuple):
    """By fit and interpolated parameter. See `kernels.probe`."""

    margins: Floats
    places: Floats

    @property
    def least(self) -> Floats:
        """Each fit's margin."""
        return self.margins.min(axis=1, initial=1)


class Fitted:
    """The methods take `which`, a choice among these rows."""

    def __init__(self, batch: Batch, rows: Integers) -> None:
        self.batch, self.rows = batch, rows
        self.parameters, self.nll = batch.fits.parameters.take(rows, axis=0), batch.fits.nll[rows]

    @cached_property
    def data(self) -> Floats:
        return self.batch.data.take(self.rows, axis=0)

    @cached_property
    def yields(self) -> Evaluation:
        objective = self.batch.objective
        return objective.evaluator(objective.bounds, self.parameters, self.data, "rates", "cells")

    @cached_property
    def probed(self) -> Probed:
        objective, held = self.batch.objective, self.batch.held
        evaluator, shifted = objective.evaluator, objective.layout.interpolated
        margins, places = np.empty((2, len(self.rows), len(shifted)))
        if margins.size:
            scratch = evaluator.scratch()
            probe(evaluator.tables, scratch, self.data, self.parameters, margins, places)
            held = (held | ~objective.free).take(shifted, axis=1)
            if held.any():
                margins[held[self.rows % len(held)]] = 1
        return Probed(margins, places)

    def fresh(self, which: Integers) -> Floats:
        """Each constrained parameter at its measurement, and each free factor as is typical."""
        if not len(which):
            return self.parameters[:0]
        objective, measured = self.batch.objective, self.batch.measured(self.rows[which])
        return np.where(objective.background_factors, objective.typical, measured)

    def settle(self, which: Integers, starts: Floats, parameter: int) -> tuple[Integers, Floats]:
        """Fit with a parameter held at its start, and return the fits that come low enough."""
        if not len(which):
            return which, starts
        rivals = self.nll[which] + SETTLING_ROOM
        strategy = self.batch.near_strategy._replace(passes=SETTLING_PASSES)
        fits = self.batch.attempt_holding(parameter, self.rows[which], starts, strategy, rivals)
        near = fits.nll < rivals + 2 * SETTLING_ROOM
        return which[near], fits.parameters[near]
