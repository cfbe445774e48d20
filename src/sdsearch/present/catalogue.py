"""The figures that given results allow, and their names. Nothing is drawn until asked for."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from matplotlib.figure import Figure

from sdsearch import files
from sdsearch.present import plots, wording
from sdsearch.present.cross_sections import CrossSections
from sdsearch.present.figures.fit import pulled
from sdsearch.present.figures.scans import toy_points
from sdsearch.present.series import families, search_key, settings_key
from sdsearch.present.slices import Slice, slices
from sdsearch.results.base import Result
from sdsearch.results.bayes import BayesResult
from sdsearch.results.diagnostics import CoverageResult, FitResult
from sdsearch.results.frequentist import CLsResult, GlobalP0Result, IntervalResult, LimitResult
from sdsearch.results.store import stem, variant
from sdsearch.templates import StoredTemplates

COMPARED, CROSS_SECTION = "compared_", "cross_section_"
"""Prefixes of the limit curves that are drawn only when an option asks for them."""


@dataclass(frozen=True)
class Entry:
    name: str
    """The file name, without its suffix."""
    caption: str
    draw: Callable[[], Figure]
    results: Sequence[Result] = ()


def of_result(result: Result, everything: bool = True, unit: str | None = None) -> list[Entry]:
    """The figures about one result. A limit's many distributions come only with `everything`."""
    found: list[tuple[str, str, Callable[[Any], Figure]]] = []
    if isinstance(result, LimitResult) and result.scan:
        found.append(("cls_scan", "CLs scan", plots.plot_scan))
    wanted = isinstance(result, CLsResult) or everything
    if isinstance(result, LimitResult | CLsResult) and wanted and toy_points(result):
        name = f"{result.command}_test_statistic"
        found.append((name, "test statistic in toys", plots.plot_test_statistics))
    if isinstance(result, BayesResult):
        found.append(("posterior", "posterior", plots.plot_posterior))
        found.append(("corner", "pairs of parameters", plots.plot_corner))
        if result.toy_limits and result.expected:
            found.append(("bayes_toy_limits", "limits of background toys", plots.plot_toy_limits))
    if isinstance(result, FitResult):
        found += _of_fit(result)
    if isinstance(result, IntervalResult):
        found.append(("interval", "Feldman-Cousins interval", plots.plot_interval))
    if isinstance(result, CoverageResult):
        found.append(("coverage", "coverage", plots.plot_coverage))
    if isinstance(result, GlobalP0Result):
        found.append(("global_p0", "p-values", partial(plots.plot_global_p0, unit=unit)))
    return [
        Entry(f"{name}_{stem(result)}", f"{result.name}: {what}", partial(draw, result), [result])
        for name, what, draw in found
    ]


def _of_fit(result: FitResult) -> list[tuple[str, str, Callable[[Any], Figure]]]:
    candidates: list[tuple[object, str, str, Callable[[Any], Figure]]] = [
        (result.profile.mu, "nll_profile", "likelihood profile", plots.plot_profile),
        (pulled(result), "pulls", "pulls and constraints", plots.plot_pulls),
        (result.correlated[1:], "correlations", "correlations", plots.plot_correlations),
        (result.impacts, "impacts", "impacts", plots.plot_impacts),
        (result.group_impacts, "group_impacts", "impacts by group", plots.plot_group_impacts),
        (True, "yields_prefit", "pre-fit yields", partial(plots.plot_yields, postfit=False)),
        (True, "yields_postfit", "post-fit yields", plots.plot_yields),
    ]
    return [candidate[1:] for candidate in candidates if candidate[0]]


def of_templates(
    stored: StoredTemplates, mass: float | None, blind: bool, unit: str | None
) -> list[Entry]:
    entries = []
    for spectrum in stored.spectra:
        kinds = {"densities": plots.plot_densities} if spectrum.background_curves else {}
        for kind, draw in (kinds | {"templates": plots.plot_templates}).items():
            name = f"{kind}_{files.safe_name(spectrum.name)}" if stored.spectra[1:] else kind
            entries.append(
                Entry(name, f"{spectrum.name}: {kind}", partial(draw, spectrum, mass, blind, unit))
            )
    return entries


def of_scans(
    results: Sequence[Result],
    *,
    compare: Sequence[Result] = (),
    compare_label: str = "Alternative",
    cross_sections: CrossSections | None = None,
    unit: str | None = None,
) -> list[Entry]:
    """Curves and contours over many results."""
    parts, others = _slices(results), _slices(compare)
    entries: list[Entry] = []
    for part in parts:
        if len(part.axes) == 2:
            entries += _contour(part, unit)
            continue
        first = part.results[0]
        options: dict[str, Any] = {"label": part.axes[0], "unit": unit}
        if first.command in _CURVES:
            kind, caption, plot = _CURVES[first.command]
            entries.append(_entry(part, kind, caption, partial(plot, part.results, **options)))
        if first.command not in ("limits", "bayes"):
            continue
        curve, limits = entries[-1], partial(plots.plot_limits, **options)
        if cross_sections and any(cross_sections.scales(part.results, part.axes[0])):
            draw = partial(plots.plot_cross_sections, part.results, cross_sections, **options)
            caption = f"{curve.caption}, as cross sections"
            entries.append(Entry(CROSS_SECTION + curve.name, caption, draw, part.results))
        for other in _counterparts(part, others, settings_key):
            draw = partial(limits, part.results, other.results, compare_label)
            caption = f"{curve.caption}, compared with {compare_label}"
            entries.append(Entry(COMPARED + curve.name, caption, draw, part.results))
        for other in _counterparts(part, parts, _question) if first.command == "bayes" else []:
            name = "Bayesian" if first.prior == "flat" else f"Bayesian, {first.prior}"
            draw = partial(limits, other.results, part.results, name)
            entry = _entry(part, "bayes_over_cls", "Bayesian limits over CLs limits", draw)
            entries.append(replace(entry, results=part.results + other.results))
    return entries


_CURVES: dict[str, tuple[str, str, Callable[..., Figure]]] = {
    "limits": ("limit", "CLs limits", plots.plot_limits),
    "bayes": ("bayes_limit", "Bayesian limits", plots.plot_limits),
    "cls": ("cls", "CLs", plots.plot_cls_curve),
    "p0": ("p0", "Local p-values", plots.plot_p0),
}


def _slices(results: Sequence[Result]) -> list[Slice[Any]]:
    return [part for family in families(results) for part in slices(family)]


def _question(result: Result) -> object:
    """Equal for CLs and Bayesian limits on the same data at the same level."""
    settings = result.provenance.settings
    data = settings.asimov, settings.inject, settings.control_regions
    return result.command in ("limits", "bayes"), settings.cl, data, search_key(result)


def _counterparts(
    part: Slice[Any], others: list[Slice[Any]], key: Callable[[Result], object]
) -> list[Slice[Any]]:
    """The first other curve over the same coordinate with the same key, if there is one."""
    first = part.results[0]
    commands = {"limits"} if key is _question else {first.command}
    return [
        other
        for other in others
        if (other.axes, other.held, key(other.results[0])) == (part.axes, part.held, key(first))
        and other.results[0].command in commands
    ][:1]


def _contour(part: Slice[Any], unit: str | None) -> Iterator[Entry]:
    if (command := part.results[0].command) in ("limits", "bayes", "cls"):
        note = ", ".join(f"{name} = {value}" for name, value in part.held)
        draw = partial(plots.plot_contour, part.results, labels=part.axes, unit=unit, note=note)
        yield _entry(part, f"contour_{_CURVES[command][0]}", "Exclusion contour", draw)


def _entry(part: Slice[Any], kind: str, caption: str, draw: Callable[[], Figure]) -> Entry:
    first = part.results[0]
    name = ".".join([f"{kind}_{part.name}", *variant(first)])
    caption = f"{caption} against {' and '.join(part.axes)} ({wording.method(first)})"
    return Entry(files.safe_name(name), caption, draw, part.results)
