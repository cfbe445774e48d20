"""Figures as files, drawn in parallel where there are many."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from sdsearch.execution.processes import in_processes
from sdsearch.execution.progress import Progress
from sdsearch.execution.workers import available_cores
from sdsearch.present import catalogue
from sdsearch.present.catalogue import Detail, PlannedFigure
from sdsearch.present.current import CurrentResults, current_results
from sdsearch.present.options import PublishOptions
from sdsearch.present.series import distinct
from sdsearch.results.base import Result
from sdsearch.results.identity import identity
from sdsearch.results.store import ResultStore
from sdsearch.writer import Output, file_digest

FOLDER = "plots"
FORMATS = ("pdf", "png")
FEW = 3
"""Of more results than this, only the curves and contours are drawn unasked."""
FIGURES_PER_PROCESS = 4
"""Starting a process and importing Matplotlib there costs about as much as this many figures."""
_OVERLAID = {"limits": ["bayes"], "cls": ["bayes"], "bayes": ["limits", "cls"]}


def draw_new(store: ResultStore, results: Sequence[Result], jobs: int | None) -> list[Path]:
    """Draw results that were just stored, and each curve or contour that they are a part of."""
    new, command = {identity(store.placed(result)) for result in results}, results[0].command
    current = current_results(store, commands=[command, *_OVERLAID.get(command, [])])
    fresh = {id(result): result for result in current.results if identity(result) in new}
    scans = catalogue.of_scans(current.results)
    entries = [entry for entry in scans if any(id(result) in fresh for result in entry.results)]
    if len(results) <= FEW:
        entries += [e for r in fresh.values() for e in catalogue.of_result(r, Detail.FEW)]
    return write_figures(current, entries, PublishOptions(jobs=jobs, progress=True))


def write_figures(
    current: CurrentResults, entries: Sequence[PlannedFigure], options: PublishOptions
) -> list[Path]:
    paths, outputs = [], current.store.outputs
    names = distinct(entry.name for entry in entries)
    drawn = render(entries, FORMATS, options.jobs, options.progress)
    for images, entry, name in zip(drawn, entries, names, strict=True):
        shows = current.digests(entry.results)
        if entry.file:
            shows[current.store.name_of(entry.file)] = file_digest(entry.file) or ""
        for suffix, image in zip(FORMATS, images, strict=True):
            path = f"{FOLDER}/{name}.{suffix}"
            paths.append(outputs.write(path, Output(image, shows), force=options.force))
    return paths


def render(
    entries: Sequence[PlannedFigure],
    formats: Sequence[str],
    jobs: int | None = None,
    progress: bool = False,
    dpi: int = 150,
) -> Iterator[list[bytes]]:
    """Each figure's files, in order. Matplotlib holds the GIL, so this takes processes."""
    processes = min(jobs or available_cores(), len(entries) // FIGURES_PER_PROCESS)
    draw = partial(_files, formats=formats, dpi=dpi)
    if processes > 1:
        images: Iterator[list[bytes]] = in_processes(draw, entries, processes)
    else:
        images = map(draw, entries)
    return Progress(progress).over(images, "Drawing", len(entries), "figures")


def _files(entry: PlannedFigure, formats: Sequence[str], dpi: int) -> list[bytes]:
    from sdsearch.present.figures.canvas import rendered

    figure, images = entry.draw(), []
    for suffix in formats:
        images.append(rendered(figure, suffix, dpi))
        figure.set_layout_engine("none")
    return images
