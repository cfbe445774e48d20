"""From sources and options to checked models: the one way in, for every format."""

import gc
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from numbers import Real
from os import PathLike
from pathlib import Path
from typing import Any

from sdsearch.declaring import several
from sdsearch.errors import SdsearchError, UsageError, refuse_if
from sdsearch.formats.document import STDIN, parse, read_document, read_source
from sdsearch.formats.loaded import Workspace
from sdsearch.formats.locate import built_files, built_grid, distinct_names
from sdsearch.formats.problems import ProblemsError
from sdsearch.formats.question import Question, ask
from sdsearch.formats.workspace.loading import WorkspaceReader
from sdsearch.formats.workspace.patchset import Patchset, Point


@dataclass(frozen=True)
class Failure:
    """A file or signal point that gave no result."""

    name: str
    error: SdsearchError


@dataclass(frozen=True)
class Outcomes:
    """Workspaces that are each read when their turn comes."""

    count: int
    items: Iterator[Workspace | Failure]

    def __iter__(self) -> Iterator[Workspace | Failure]:
        return self.items


def load_all(
    sources: Any = (),
    *,
    mass: float | Sequence[float] | None = None,
    workspace_dir: str | PathLike[str] = "workspaces",
    patches: Sequence[Any] = (),
    patchset: Any = None,
    points: Sequence[str] = (),
    measurement: str | None = None,
    poi: str | None = None,
    fix: Mapping[str, float] | None = None,
    blind: bool = False,
    control_regions: Sequence[str] = (),
    need_poi: bool = True,
    whole_grid: bool = False,
) -> Outcomes:
    """Each workspace or signal point in turn. Faults of the whole call are raised at once.

    A source is a path, "-" for standard input, a dict, or a `Workspace` that is loaded already.
    With none, the built workspaces are meant. Of a built grid, that is every point if a POI is
    needed or `whole_grid` is set, and otherwise the background alone.
    """
    refuse_if(isinstance(sources, list) and not sources, "The list of sources is empty.")
    sources, patches, points = several(sources), _patch_list(patches), several(points)
    masses = () if mass is None else several(mass)
    directory = Path(workspace_dir)
    if sources:
        refuse_if(masses, "--mass chooses among the built workspaces. Leave it out, or the file.")
        refuse_if(
            directory != Path("workspaces"),
            "--workspace-dir has no effect if a file is named. Leave one of them out.",
        )
    elif not masses and patchset is None and (grid := built_grid(directory)):
        sources, patchset = grid[:1], grid[1] if need_poi or whole_grid or points else None
    refuse_if(points and patchset is None, "--point needs --patchset.")
    refuse_if(control_regions and not blind, "--control-region needs --asimov.")
    refuse_if(
        patchset is not None and len(sources or masses) != 1,
        "--patchset needs exactly one workspace: the one that it was made for.",
    )
    refuse_if(
        sum(isinstance(each, str) and each == STDIN for each in (*sources, *patches, patchset)) > 1,
        "Standard input (-) can be read only once.",
    )
    sources = sources or built_files(directory, masses)
    for_json = {"--patch": patches, "--patchset": patchset, "--measurement": measurement}
    given = [flag for flag, value in for_json.items() if value not in (None, ())]
    for source in sources:
        refuse_if(
            hasattr(source, "logpdf"),
            "A pyhf.Model needs its data. Pass sdsearch.load(model, data=data) in its place.",
        )
        refuse_if(isinstance(source, Real), f"{source!r:.20} is no source. For a mass, use --mass.")
        if given and isinstance(source, Workspace):
            raise UsageError(
                f"{given[0]} applies as a pyhf workspace is read, so it cannot change a model that "
                "is built already. Leave it out, or give the workspace itself."
            )

    question = Question(poi, need_poi, fix or {}, blind, several(control_regions))
    reader, names = WorkspaceReader(question, measurement, patches), distinct_names(sources)
    if patchset is None:
        items = (
            _attempt(name, partial(_read, source, name, reader), question)
            for source, name in zip(sources, names, strict=True)
        )
        return Outcomes(len(sources), items)
    signals = Patchset(read_document(patchset, "patchset"))
    chosen, background = signals.select(points), read_document(sources[0], "workspace")
    signals.verify(background)

    def read_point(point: Point) -> Workspace:
        return replace(reader.read(background, point.name, point), in_grid=len(chosen) > 1)

    items = (_attempt(point.name, partial(read_point, point), question) for point in chosen)
    return Outcomes(len(chosen), _merge_if_all_fail_alike(items, names[0]))


def load(source: Any = None, **options: Any) -> Workspace:
    """The one workspace that a source and the options of `load_all` select."""
    refuse_if(
        isinstance(source, list | tuple),
        "This works on one source, not on a list. Use sdsearch.each to run it on several.",
    )
    outcomes = load_all(() if source is None else [source], **options)
    first = next(iter(outcomes))
    if isinstance(first, Failure):
        raise first.error
    refuse_if(
        outcomes.count > 1,
        f"This works on one workspace, and there are {outcomes.count}. Choose one with "
        f"{'--point' if first.point else 'a file or one --mass'}, or use sdsearch.each.",
    )
    return first


def _patch_list(patches: Any) -> tuple[Any, ...]:
    """A list of operations is one patch, and not a list of patches."""
    items = several(patches)
    is_one = items and all(isinstance(item, Mapping) and "op" in item for item in items)
    return (list(items),) if is_one else items


def _read(source: Any, name: str, reader: WorkspaceReader) -> Workspace:
    if isinstance(source, Workspace):
        return replace(source, name=name)
    return reader.read(parse(read_source(source, "workspace")), name)


def _attempt(name: str, read: Callable[[], Workspace], question: Question) -> Workspace | Failure:
    # JSON has no cycles, and searching it for them would take a third of the loading time.
    collecting = gc.isenabled()
    gc.disable()
    try:
        return ask(read(), question)
    except UsageError:
        raise
    except SdsearchError as error:
        return Failure(name, error)
    finally:
        if collecting:
            gc.enable()


def _merge_if_all_fail_alike(
    outcomes: Iterator[Workspace | Failure], name: str
) -> Iterator[Workspace | Failure]:
    """A fault of the background or of the options is reported once, not once per point."""
    held: list[Failure] = []
    label, shared = "", None
    for outcome in outcomes:
        error = outcome.error if isinstance(outcome, Failure) else None
        if not isinstance(error, ProblemsError) or shared not in (None, error.problems):
            yield from chain(held, [outcome], outcomes)
            return
        held.append(Failure(outcome.name, error))
        label, shared = error.label, error.problems
    if shared and len(held) > 1:
        label = label.replace(f", point {held[-1].name}", f", all {len(held)} points")
        held = [Failure(name, ProblemsError(label, shared))]
    yield from held
