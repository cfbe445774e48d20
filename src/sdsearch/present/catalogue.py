"""The figures that given results allow, and their names. Matplotlib is imported only to draw."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from sdsearch.errors import refuse_if
from sdsearch.files import safe_name
from sdsearch.present import wording
from sdsearch.present.cross_sections import CrossSections, as_built, point_scales
from sdsearch.present.options import PublishOptions
from sdsearch.present.regions import leading_systematics, regions_of
from sdsearch.present.series import settings_key, toy_points
from sdsearch.present.slices import Slice, require_axes, scans
from sdsearch.present.tables.fit import pulled
from sdsearch.results.base import Result
from sdsearch.results.bayes import BayesResult
from sdsearch.results.diagnostics import CoverageResult, FitResult
from sdsearch.results.frequentist import CLsResult, GlobalP0Result, IntervalResult, LimitResult
from sdsearch.results.identity import Series, identity

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from sdsearch.templates import StoredTemplates

COMPARED, CROSS_SECTION = "compared_", "cross_section_"
"""The prefixes of overlays with other results, and of limits on cross sections."""
MOST_FIGURES = 200
"""Of one fit's regions, and of its systematics."""
LONGEST_NAME = 200
"""File systems allow 255 characters, and a receipt's name is longer than its figure's."""
CURVES = {
    "limits": ("limit", "CLs limits", "plot_limits"),
    "bayes": ("bayes_limit", "Bayesian limits", "plot_limits"),
    "cls": ("cls", "CLs", "plot_cls_curve"),
    "p0": ("p0", "Local p-values", "plot_p0"),
}
"""By command: the start of the file's name, the caption and the plot function."""


@dataclass(frozen=True)
class PlannedFigure:
    """A figure that is yet to be drawn, perhaps in another process."""

    name: str
    """The file name, without its suffix."""
    caption: str
    plot: str
    """The name of its function in `plots`."""
    arguments: tuple[Any, ...]
    keywords: dict[str, Any] = field(default_factory=dict)
    results: Sequence[Result] = ()
    """The results that it shows."""
    file: Path | None = None
    """The stored file that it shows, if that is not a result."""

    def draw(self) -> Figure:
        from sdsearch.present import plots

        return getattr(plots, self.plot)(*self.arguments, **self.keywords)


class Detail(IntEnum):
    """How many figures one result gets. Each level adds to the one before."""

    FEW = 0
    """What a computing command draws unasked."""
    USUAL = 1
    REGIONS = 2
    """Each region of a fit, before and after it."""
    SYSTEMATICS = 3
    """The templates of each systematic."""


def of_result(
    result: Result, detail: Detail = Detail.USUAL, unit: str | None = None
) -> list[PlannedFigure]:
    """The figures about one result."""
    entries: list[PlannedFigure] = []

    def add(wanted: object, kind: str, what: str, plot: str, /, **keywords: Any) -> None:
        if wanted:
            name = f"{kind}_{identity(result).stem}"
            name = name if len(name) <= LONGEST_NAME else safe_name(name)
            caption = f"{wording.name(result)}: {what} ({wording.in_full(result)})"
            entries.append(PlannedFigure(name, caption, plot, (result,), keywords, [result]))

    if isinstance(result, LimitResult):
        add(result.scan, "cls_scan", "CLs scan", "plot_scan")
    if isinstance(result, CLsResult) or (isinstance(result, LimitResult) and detail):
        kind = f"{result.command}_test_statistic"
        add(toy_points(result), kind, "test statistic in toys", "plot_test_statistics")
    if isinstance(result, BayesResult):
        add(True, "posterior", "posterior", "plot_posterior")
        add(True, "corner", "pairs of parameters", "plot_corner")
        has_band = result.toy_limits and result.expected
        add(has_band, "bayes_toy_limits", "limits of background toys", "plot_toy_limits")
    if isinstance(result, FitResult):
        add(result.profile and result.profile.mu, "nll_profile", "profile", "plot_profile")
        add(pulled(result), "pulls", "pulls and constraints", "plot_pulls")
        add(result.correlated[1:], "correlations", "correlations", "plot_correlations")
        add(result.impacts, "impacts", "impacts", "plot_impacts")
        add(result.group_impacts, "group_impacts", "impacts by group", "plot_group_impacts")
        add(True, "yields_prefit", "pre-fit yields", "plot_yields", postfit=False)
        add(True, "yields_postfit", "post-fit yields", "plot_yields")
        regions = regions_of(result)
        summed = regions[1:] and all(region.postfit.summed for region in regions)
        add(summed, "regions_postfit", "all regions after the fit", "plot_regions")
        before = "regions_prefit", "all regions before the fit", "plot_regions"
        add(summed and detail, *before, postfit=False)
        names = [region.name for region in regions] if detail >= Detail.REGIONS else []
        for name, stage in product(names[:MOST_FIGURES], ("pre", "post")):
            kind, what = f"region_{safe_name(name)}_{stage}fit", f"{name}, {stage}-fit"
            add(True, kind, what, "plot_yields", postfit=stage == "post", channel=name)
        names = leading_systematics(result) if detail >= Detail.SYSTEMATICS else []
        for name in names[:MOST_FIGURES]:
            kind = f"systematic_{safe_name(name)}"
            add(True, kind, f"templates of {name}", "plot_systematic", name=name)
    add(isinstance(result, IntervalResult), "interval", "Feldman-Cousins interval", "plot_interval")
    add(isinstance(result, CoverageResult), "coverage", "coverage", "plot_coverage")
    add(isinstance(result, GlobalP0Result), "global_p0", "p-values", "plot_global_p0", unit=unit)
    return entries


def of_templates(
    stored: StoredTemplates, path: Path, series: Series, **keywords: Any
) -> Iterator[PlannedFigure]:
    """The built distributions in the file at `path`, whose folder `series` describes."""
    keywords |= {"sampled": stored.sampled_data, "note": ", ".join(series.phrases)}
    for spectrum in stored.spectra:
        for kind in ["densities", "templates"] if spectrum.background_curves else ["templates"]:
            name = series.file_name(f"{kind}_{spectrum.name}" if stored.spectra[1:] else kind)
            caption = ", ".join([f"{spectrum.name}: {kind}", *series.phrases])
            yield PlannedFigure(name, caption, f"plot_{kind}", (spectrum,), keywords, file=path)


def of_scans(
    results: Sequence[Result],
    options: PublishOptions | None = None,
    compare: Sequence[Result] = (),
    compare_label: str = "Alternative",
) -> list[PlannedFigure]:
    """Curves and contours over many results."""
    options = options or PublishOptions()
    parts, others = scans(results, options.axes), scans(compare, options.axes)
    require_axes(parts, options.axes)
    refuse_if(
        options.boundary and not any(part.axes[1:] for part in parts),
        "--boundary has no effect, as these results give no contour. Leave it out.",
    )
    entries: list[PlannedFigure] = []
    for part in parts:
        first, is_curve = part.results[0], len(part.axes) == 1
        if first.command not in CURVES or (first.command == "p0" and not is_curve):
            continue
        kind, caption, plot = CURVES[first.command]
        keywords: dict[str, Any] = {"label": part.axes[0], "unit": options.unit}
        if not is_curve:
            kind, caption, plot = f"contour_{kind}", f"Exclusion by {caption}", "plot_contour"
            keywords = {"labels": part.axes, "unit": options.unit, "boundary": options.boundary}
            keywords["note"] = ", ".join(f"{name} = {value}" for name, value in part.held)
            keywords["cross_sections"] = options.inputs
        entries.append(_entry(part, kind, caption, plot, keywords))
        if isinstance(first, LimitResult | BayesResult):
            entries += _as_cross_sections(part, options.inputs, keywords)
        if plot not in ("plot_limits", "plot_contour"):
            continue
        for other in _counterparts(part, others, first.command, settings_key)[:1]:
            what = f"{caption}, compared with {compare_label},"
            overlay = {"compare": other.results, "compare_label": compare_label}
            entries.append(_entry(part, COMPARED + kind, what, plot, keywords | overlay))
        if isinstance(first, BayesResult):
            entries += _over_cls(part, parts, plot, keywords)
    return entries


def _as_cross_sections(
    part: Slice[Any], inputs: CrossSections | None, keywords: dict[str, Any]
) -> Iterator[PlannedFigure]:
    kind, caption, _ = CURVES[part.results[0].command]
    what = f"{caption}, as cross sections,"
    label, *second = part.axes
    known = None if second else inputs or as_built(part.results, label)
    if second and _covers_an_area(part, inputs):
        yield _entry(part, f"{CROSS_SECTION}map_{kind}", what, "plot_cross_section_map", keywords)
    elif known and any(known.scales(part.results, label)):
        keywords = keywords | {"cross_sections": known}
        yield _entry(part, CROSS_SECTION + kind, what, "plot_cross_sections", keywords)


def _covers_an_area(part: Slice[Any], inputs: CrossSections | None) -> bool:
    """Whether three neighbouring points have cross sections."""
    scales = point_scales(part.results, inputs)
    if all(scales) or not any(scales):
        return all(scales)
    from sdsearch.present.contours import surface

    return surface(part.results, part.axes).known(np.array(scales, dtype=float)) is not None


def _over_cls(
    bayes: Slice[Any], parts: list[Slice[Any]], plot: str, keywords: dict[str, Any]
) -> Iterator[PlannedFigure]:
    """Bayesian limits over the CLs limits on the same files and data, at the same level."""
    first = bayes.results[0]
    label = "Bayesian" if first.prior == "flat" else f"Bayesian, {first.prior}"
    kind = "bayes_over_cls" if len(bayes.axes) == 1 else "contour_bayes_over_cls"
    for command in ["limits"] if len(bayes.axes) == 1 else ["limits", "cls"]:
        for cls in _counterparts(bayes, parts, command, _same_data):
            # The name also has to say whether the CLs limits are from toys.
            series, below = identity(first).series, identity(cls.results[0]).series
            choices = tuple(dict.fromkeys(below.choices + series.choices))
            start = f"{kind}{'_test' * (command == 'cls')}_{bayes.name}"
            name = Series(series.changes, series.source, choices).file_name(start)
            level = wording.level(cls.results[0])
            caption = f"{label} limits over CLs at {level} ({wording.method(cls.results)})"
            overlay = keywords | {"compare": bayes.results, "compare_label": label}
            yield PlannedFigure(
                name, caption, plot, (cls.results,), overlay, bayes.results + cls.results
            )


def _same_data(result: Result) -> Hashable:
    series, method = identity(result).series, ("calctype", "engine", "prior", "prior_min")
    choices = tuple(tag for tag in series.choices if tag.choice not in method)
    return series.changes, series.source, choices


def _counterparts(
    part: Slice[Any], others: list[Slice[Any]], command: str, key: Callable[[Result], Hashable]
) -> list[Slice[Any]]:
    """The scans over the same coordinates with the same key, first those with the same patches."""
    first = part.results[0]
    found = [
        other
        for other in others
        if (other.axes, other.held, other.results[0].command) == (part.axes, part.held, command)
        and key(other.results[0]) == key(first)
    ]
    return sorted(found, key=lambda other: _changes(other.results[0]) != _changes(first))


def _changes(result: Result) -> Hashable:
    """The patches, the measurement and the POI."""
    series = identity(result).series
    return series.changes, tuple(tag for tag in series.source if tag.choice)


def _entry(
    part: Slice[Any], kind: str, what: str, plot: str, keywords: dict[str, Any]
) -> PlannedFigure:
    name = identity(part.results[0]).series.file_name(f"{kind}_{part.name}")
    level = "" if part.results[0].command == "p0" else f" at {wording.level(part.results[0])}"
    caption = f"{what} against {' and '.join(part.axes)}{level} ({wording.method(part.results)})"
    shown = [*part.results, *keywords.get("compare", ())]
    return PlannedFigure(name, caption, plot, (part.results,), keywords, shown)
