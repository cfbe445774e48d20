"""Builds the sample of one column of a datacard."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from sdsearch.arrays import Floats
from sdsearch.formats.datacard.card import Card, CardColumn, Line, Nuisance
from sdsearch.formats.datacard.entries import kappas
from sdsearch.formats.datacard.histograms import ShapeFinder
from sdsearch.formats.datacard.parameters import POI, ParameterTable
from sdsearch.formats.datacard.rootfile import TH1
from sdsearch.formats.datacard.shapes import Shape, UpAndDown, shape_in_events, shape_in_shares
from sdsearch.model.channels import Sample
from sdsearch.model.effects import Effect, Factors, FormulaFactor, Normalisation
from sdsearch.model.formulae import Variable
from sdsearch.model.interpolation import smooth_exponential

INTEGRAL = -1
"""As a rate or an observation, it stands for the integral of the histogram."""
RATE_TOLERANCE, GAMMA_TOLERANCE = 0.01, 0.05
"""How far Combine lets a rate of 1 or more differ from its histogram, and from alpha * N."""


class BuiltSample(NamedTuple):
    sample: Sample
    errors: Floats
    """The MC errors of the bins, in the units of the nominal yields. Only autoMCStats uses them."""


class Processes:
    def __init__(self, card: Card, table: ParameterTable, histograms: ShapeFinder) -> None:
        self._card, self._table, self._histograms = card, table, histograms
        self._systematics = defaultdict[CardColumn, list[Nuisance]](list)
        for systematic in card.systematics:
            for column in systematic.entries:
                self._systematics[column].append(systematic)
        self.idle: list[str] = []
        """Notes on shape entries that have no effect."""

    def build(self, column: CardColumn, histogram: TH1 | None, short: bool) -> BuiltSample:
        """The sample of a column. A count has no `histogram`. For `short`, see `shapes`."""
        systematics = self._systematics[column]
        morphed = [s for s in systematics if s.is_shape and self._is_morphed(s, column)]
        normalisations = [
            (self._table.indices[each.name], *kappas(each.entries[column]))
            for each in systematics
            if (each.type in ("lnN", "lnU") or each.type.endswith("?")) and each not in morphed
        ]
        rate = self._rate(column, histogram)
        gamma = self._gamma(column, rate)
        if gamma:
            rate = kappas(gamma.entries[column])[1]
        if histogram is None:
            shape, errors = Shape(np.array([rate]), []), np.zeros(1)
        else:
            contents, statistics = histogram.contents, self._card.mc_statistics.get(column.channel)
            split = statistics is None or statistics.splits_normalisation
            variations = [self._variation(each, column, contents, split) for each in morphed]
            normalisations += [
                (each.parameter, *found)
                for each in variations
                if split and (found := each.kappas(contents))
            ]
            logarithmic = _is_logarithmic(morphed, column)
            unit = 1 / max(gamma.events, 1) if gamma else 1.0
            errors = unit * np.asarray(histogram.errors)
            if statistics:
                shape = shape_in_events(contents, variations, logarithmic, unit, split)
            else:
                shape = shape_in_shares(contents, variations, logarithmic, rate, short)
        scaling = self._scaling(column, len(errors), normalisations, gamma)
        return BuiltSample(
            Sample(column.process, shape.nominal, (*shape.effects, *scaling)), errors
        )

    def _is_morphed(self, systematic: Nuisance, column: CardColumn) -> bool:
        """A `shape?` without histograms is a log-normal."""
        line, optional = self._histograms.line_of(column), systematic.type.endswith("?")
        name = systematic.old_names.get(column, systematic.name)
        if line and (not optional or self._histograms.exists(line, column, f"{name}Up")):
            return True
        if not optional or systematic.entries[column] == 1:
            self.idle.append(
                f"As in Combine, {systematic.name!r} on line {systematic.line.number} has no "
                f"effect on {column}, which has no histogram for it."
            )
        return False

    def _rate(self, column: CardColumn, histogram: TH1 | None) -> float:
        rate, line = self._card.rates[column], self._card.rate_line
        if histogram is None:
            if rate == INTEGRAL:
                raise line.error(
                    f"the rate of {column} is -1, but it has no histogram. Give a rate."
                )
            return rate
        integral = float(histogram.contents.sum())
        needs_sum = column.channel not in self._card.mc_statistics or any(
            each.is_shape for each in self._systematics[column]
        )
        if integral == 0 or (integral < 0 and needs_sum):
            raise line.error(
                f"the histogram of {column} sums to {integral:.6g}, so it has no shape. To leave "
                "the process out, write 0 as its rate."
            )
        if rate == INTEGRAL:
            return integral
        if abs(rate - integral) > RATE_TOLERANCE * max(1, abs(rate)) or rate * integral < 0:
            raise line.error(
                f"the rate of {column} is {rate:g}, but its histogram sums to {integral:.6g}. "
                "Write -1 to take the sum."
            )
        return rate

    def _gamma(self, column: CardColumn, rate: float) -> Nuisance | None:
        gammas = [each for each in self._systematics[column] if each.type == "gmN"]
        for gamma in gammas[1:]:
            raise gamma.line.error(f"{column} has a gmN on line {gammas[0].line.number}. Keep one.")
        for gamma in gammas:
            alpha = kappas(gamma.entries[column])[1]
            if abs(alpha * gamma.events - rate) > max(GAMMA_TOLERANCE * max(rate, 1), alpha):
                raise gamma.line.error(
                    f"for {column}, N times the entry is {alpha * gamma.events:g}, but the rate is "
                    f"{rate:g}. Make them agree."
                )
        return gammas[0] if gammas else None

    def _variation(
        self, systematic: Nuisance, column: CardColumn, nominal: Floats, split: bool
    ) -> UpAndDown:
        line, scale = systematic.line, systematic.entries[column]
        if isinstance(scale, tuple):
            raise line.error(f"{column} has histograms for it, so give one scale and not two.")
        shapes, varied = self._histograms.line_of(column), []
        assert shapes is not None
        for side in ("Up", "Down"):
            name = systematic.old_names.get(column, systematic.name) + side
            contents = self._histograms.varied(shapes, column, name).contents
            check_bins(line, f"{name} of {column}", contents, len(nominal))
            if split and contents.sum() <= 0:
                raise line.error(
                    f"{name} of {column} sums to {contents.sum():.6g}, so it has no shape. Remake "
                    "it, or write - in that column."
                )
            varied.append(contents)
        variation = UpAndDown(self._table.indices[systematic.name], scale, *varied)
        if split and not all(0 < kappa < np.inf for kappa in variation.kappas(nominal) or ()):
            raise line.error(
                f"it changes the yield of {column} by a factor of over a million. Check its "
                "histograms and its scale."
            )
        return variation

    def _scaling(
        self,
        column: CardColumn,
        size: int,
        normalisations: list[tuple[int, float, float]],
        gamma: Nuisance | None,
    ) -> list[Effect]:
        table, effects = self._table, list[Effect]()
        if normalisations := [each for each in normalisations if each[1:] != (1, 1)]:
            parameters, down, up = map(np.array, zip(*normalisations, strict=True))
            effects.append(Normalisation(parameters, up, down, smooth_exponential))
        factors = [table.indices[POI]] if column.process in self._card.signals else []
        factors += [table.indices[gamma.name]] if gamma else []
        for each in self._card.rate_parameters.get(column, ()):
            if isinstance(formula := table.formula(each.name, each.line), Variable):
                factors.append(formula.parameter)
            else:
                effects.append(FormulaFactor(formula))
        return (
            [*effects, Factors(np.repeat(factors, size).reshape(-1, size))] if factors else effects
        )


def check_bins(line: Line, what: str, contents: Floats, size: int) -> None:
    if len(contents) != size:
        raise line.error(
            f"{what} has {len(contents)} bins, but the channel has {size}. Give all of a channel's "
            "histograms the same bins."
        )


def _is_logarithmic(morphed: list[Nuisance], column: CardColumn) -> bool:
    for each in morphed[1:]:
        if ("N" in each.type) != ("N" in morphed[0].type):
            raise each.line.error(
                f"{column} is morphed by {morphed[0].type} on line {morphed[0].line.number}, and "
                f"cannot be by {each.type} too. Choose one of them."
            )
    return any("N" in each.type for each in morphed)
