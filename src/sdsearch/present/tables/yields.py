"""A fit's yields, for each region and each bin, and the background's uncertainty by source."""

from collections.abc import Sequence
from typing import Literal

from sdsearch.manifest import BinnedAxis, Presentation
from sdsearch.present import wording
from sdsearch.present.built import built
from sdsearch.present.labels import Labelled
from sdsearch.present.regions import (
    bin_ranges,
    edges_of,
    flow_note,
    physical_axes,
    regions_of,
    sample_order,
)
from sdsearch.present.tables.detail import table_about
from sdsearch.present.tables.model import Column, Number, Table, columns_of
from sdsearch.present.tables.summary import count_cell
from sdsearch.results.diagnostics import ChannelYields, Events, FitResult, Yields
from sdsearch.spelling import some_of

Stage = Literal["prefit", "postfit"]
STAGES: dict[Stage, str] = {"prefit": "Pre-fit", "postfit": "Post-fit"}


def yield_tables(result: FitResult, most: int | None) -> list[Table]:
    """The yield tables. With `most`, none repeats another, and that many regions are shown."""
    regions = regions_of(result)
    binned = any(len(region.prefit.total) > 1 for region in regions)
    if not all(region.postfit.summed for region in regions):  # A result of release 0.1.0.
        return [_by_bin(result, regions), *([] if most else [_by_sample(result, regions)])]
    shown = regions[:most]
    tables = [_by_region(result, shown)]
    if binned or most is None:
        tables += [_by_bin(result, regions), _by_bin_and_sample(result, regions)]
    for stage in list(STAGES)[1 if most else 0 :]:
        tables += [_uncertainties(result, shown, stage, by) for by in ("groups", "systematics")]
    if most is None:
        tables.append(_by_sample(result, regions))
    if len(shown) < len(regions):
        tables[0].notes.append(f"{len(shown)} of {len(regions)} regions are shown.")
    return tables


def _events(events: Events | None) -> Number:
    return Number(events.value, events.error) if events else Number(None)


def _notes(result: FitResult, regions: Sequence[ChannelYields]) -> list[str]:
    notes = []
    if not any(region.postfit.summed for region in regions):
        notes.append("Totals include the signal: before the fit, at the start value of the POI.")
    elif any(region.signal_samples for region in regions):
        is_nominal = result.background_only or result.signal_factor
        at = "its nominal value" if is_nominal else f"{result.prefit_poi or 0:g}"
        notes.append(
            f"Before the fit, the signal has {result.signal_factor or result.poi} at {at}."
        )
    if predicted := [region.name for region in regions if not region.fitted]:
        notes.append(f"Predicted, and not fitted: {some_of(predicted, 12)}.")
    return notes


def _by_region(result: FitResult, regions: Sequence[ChannelYields]) -> Table:
    """The table of a search paper: a column for each region, summed over its bins."""
    name, signals = built(result).labelled, {s for region in regions for s in region.signal_samples}
    samples = sample_order(result)[::-1]
    samples.sort(key=lambda sample: sample in signals)
    counts = (count_cell(sum(region.data) if region.data else None) for region in regions)
    rows = [("", wording.data_label(result), *counts)]
    for stage, label in reversed(STAGES.items()):
        sums = [getattr(region, stage).summed for region in regions]
        rows.append((label, "Total background", *(_events(s.background) for s in sums)))
        with_signal = bool(signals) and not (result.background_only and stage == "postfit")
        for sample in samples:
            if with_signal or sample not in signals:
                rows.append((label, name(sample), *(_events(s.samples.get(sample)) for s in sums)))
        if with_signal and not result.background_only:
            rows.append((label, "Total with signal", *(_events(s.total) for s in sums)))
    headings = ["Stage", "Events", *(name(region.name) for region in regions)]
    columns, notes = columns_of(headings, rows, 2, error_label="error"), _notes(result, regions)
    return table_about(result, "fit_region_yields", "yields in each region", columns, *notes)


def _bin_columns(result: FitResult, bins: Sequence[tuple[ChannelYields, int]]) -> list[Column]:
    known, regions = built(result), {region.name: region for region, _ in bins}
    columns = columns_of(["Channel", "Bin"], [(known.labelled(r.name), i) for r, i in bins], 2)
    axes = {key: physical_axes(region, known) for key, region in regions.items()}
    measured = {(axis.label, axis.unit) for own in axes.values() for axis in own}
    if len(measured) > 1 or any(own[1:] for own in axes.values()):
        ranges = {key: _ranges(own) for key, own in axes.items() if own}
        named = [ranges[region.name][i] if region.name in ranges else "" for region, i in bins]
        columns.append(Column("Range", named, role="name"))
    edges = {key: edges_of(region, known) for key, region in regions.items()}
    if any(edges.values()):
        for label, side in (("From", 0), ("To", 1)):
            cells = [e[i + side] if (e := edges[region.name]) else None for region, i in bins]
            columns.append(Column(label, cells))
    return columns


def _ranges(axes: list[BinnedAxis]) -> list[str]:
    """Each bin in words, such as "MET 350–450 GeV, Jets ≥ 4". The labels may hold mathematics."""
    texts = [
        ", ".join(f"{a.label} {span} {a.unit}".strip() for a, span in zip(axes, spans, strict=True))
        for spans in bin_ranges(axes)
    ]
    return [Labelled.of(text, Presentation(labels={text: text})) for text in texts]


def _per_bin(yields: Yields, i: int, background: bool) -> Number:
    if not background:
        return Number(yields.total[i], yields.error[i])
    assert yields.background and yields.background_error
    return Number(yields.background[i], yields.background_error[i])


def _by_bin(result: FitResult, regions: Sequence[ChannelYields]) -> Table:
    bins = [(region, i) for region in regions for i in range(len(region.prefit.total))]
    columns = _bin_columns(result, bins)
    counts = [count_cell(region.data[i] if region.data else None) for region, i in bins]
    columns.append(Column(wording.data_label(result), counts))
    has_signal = any(region.signal_samples for region in regions)
    for background in [True] * has_signal + [False] * (not (has_signal and result.background_only)):
        for stage, label in STAGES.items():
            cells = [_per_bin(getattr(region, stage), i, background) for region, i in bins]
            what = " background" if background else " with signal" * has_signal
            columns.append(Column(label + what, cells, error_label="error"))
    known = built(result)
    flow = flow_note([region.name for region in regions if edges_of(region, known)], known)
    notes = _notes(result, regions) + ([flow] if flow else [])
    return table_about(result, "fit_yields", "yields in each bin", columns, *notes)


def _by_bin_and_sample(result: FitResult, regions: Sequence[ChannelYields]) -> Table:
    places, name = (
        {s: -place for place, s in enumerate(sample_order(result))},
        built(result).labelled,
    )
    rows = [
        (region, i, sample)
        for region in regions
        for i in range(len(region.prefit.total))
        for sample in sorted(region.prefit.samples, key=places.__getitem__)
    ]
    columns = _bin_columns(result, [(region, i) for region, i, _ in rows])
    columns = [column for column in columns if column.role == "name"]
    columns.append(Column("Sample", [name(sample) for _, _, sample in rows], role="name"))
    for stage, label in STAGES.items():
        parts = [(getattr(region, stage), i, sample) for region, i, sample in rows]
        cells = [Number(y.samples[s][i], y.sample_errors[s][i]) for y, i, s in parts]
        columns.append(Column(label, cells, error_label="error"))
    return table_about(result, "fit_bin_yields", "yields of each sample in each bin", columns)


def _by_sample(result: FitResult, regions: Sequence[ChannelYields]) -> Table:
    def summed(yields: Yields, sample: str) -> Number:
        known = yields.summed
        return _events(known.samples[sample]) if known else Number(sum(yields.samples[sample]))

    name = built(result).labelled
    rows = [
        (name(region.name), name(s), summed(region.prefit, s), summed(region.postfit, s))
        for region in regions
        for s in region.prefit.samples
    ]
    columns = columns_of(["Channel", "Sample", *STAGES.values()], rows, 2, error_label="error")
    title = "yields by sample, summed over bins"
    return table_about(result, "fit_sample_yields", title, columns, *_notes(result, regions))


def _uncertainties(
    result: FitResult, regions: Sequence[ChannelYields], stage: Stage, by: str
) -> Table:
    """A column for each region, and a row for each source, with the largest shares first."""
    totals = [getattr(region, stage).summed.background for region in regions]
    errors = [{u.name: getattr(u, stage) for u in getattr(region, by)} for region in regions]
    shares: dict[str, float] = {}
    for total, own in zip(totals, errors, strict=True):
        for source, error in own.items():
            shares[source] = max(shares.get(source, 0), error / (total.error or 1))
    sources, name = sorted(shares, key=lambda s: (s == "other", -shares[s])), built(result).labelled
    heads = ["Total background", "Total uncertainty", "Total uncertainty [%]"]
    columns = [Column("Source", [*heads, *map(name, sources)] if sources else [], role="name")]
    for region, total, own in zip(regions, totals, errors, strict=True):
        percent = 100 * total.error / total.value if total.value else None
        cells = [Number(total.value), Number(total.error), Number(percent, decimals=1)]
        columns.append(Column(name(region.name), cells + [Number(own.get(s)) for s in sources]))
    kind = {"groups": "group", "systematics": "systematic"}[by]
    title = f"{STAGES[stage].lower()} uncertainty of the background by {kind}, in events"
    note = "Sources can be correlated, so they need not add in quadrature."
    return table_about(result, f"fit_{stage}_uncertainty_by_{kind}", title, columns, note)
