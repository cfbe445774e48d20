"""Figures as files."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from sdsearch import files
from sdsearch.present import catalogue
from sdsearch.present.catalogue import Entry
from sdsearch.present.figures.style import rendered
from sdsearch.present.series import distinct
from sdsearch.results.base import Result

FORMATS = ("pdf", "png")
FEW = 3
"""Of more results than this, only the curves and contours are drawn unasked."""


def write_figures(
    results: Sequence[Result], output_dir: Path, formats: Sequence[str] = FORMATS
) -> list[Path]:
    """Draw what a command shows of its new results, into output_dir/plots."""
    entries = catalogue.of_scans(results)
    if len(results) <= FEW:
        entries += [e for result in results for e in catalogue.of_result(result, everything=False)]
    return write_entries(entries, output_dir, formats)


def write_entries(
    entries: Sequence[Entry],
    output_dir: Path,
    formats: Sequence[str] = FORMATS,
    progress: Callable[[Sequence[Entry]], Iterable[Entry]] = iter,
) -> list[Path]:
    paths = []
    names = distinct(entry.name for entry in entries)
    for entry, name in zip(progress(entries), names, strict=True):
        figure = entry.draw()
        for suffix in formats:
            paths.append(Path(output_dir) / "plots" / f"{name}.{suffix}")
            files.write_atomic(paths[-1], rendered(figure, suffix))
            figure.set_layout_engine("none")
    return paths
