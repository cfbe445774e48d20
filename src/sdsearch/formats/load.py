"""From sources and options to checked models: the one way in, for every format."""

import gc
import re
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
from sdsearch.formats.archives import File
from sdsearch.formats.document import STDIN, Document, parse_json, read_document, read_source
from sdsearch.formats.loaded import Workspace
from sdsearch.formats.locate import NamedSource, built_files, built_grid, named_sources
from sdsearch.formats.problems import ProblemsError
from sdsearch.formats.question import Question, ask
from sdsearch.formats.workspace.loading import WorkspaceReader
from sdsearch.formats.workspace.patchset import PatchPoint, Patchset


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
    keyword_values: Mapping[str, object] | None = None,
    poi: str | None = None,
    fix: Mapping[str, float] | None = None,
    blind: bool = False,
    control_regions: Sequence[str] = (),
    blind_but_for: Sequence[str] | None = None,
    need_poi: bool = True,
    whole_grid: bool = False,
) -> Outcomes:
    """Each workspace or signal point in turn. Faults of the whole call are raised at once.

    A source is a path, "-" for standard input, a dict, or a `Workspace` that is loaded already.
    With none, the built workspaces are meant. Of a built grid, that is every point if a POI is
    needed or `whole_grid` is set, and otherwise the background alone. `blind_but_for` gives the
    regions of a blind fit to real data, as `Question.fit_regions` describes.
    """
    refuse_if(isinstance(sources, list) and not sources, "The list of sources is empty.")
    sources, patches, points = several(sources), _patch_list(patches), several(points)
    masses = () if mass is None else several(mass)
    directory = Path(workspace_dir)
    if sources:
        refuse_if(
            directory != Path("workspaces"),
            "--workspace-dir has no effect if a file is named. Leave one of them out.",
        )
    elif not masses and patchset is None and (grid := built_grid(directory)):
        sources, patchset = grid[:1], grid[1] if need_poi or whole_grid or points else None
    else:
        sources, masses = tuple(built_files(directory, masses)), ()
    refuse_if(points and patchset is None, "--point needs --patchset.")
    refuse_if(control_regions and not blind, "--control-region needs --asimov.")
    refuse_if(
        patchset is not None and len(sources) != 1,
        "--patchset needs exactly one workspace: the one that it was made for.",
    )
    refuse_if(
        sum(isinstance(each, str) and each == STDIN for each in (*sources, *patches, patchset)) > 1,
        "Standard input (-) can be read only once.",
    )
    question = Question(poi, need_poi, fix or {}, blind, several(control_regions), blind_but_for)
    reader = _Reader(
        question,
        WorkspaceReader(question, measurement, patches),
        {word: str(value) for word, value in (keyword_values or {}).items()},
        for_workspaces=_given(
            {"--patch": patches, "--patchset": patchset, "--measurement": measurement}
        ),
        for_cards=_given({"--mass": masses, "--keyword-value": keyword_values}),
    )
    requests = named_sources(sources, masses)
    if patchset is None:
        items = (_attempt(each.name, partial(reader.read, each), question) for each in requests)
        return Outcomes(len(requests), items)
    signals = Patchset(read_document(patchset, "patchset"))
    chosen, background = signals.select(points), reader.open(sources[0])
    assert isinstance(background, Document)  # Any other source has refused the patchset.
    signals.verify(background)

    def read_point(point: PatchPoint) -> Workspace:
        workspace = reader.workspaces.read(background, point.name, point)
        return replace(workspace, in_grid=len(chosen) > 1)

    items = (_attempt(point.name, partial(read_point, point), question) for point in chosen)
    return Outcomes(len(chosen), _merge_if_all_fail_alike(items, requests[0].name))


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


def _given(options: Mapping[str, object]) -> list[str]:
    return [flag for flag, value in options.items() if value not in (None, (), {})]


@dataclass(frozen=True)
class _Reader:
    """Tells the formats apart, and refuses the options that a format has no use for."""

    question: Question
    workspaces: WorkspaceReader
    keywords: Mapping[str, str]
    for_workspaces: list[str]
    """The given flags that only a pyhf workspace can honour."""
    for_cards: list[str]

    def open(self, source: Any) -> Workspace | Document | File:
        """A model that is built already, a parsed pyhf workspace, or the text of a datacard."""
        refuse_if(
            hasattr(source, "logpdf"),
            "A pyhf.Model needs its data. Pass sdsearch.load(model, data=data) in its place.",
        )
        refuse_if(isinstance(source, Real), f"{source!r:.20} is no source. For a mass, use --mass.")
        if isinstance(source, Workspace):
            _refuse(self.for_workspaces + self.for_cards, "a model that is built already")
            return source
        file = read_source(source, "workspace")
        if _is_datacard(file.content):
            _refuse(self.for_workspaces, f"a datacard, such as {file.label}")
            return file
        document = parse_json(file)
        _refuse(self.for_cards, f"a pyhf workspace that is named, such as {file.label}")
        return document

    def read(self, request: NamedSource) -> Workspace:
        opened = self.open(request.source)
        if isinstance(opened, Workspace):
            return replace(opened, name=request.name)
        if isinstance(opened, Document):
            return self.workspaces.read(opened, request.name)
        from sdsearch.formats.card import workspace_of_card

        return workspace_of_card(opened, request, self.keywords, self.question)


def _refuse(flags: list[str], what: str) -> None:
    if flags:
        raise UsageError(f"{flags[0]} has no effect on {what}. Leave it out.")


def _is_datacard(content: bytes) -> bool:
    # JSON need not import the card reader. A card's title may begin with a bracket too.
    if re.match(rb'\s*(\{|\[\s*[][{"])', content[:100]):
        return False
    from sdsearch.formats.datacard.reading import is_datacard

    return is_datacard(content)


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
