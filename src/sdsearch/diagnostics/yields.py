"""Yields by channel and sample, before and after the fit, with their errors.

Before the fit, each constrained parameter contributes half the difference between the yields a
constraint's width above and below nominal, in quadrature. After the fit, the error is the linear
propagation sqrt(j C j') of the covariance C, where j holds the slopes of the yield.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.special import xlogy

from sdsearch.arrays import Flags, Floats, Integers
from sdsearch.diagnostics.groups import Members
from sdsearch.diagnostics.sparsity import Dependence, Sparse
from sdsearch.manifest import Companion
from sdsearch.model.channels import Channel
from sdsearch.model.model import Model
from sdsearch.model.parameters import Kind
from sdsearch.results.base import ByName
from sdsearch.results.diagnostics import Events, RegionYields, Uncertainty, Variation, Yields

AT_ZERO = 1e-6
"""A fit has driven a bin to zero if it leaves less than this share of the nominal background."""
MOST_VARIED = 100_000
"""How many bins of up and down templates a result holds. The largest variations come first."""


class Cells:
    """Where each sample lies among the rows of `Dependence.yields`, and the sums over them."""

    def __init__(
        self, dependence: Dependence, signal: int | None, companions: Sequence[Companion] = ()
    ) -> None:
        self.model: Model = dependence.engine.model
        channels, n_bins = self.model.channels, self.model.n_bins
        self.samples = [(channel, sample) for channel in channels for sample in channel.samples]
        self.is_signal = np.array(
            [signal is not None and sample.is_scaled_by(signal) for _, sample in self.samples]
        )
        sizes = [len(sample.nominal) for _, sample in self.samples]
        self.sample_start = n_bins + np.cumsum([0, *sizes])
        self.first_sample = np.cumsum([0, *(len(channel.samples) for channel in channels)])
        self.sample_of = np.repeat(np.arange(len(sizes)), sizes)
        """The sample of each cell."""
        self.channel_of = np.repeat(np.arange(len(channels)), [len(c.observed) for c in channels])
        """The channel of each bin."""
        signal_cells = _adding(dependence.cell_bin, n_bins, self.is_signal[self.sample_of])
        self.background = sparse.hstack([sparse.eye_array(n_bins), -signal_cells], format="csr")
        """Takes the rows to each bin's total less its signal."""
        places = {(channel.name, s.name): i for i, (channel, s) in enumerate(self.samples)}
        self.parents: dict[int, int] = {}
        """For each companion of a uniform systematic, the sample that it is a part of."""
        for each in companions:  # A companion's own companions come after it.
            own, parent = (places.get((each.channel, name)) for name in (each.sample, each.parent))
            if own is not None and parent is not None:
                self.parents[own] = self.parents.get(parent, parent)

    def merging(self) -> Sparse:
        """The matrix that moves each companion's rows onto its parent's."""
        rows = np.arange(self.sample_start[-1])
        owners = rows.copy()
        for companion, parent in self.parents.items():
            owners[self.rows(companion)] = rows[self.rows(parent)]
        return _adding(owners, len(owners))

    def shown_in(self, channel: int) -> dict[str, int]:
        """A channel's samples by name, without the companions."""
        own = range(self.first_sample[channel], self.first_sample[channel + 1])
        return {self.samples[i][1].name: i for i in own if i not in self.parents}

    def rows(self, sample: int) -> slice:
        return slice(self.sample_start[sample], self.sample_start[sample + 1])


def _adding(owners: Integers, count: int, included: Flags | bool = True) -> Sparse:
    """The matrix that adds each included row to that of its owner."""
    weights = np.ones(len(owners)) * included
    return sparse.csr_array((weights, (owners, np.arange(len(owners)))), (count, len(owners)))


@dataclass(frozen=True)
class Quantities:
    """Values, and by row their slopes in the parameters."""

    values: Floats
    slopes: Sparse
    propagate: Callable[[Sparse], Floats]

    @cached_property
    def errors(self) -> Floats:
        return self.propagate(self.slopes)

    @cached_property
    def clipped(self) -> tuple[Floats, Floats]:
        """The values, none below zero, with errors that reach as high as they did."""
        return self.values.clip(0), (self.errors + self.values.clip(max=0)).clip(0)

    def combined(self, matrix: Sparse) -> "Quantities":
        return Quantities(matrix @ self.values, matrix @ self.slopes, self.propagate)

    def events(self, row: int) -> Events:
        return Events(value=self.values[row], error=self.errors[row])


class Prediction:
    """All yields at one point, with their errors."""

    def __init__(self, cells: Cells, rows: Quantities, nominal_background: Floats) -> None:
        self._cells, self._rows = cells, rows
        n_bins, n_channels = cells.model.n_bins, len(cells.model.channels)
        self._total = rows.combined(sparse.eye_array(n_bins, len(rows.values), format="csr"))
        self._background = rows.combined(cells.background)
        least = AT_ZERO * np.abs(nominal_background)
        self._is_clipped = self._total.values < least
        self._summed_total, self.summed_background = (
            _clipped_sums(bins, cells.channel_of, n_channels, least)
            for bins in (self._total, self._background)
        )
        only_cells = sparse.eye_array(len(cells.sample_of), len(rows.values), k=n_bins)
        self._summed = rows.combined(_adding(cells.sample_of, len(cells.samples)) @ only_cells)

    def of(self, index: int, channel: Channel, data: Floats | None) -> Yields:
        cells, span = self._cells, self._cells.model.bins[channel.name]
        samples = cells.shown_in(index)
        total, error = (column[span].tolist() for column in self._total.clipped)
        background, background_error = (c[span].tolist() for c in self._background.clipped)
        expected = self.summed_background.events(index)
        return Yields(
            samples={n: self._rows.values[cells.rows(i)].tolist() for n, i in samples.items()},
            sample_errors={
                n: self._rows.errors[cells.rows(i)].tolist() for n, i in samples.items()
            },
            total=total,
            error=error,
            background=background,
            background_error=background_error,
            clipped=np.flatnonzero(self._is_clipped[span]).tolist(),
            summed=RegionYields(
                samples={name: self._summed.events(i) for name, i in samples.items()},
                total=self._summed_total.events(index),
                background=expected,
                significance=None if data is None else count_significance(data.sum(), expected),
            ),
        )

    def by_source(self, members: Members) -> dict[tuple[int, str], float]:
        """By channel and source: the error on the summed background from that source alone."""
        slopes, names = self.summed_background.slopes.tocoo(), list(members)
        parameters = np.concatenate([np.empty(0, np.intp), *members.values()])
        sources = np.repeat(np.arange(len(names)), [len(own) for own in members.values()])
        membership = sparse.csr_array(
            (np.ones(len(sources)), (parameters, sources)), shape=(slopes.shape[1], len(names))
        )
        entries, sources = membership[slopes.col].nonzero()
        keys = slopes.row[entries].astype(np.int64) * len(names) + sources
        keys, rows = np.unique(keys, return_inverse=True)
        masked = sparse.csr_array(
            (slopes.data[entries], (rows, slopes.col[entries])), shape=(len(keys), slopes.shape[1])
        )
        errors = self._rows.propagate(masked).tolist()
        return {
            (key // len(names), names[key % len(names)]): error
            for key, error in zip(keys.tolist(), errors, strict=True)
        }


def _clipped_sums(bins: Quantities, owners: Integers, count: int, least: Floats) -> Quantities:
    """The sum over each channel. A bin well below zero adds nothing, and no error."""
    values = _adding(owners, count) @ bins.values.clip(0)
    slopes = _adding(owners, count, bins.values >= -least) @ bins.slopes
    return Quantities(values, slopes, bins.propagate)


def in_quadrature(variations: Sparse) -> Floats:
    errors: Floats = np.sqrt(variations.power(2).sum(axis=1))
    return errors


def uncertainties(
    prefit: Prediction, postfit: Prediction, members: Members, least: Floats
) -> Mapping[int, ByName[Uncertainty]]:
    """Each channel's error by source, largest first. A source below `least` is left out."""
    before, after = prefit.by_source(members), postfit.by_source(members)
    tables = {index: ByName[Uncertainty]() for index in range(len(least))}
    for key in sorted(before | after, key=lambda key: -after.get(key, 0)):
        row = Uncertainty(name=key[1], prefit=before.get(key, 0), postfit=after.get(key, 0))
        if max(row.prefit, row.postfit) > least[key[0]]:
            tables[key[0]].append(row)
    return tables


def variations(
    cells: Cells, nominal: Floats, up: Sparse, down: Sparse
) -> Mapping[str, ByName[Variation]]:
    """By channel: each systematic's templates, from the changes of the yields at +1 and -1."""
    model = cells.model
    up, down = sparse.csc_array(up), sparse.csc_array(down)
    changes = (abs(up) + abs(down))[model.n_bins :]
    by_sample = sparse.csc_array(_adding(cells.sample_of, len(cells.samples)) @ changes)
    sizes = in_quadrature(up[: model.n_bins].T @ sparse.diags_array(_precision(model, nominal)))
    is_systematic = np.array([kind == Kind.SYSTEMATIC for kind in model.parameters.kinds])
    order = np.argsort(-sizes, kind="stable")
    order = order[is_systematic[order]]
    held = 2 * (np.diff(cells.sample_start) @ (by_sample != 0))[order].cumsum()
    tables = {channel.name: ByName[Variation]() for channel in model.channels}
    for index in order[held <= MOST_VARIED].tolist():
        high, low = nominal.copy(), nominal.copy()
        for varied, side in ((high, up), (low, down)):
            entries = slice(*side.indptr[index : index + 2])
            varied[side.indices[entries]] += side.data[entries]
        changed: dict[str, dict[str, slice]] = {}
        for sample in sorted(by_sample.indices[slice(*by_sample.indptr[index : index + 2])]):
            channel, own = cells.samples[sample]
            changed.setdefault(channel.name, {})[own.name] = cells.rows(sample)
        for name, rows in changed.items():
            tables[name].append(
                Variation(
                    name=model.names[index],
                    up={sample: high[span].tolist() for sample, span in rows.items()},
                    down={sample: low[span].tolist() for sample, span in rows.items()},
                )
            )
    return tables


def _precision(model: Model, nominal: Floats) -> Floats:
    """One over each bin's statistical error, roughly."""
    return (np.abs(nominal[: model.n_bins]) + 1) ** -0.5


def count_significance(n: float, background: Events) -> float | None:
    """The significance of n events over a background b ± s from a Poisson measurement.

    With v = s**2, the profile likelihood ratio of the two counts gives
    Z**2 / 2 = n ln[n (b + v) / (b**2 + n v)] - b**2 / v ln[1 + v (n - b) / (b (b + v))].
    Z is negative for a deficit.
    """
    b, variance = background.value, max(background.error, 1e-6 * background.value**0.5) ** 2
    if b <= 0:
        return None
    counted = xlogy(n, n * (b + variance) / (b**2 + n * variance))
    constrained = b**2 / variance * np.log1p(variance * (n - b) / (b * (b + variance)))
    return float(np.sign(n - b) * np.sqrt(2 * max(counted - constrained, 0)))
