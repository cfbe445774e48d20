"""From sources and options to checked models: the one way in, for every format."""

import gc
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from numbers import Real
from pathlib import Path
from typing import Any

from sdsearch.declaring import several
from sdsearch.errors import SdsearchError, UsageError, refuse_if
from sdsearch.formats.archives import File
from sdsearch.formats.document import STDIN, Document, parse_json, read_document, read_source
from sdsearch.formats.loaded import Workspace
from sdsearch.formats.locate import NamedSource, built_files, built_grid, named_sources
from sdsearch.formats.problems import ProblemsError
from sdsearch.formats.purpose import Purpose, prepared
from sdsearch.formats.selection import Selection
from sdsearch.formats.workspace.loading import WorkspaceReader
from sdsearch.formats.workspace.patchset import PatchPoint, Patchset


@dataclass(frozen=True)
class Failure:
    """A file or signal point that gave no result."""

    name: str
    error: SdsearchError


@dataclass(frozen=True)
class Workspaces:
    """Workspaces that are each read when their turn comes."""

    count: int
    items: Iterator[Workspace | Failure]

    def __iter__(self) -> Iterator[Workspace | Failure]:
        return self.items


def load_all(
    sources: Any, selection: Selection, purpose: Purpose, whole_grid: bool = False
) -> Workspaces:
    """Each workspace or signal point in turn. Faults of the whole call are raised at once.

    A source is a path, "-" for standard input, a dict, or a `Workspace` that is loaded already.
    With none, the built workspaces are meant. Of a built grid, that is every point if a POI is
    needed or `whole_grid` is set, and otherwise the background alone.
    """
    refuse_if(isinstance(sources, list) and not sources, "The list of sources is empty.")
    sources, patches = several(sources), _patch_list(selection.patches)
    patchset, points = selection.patchset, selection.points
    masses = () if selection.mass is None else several(selection.mass)
    directory = Path(selection.workspace_dir)
    if sources:
        refuse_if(
            directory != Path("workspaces"),
            "--workspace-dir has no effect if a file is named. Leave one of them out.",
        )
    elif not masses and patchset is None and (grid := built_grid(directory)):
        sources, patchset = grid[:1], grid[1] if purpose.need_poi or whole_grid or points else None
    else:
        sources, masses = tuple(built_files(directory, masses)), ()
    refuse_if(points and patchset is None, "--point needs --patchset.")
    refuse_if(
        patchset is not None and len(sources) != 1,
        "--patchset needs exactly one workspace: the one that it was made for.",
    )
    refuse_if(
        sum(isinstance(each, str) and each == STDIN for each in (*sources, *patches, patchset)) > 1,
        "Standard input (-) can be read only once.",
    )
    reader = _Reader(replace(selection, mass=masses, patches=patches, patchset=patchset), purpose)
    named = named_sources(sources, masses)
    if patchset is None:
        items = (_attempt(each.name, partial(reader.read, each), purpose) for each in named)
        return Workspaces(len(named), items)
    signals = Patchset(read_document(patchset, "patchset"))
    chosen, background = signals.select(points), reader.open(sources[0])
    assert isinstance(background, Document)  # Any other source has refused the patchset.
    signals.verify(background)

    def read_point(point: PatchPoint) -> Workspace:
        workspace = reader.workspaces.read(background, point.name, point)
        return replace(workspace, in_grid=len(chosen) > 1)

    items = (_attempt(point.name, partial(read_point, point), purpose) for point in chosen)
    return Workspaces(len(chosen), _merge_if_all_fail_alike(items, named[0].name))


def loaded(outcome: Workspace | Failure) -> Workspace:
    if isinstance(outcome, Failure):
        raise outcome.error
    return outcome


def load(
    source: Any, selection: Selection = Selection(), purpose: Purpose = Purpose()
) -> Workspace:
    """The one workspace that the arguments of `load_all` select."""
    refuse_if(
        isinstance(source, list | tuple),
        "This works on one source, not on a list. Use sdsearch.each to run it on several.",
    )
    outcomes = load_all(() if source is None else [source], selection, purpose)
    first = loaded(next(iter(outcomes)))
    refuse_if(
        outcomes.count > 1,
        f"This works on one workspace, and there are {outcomes.count}. Choose one with "
        f"{'--point' if first.point else 'a file or one --mass'}, or use sdsearch.each.",
    )
    return first


def _patch_list(items: Sequence[Any]) -> Sequence[Any]:
    """A list of operations is one patch, and not a list of patches."""
    is_one = items and all(isinstance(item, Mapping) and "op" in item for item in items)
    return [list(items)] if is_one else items


class _Reader:
    """Tells the formats apart, and refuses the options that a format has no use for."""

    def __init__(self, chosen: Selection, purpose: Purpose) -> None:
        self.purpose = purpose
        self.workspaces = WorkspaceReader(purpose, chosen.measurement, chosen.patches)
        self.keywords = {word: str(value) for word, value in chosen.keyword_values.items()}
        self.for_workspaces = {
            "--patch": chosen.patches,
            "--patchset": chosen.patchset,
            "--measurement": chosen.measurement,
        }
        self.for_cards = {"--mass": chosen.mass, "--keyword-value": self.keywords}

    def open(self, source: Any) -> Workspace | Document | File:
        """A model that is built already, a parsed pyhf workspace, or the text of a datacard."""
        refuse_if(
            hasattr(source, "logpdf"),
            "A pyhf.Model needs its data. Pass sdsearch.load(model, data=data) in its place.",
        )
        refuse_if(isinstance(source, Real), f"{source!r:.20} is no source. For a mass, use --mass.")
        if isinstance(source, Workspace):
            _refuse(self.for_workspaces | self.for_cards, "a model that is built already")
            return source
        file = read_source(source, "workspace")
        if _is_datacard(file.content):
            _refuse(self.for_workspaces, f"a datacard, such as {file.label}")
            return file
        document = parse_json(file)
        _refuse(self.for_cards, f"a pyhf workspace that is named, such as {file.label}")
        return document

    def read(self, named: NamedSource) -> Workspace:
        opened = self.open(named.source)
        if isinstance(opened, Workspace):
            return replace(opened, name=named.name)
        if isinstance(opened, Document):
            return self.workspaces.read(opened, named.name)
        from sdsearch.formats.card import workspace_of_card

        return workspace_of_card(opened, named, self.keywords, self.purpose)


def _refuse(options: Mapping[str, object], what: str) -> None:
    for flag, value in options.items():
        refuse_if(value not in (None, (), {}), f"{flag} has no effect on {what}. Leave it out.")


def _is_datacard(content: bytes) -> bool:
    # JSON need not import the card reader. A card's title may begin with a bracket too.
    if re.match(rb'\s*(\{|\[\s*[][{"])', content[:100]):
        return False
    from sdsearch.formats.datacard.reading import is_datacard

    return is_datacard(content)


def _attempt(name: str, read: Callable[[], Workspace], purpose: Purpose) -> Workspace | Failure:
    # Python's garbage collector would take a third of the time, and JSON has no cycles for it.
    collecting = gc.isenabled()
    gc.disable()
    try:
        return prepared(read(), purpose)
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
