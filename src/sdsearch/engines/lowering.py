"""Turns a model into the flat tables that the kernels read. `Layout` explains the words."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, get_type_hints

import numpy as np
from numpy.typing import ArrayLike

from sdsearch.arrays import Floats, Integers
from sdsearch.engines.elimination import order_system
from sdsearch.engines.steps import Steps
from sdsearch.kernels.interpolation import CURVES, KINKED, REGISTRY, STEEPEST
from sdsearch.kernels.layout import Indices, Layout
from sdsearch.model import effects
from sdsearch.model.channels import Channel, Sample
from sdsearch.model.interpolation import Interpolation
from sdsearch.model.model import Model

FAR = 6
"""A fit is not expected to meet a floor that lies this many standard deviations away."""
MOST_LISTED = 40
_TYPES = {
    name: np.uint32 if hint == Indices else np.float64
    for name, hint in get_type_hints(Layout).items()
    if hint in (Indices, Floats)
}


def lower(model: Model) -> Layout:
    """Cells follow the model's channels, each channel's samples, and then the bins."""
    tables = _Tables(len(model.names))
    for channel in model.channels:
        tables.add_channel(channel, model.bins[channel.name].start)
    fields = tables.fields(model.n_bins) | _constraints(model)
    fields |= _additive(fields)
    arrays = {name: np.ascontiguousarray(fields[name], kind) for name, kind in _TYPES.items()}
    fields.update(arrays)
    return Layout(**fields)


def _constraints(model: Model) -> dict[str, Any]:
    constraints = model.constraints
    is_poisson, two_sided = constraints.is_poisson, constraints.two_sided
    datum = np.column_stack([constraints.parameters, np.arange(model.n_bins, len(model.data))])
    weights = np.column_stack([two_sided.below, two_sided.above]) ** -2
    return {
        "normal": datum[~is_poisson],
        "normal_weight": constraints.scale[~is_poisson] ** -2,
        "two_sided": datum[two_sided.columns],
        "two_sided_weight": weights - two_sided.wider[:, None] ** -2,
        "poisson": datum[is_poisson],
        "poisson_tau": constraints.scale[is_poisson],
    }


def _additive(fields: dict[str, Any]) -> dict[str, Any]:
    """The parameters that have a standard normal constraint and only add to one bin."""
    slots = np.concatenate([fields["own"][:, 2], fields["pooled"][:, 1]])
    adds = np.concatenate([fields["own_terms"][:, 1] == 0, np.ones(len(fields["pooled"]), bool)])
    bins, parameters = fields["slot_bin"][slots], fields["slot_parameter"][slots]
    datum = np.zeros(fields["n_parameters"], np.intp)
    standard = fields["normal"][fields["normal_weight"] == 1]
    datum[standard[:, 0]] = standard[:, 1]
    alone = np.bincount(fields["slot_parameter"], minlength=len(datum)) == 1
    rows = np.flatnonzero(adds & alone[parameters] & (datum[parameters] > 0))
    rows = rows[np.argsort(bins[rows], kind="stable")]
    distinct, first, count = np.unique(bins[rows], return_index=True, return_counts=True)
    return {
        "additive": np.column_stack([parameters[rows], datum[parameters[rows]], rows]),
        "additive_bins": np.column_stack([distinct, first, first + count]),
    }


class _Entries:
    """One kind of term, gathered sample by sample: some columns of indices, then of numbers."""

    def __init__(self, indices: int, numbers: int = 0) -> None:
        self._indices, self._blocks = indices, [np.empty((0, indices + numbers))]
        self.count = 0

    def add(self, *columns: ArrayLike, keep: Any = ...) -> None:
        """The columns broadcast together, and `keep` picks from the result."""
        block = np.stack(np.broadcast_arrays(*columns), -1)[keep].reshape(-1, len(columns))
        self._blocks.append(block)
        self.count += len(block)

    def columns(self, by_owner: bool = False) -> Iterator[Any]:
        """Each column of indices, and last the table of numbers. The first column is the owner."""
        table = np.concatenate(self._blocks)
        if by_owner:
            table = table[np.argsort(table[:, 0], kind="stable")]
        yield from table[:, : self._indices].T.astype(np.intp)
        yield table[:, self._indices :]


class _Tables:
    def __init__(self, n_parameters: int) -> None:
        self.n_parameters, self.steps = n_parameters, Steps(n_parameters)
        self.curves: dict[tuple[int, int, float], int] = {}
        self.sample_start = [0]
        self.cells = _Entries(1, 2)  # bin; nominal, origin
        self.norms = _Entries(2, 8)  # 2 * sample, plus 1 without a polynomial, and curve; terms
        self.morphs = _Entries(2, 2)  # cell, curve; terms
        self.factors = _Entries(2)  # cell, value
        self.reshaped = _Entries(2, 3)  # sample, is logarithmic; terms
        self.own = _Entries(2, 3)  # cell, parameter; terms
        self.pooled = _Entries(4)  # bin, parameter, range of pooled cells
        self.pooled_cells = _Entries(1, 1)  # cell; error
        self.kinks = _Entries(2, 1)  # cell, sample; reach
        self.floored = _Entries(2, 1)  # has an additive term, bin; floor

    def add_channel(self, channel: Channel, first_bin: int) -> None:
        size, first_cell = len(channel.observed), self.cells.count
        bins = first_bin + np.arange(size)
        for sample in channel.samples:
            self._add_sample(sample, bins)
        additive = np.zeros(size, bool)
        for effect in (effect for sample in channel.samples for effect in sample.effects):
            if isinstance(effect, effects.BinShifts):
                additive[effect.bins] = True
        if pooled := channel.pooled:
            additive[pooled.bins], used = True, pooled.errors.T > 0
            ends = self.pooled_cells.count + used.sum(axis=1).cumsum()
            self.pooled.add(bins[pooled.bins], pooled.parameters, ends - used.sum(axis=1), ends)
            cells = first_cell + pooled.bins[:, None] + size * np.arange(len(channel.samples))
            self.pooled_cells.add(cells, pooled.errors.T, keep=used)
        if channel.floor > 0:
            self.floored.add(additive, bins, channel.floor)

    def _add_sample(self, sample: Sample, bins: Integers) -> None:
        index, cells = len(self.sample_start) - 1, self.cells.count + np.arange(len(bins))
        morphings, factors = list[effects.Morphing](), list[Integers]()
        floors, total = [-np.inf, -np.inf], 0.0
        for effect in sample.effects:
            match effect:
                case effects.Morphing():
                    morphings.append(effect)
                case effects.Floor(lowest):
                    floors[bool(total)] = lowest
                case effects.Renormalisation():
                    total = effect.total
                case effects.BinFactors(which, parameters, events):
                    self.own.add(cells[which], parameters, 0, 1 / events, 0)
                case effects.BinShifts(which, parameters, errors):
                    self.own.add(cells[which], parameters, 1, 0, errors)
                case effects.Normalisation():
                    self._add_normalisation(index, effect)
                case effects.Factors(parameters):
                    factors += list(parameters)
                case effects.FormulaFactor(formula):
                    factors.append(np.full(len(bins), self.steps.add(formula)))
        logarithmic = False
        if morphings:
            (morphing,) = morphings
            logarithmic = morphing.logarithmic
            curves = self._curves(morphing.parameters, morphing.interpolation, morphing.joins)
            odd, even = (morphing.up - morphing.down).T / 2, (morphing.up + morphing.down).T / 2
            used = (odd != 0) | (even != 0) | (total != 0)
            self.morphs.add(cells[:, None], curves, odd, even, keep=used)
            if not logarithmic:
                reach = ((np.abs(odd) + STEEPEST * np.abs(even)) ** 2).sum(axis=1)
                near = sample.nominal - floors[0] < FAR * np.sqrt(reach)
                self.kinks.add(cells, index, reach, keep=near & (reach > 0))
        if factors:
            self.factors.add(cells[:, None], np.transpose(factors))
        if logarithmic or total or floors[0] > -np.inf:
            self.reshaped.add(index, logarithmic, floors[0], total, floors[1])
        self.cells.add(bins, sample.nominal, 0 if logarithmic else sample.nominal)
        self.sample_start.append(self.cells.count)

    def _add_normalisation(self, sample: int, effect: effects.Normalisation) -> None:
        find = REGISTRY[effect.interpolation].coefficients
        coefficients = find(effect.up, effect.down).T if find else np.zeros(6)
        curves = self._curves(effect.parameters, effect.interpolation)
        up, down = np.log(effect.up), np.log(effect.down)
        self.norms.add(
            2 * sample + (not find), curves, *coefficients, (up - down) / 2, (up + down) / 2
        )

    def _curves(
        self, parameters: Integers, interpolation: Interpolation, joins: Floats | float = 1.0
    ) -> list[int]:
        twin = REGISTRY[interpolation]
        kind, joins = CURVES.index(twin.curve), np.full(len(parameters), twin.join) * joins
        return [
            self.curves.setdefault((parameter, kind, join), len(self.curves))
            for parameter, join in zip(parameters.tolist(), joins.tolist(), strict=True)
        ]

    def fields(self, n_bins: int) -> dict[str, Any]:
        """The fields of a `Layout`, but for the constraints."""
        sample_start, steps = np.array(self.sample_start), np.reshape(self.steps.table(), (-1, 4))
        cell_bin, cell_yields = self.cells.columns()
        norm_owner, norm_curve, norm_terms = self.norms.columns(by_owner=True)
        norm_sample, norm_start = norm_owner // 2, _starts(norm_owner, 2 * len(sample_start) - 2)
        morph_cell, morph_curve, morph_terms = self.morphs.columns()
        factor_cell, factor_value, _ = self.factors.columns()
        *reshaped, reshaped_terms = self.reshaped.columns()
        own_cell, own_parameter, own_terms = self.own.columns()
        pooled_bin, pooled_parameter, *pooled_range, _ = self.pooled.columns()
        pooled_cell, pooled_error = self.pooled_cells.columns()
        additive, floored_bin, bin_floor = self.floored.columns(by_owner=True)

        curves = np.reshape(sorted(self.curves), (-1, 3))
        curve_parameter, join = curves[:, 0].astype(np.intp), curves[:, 2]
        place = np.argsort([self.curves[key] for key in sorted(self.curves)])
        norm_curve, morph_curve = place[norm_curve], place[morph_curve]

        kinked = np.flatnonzero([CURVES[int(kind)] in KINKED for kind in curves[:, 1]])
        self.kinks.add(len(cell_bin) + kinked, kinked, 1)
        *kinks, kink_reach = self.kinks.columns()

        # A normalisation reaches every cell of its sample.
        reach = np.diff(sample_start)[norm_sample]
        skip = np.repeat(sample_start[norm_sample] - reach.cumsum() + reach, reach)
        norm_bin = cell_bin[np.arange(reach.sum()) + skip]
        chain_bin, operand, step, partial = self._chain(cell_bin[factor_cell], factor_value)
        slots, (norm, morph, factor, own, pooled, target, source) = self._slots(
            n_bins,
            (norm_bin, np.repeat(curve_parameter[norm_curve], reach)),
            (cell_bin[morph_cell], curve_parameter[morph_curve]),
            (cell_bin[factor_cell], factor_value),
            (cell_bin[own_cell], own_parameter),
            (pooled_bin, pooled_parameter),
            (chain_bin, operand),
            (chain_bin, step),
        )
        adjustments = self.reshaped, self.own, self.pooled, self.floored
        return slots | {
            "n_parameters": self.n_parameters,
            "n_bins": n_bins,
            "is_adjusted": any(entries.count for entries in adjustments),
            "interpolated": np.unique(curve_parameter),
            "curve_start": _starts(curve_parameter, self.n_parameters),
            "curve_parameter": curve_parameter,
            "curve_kind": curves[:, 1],
            "curve_join": np.column_stack([join, 1 / join]),
            "sample_start": sample_start,
            "norm_start": norm_start[::2],
            "plain_norm_start": norm_start[1::2],
            "norm_curve": norm_curve,
            "norm_terms": norm_terms,
            "norm_slot": norm,
            "cell_bin": cell_bin,
            "cell_nominal": cell_yields[:, 0],
            "cell_origin": cell_yields[:, 1],
            "factor_start": _starts(factor_cell, len(cell_bin)),
            "factor_value": factor_value,
            "factor_slot": factor,
            "morph_start": _starts(morph_cell, len(cell_bin)),
            "morph_curve": morph_curve,
            "morph_terms": morph_terms,
            "morph_slot": morph,
            "reshaped": np.column_stack(reshaped),
            "reshaped_terms": reshaped_terms,
            "own": np.column_stack([own_cell, own_parameter, own]),
            "own_terms": own_terms,
            "pooled": np.column_stack([pooled_parameter, pooled, *pooled_range]),
            "pooled_cell": pooled_cell,
            "pooled_error": pooled_error[:, 0],
            "floored_bin": floored_bin,
            "bin_floor": bin_floor[:, 0],
            "n_fit_floors": int((additive == 0).sum()),
            "kinks": np.column_stack(kinks),
            "kink_reach": kink_reach[:, 0],
            "kinked_curves": kinked,
            "most_listed": min(self.kinks.count, self.n_parameters + 2, MOST_LISTED),
            "steps": steps[:, :3],
            "step_constant": steps[:, 3],
            "chain": np.column_stack([target, source, partial]),
        }

    def _chain(self, bins: Integers, values: Integers) -> Integers:
        """The columns bin, operand, step and partial slope of the chain rule for these factors."""
        used, is_step = defaultdict(list), values >= self.n_parameters
        for b, value in zip(bins[is_step].tolist(), values[is_step].tolist(), strict=True):
            used[b].append(value)
        links = [(b, *link) for b, own in used.items() for link in self.steps.chain(own)]
        return np.array(links, np.intp).reshape(-1, 4).T

    def _slots(
        self, n_bins: int, *links: tuple[Integers, Integers]
    ) -> tuple[dict[str, Any], list[Integers]]:
        """Gives each distinct (bin, value) a slot. Returns their fields, and the slot of each."""
        keys = np.concatenate([values * n_bins + bins for bins, values in links])
        distinct, which = np.unique(keys, return_inverse=True)
        parameters, bins = np.divmod(distinct[distinct < self.n_parameters * n_bins], n_bins)
        system, order = order_system(bins, parameters, n_bins, self.n_parameters, len(distinct))
        slot = np.concatenate([np.argsort(order), np.arange(len(order), len(distinct))])
        fields = {
            "n_slots": len(distinct),
            "slot_bin": bins[order],
            "slot_parameter": parameters[order],
            "system": system,
        }
        return fields, np.split(slot[which], np.cumsum([len(bins) for bins, _ in links[:-1]]))


def _starts(owner: Integers, owners: int) -> Integers:
    return np.searchsorted(owner, np.arange(owners + 1))
