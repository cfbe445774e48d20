"""A result's identity: the question that it answers, and the names and captions that follow.

Two results have the same identity if they come from the same command on the same files, with the
same choices. How accurately the question was answered, and with which seed, is no part of it.
Nothing here looks at other results, so a name never depends on what else was run.
"""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from pydantic import BaseModel

from sdsearch.files import printable, safe_name, sha256
from sdsearch.results.base import InputFile, Result
from sdsearch.results.discovery import DiscoveryResult
from sdsearch.results.frequentist import GlobalP0Result

ACCURACY = frozenset({"toys", "toys_b", "precision", "max_toys", "seed", "sampling"})
"""The fields of `Settings` that change only a result's Monte Carlo error. All others name it."""
ARGUMENTS = (
    "prior", "prior_min", "test_poi", "true_poi", "groups", "background_only", "fit_regions",
    "blind",
)  # fmt: skip
"""The fields in which a result records the arguments of its own command."""
BUILD_FOLDER = "workspaces"
MODEL_ROLES = ("workspace", "datacard")

_USUAL = {"prior": "flat", "test_poi": 1.0}
"""The defaults of the arguments that results always state."""
_WORDING = {
    "calctype": ("{}", ""),
    "engine": ("{}", "{} engine"),
    "asimov": ("asimov", ""),
    "control_regions": ("control+{}", "data in {}"),
    "inject": ("inject{}", "injected signal {}"),
    "cl": ("cl{}", ""),
    "fix": ("fix+{}", "fixed {}"),
    "prior": ("{}", ""),
    "prior_min": ("min{}", ""),
    "test_poi": ("poi{}", ""),
    "true_poi": ("true{}", "true values {}"),
    "background_only": ("background-only", ""),
    "fit_regions": ("fit+{}", "fitted to {}"),
}
"""How a choice reads in a file name and in a caption, in the order of both. An empty caption is
one that `present.wording` writes for every result. An unlisted choice goes by its own name."""
_NUMBER = re.compile(r"\d+(?:\.\d+)?(?:e[+-]?\d+)?")
_BUILT = re.compile(rf"(mass_-?({_NUMBER.pattern}|M)|background)\.json")
_BUILT_WORKSPACE, _BUILT_PATCHSET = (
    PurePosixPath(BUILD_FOLDER, name) for name in ("workspace.json", "patchset.json")
)
_LIKE_A_TAG = re.compile(r"\+\D|\.(asimov|asymptotics|pyhf|new|in-|(cl|poi|inject|true|mass)\d)")
_LONGEST_WORD = 40


class Tag(NamedTuple):
    """One way in which a question departs from the default."""

    word: str
    """For file names."""
    phrase: str
    """For captions."""
    choice: str = ""
    """The setting or argument that it stands for, if any."""


@dataclass(frozen=True)
class Series:
    """What the results of one table or curve share: everything but the mass or signal point."""

    changes: tuple[str, ...]
    """The patches by name, or a datacard's keyword values."""
    source: tuple[Tag, ...]
    """Which folder, patchset, patches, measurement and POI the models came from."""
    choices: tuple[Tag, ...]
    """The settings and arguments that are not the defaults."""

    def file_name(self, start: str) -> str:
        """Such as limit_vs_mass+what_if.in-other.cl90, without a suffix."""
        words = [tag.word for tag in (*self.source, *self.choices)]
        return safe_name(".".join(["+".join([start, *self.changes]), *words]))

    @property
    def phrases(self) -> list[str]:
        changed = [f"with {change}" for change in self.changes]
        return [*changed, *(tag.phrase for tag in (*self.choices, *self.source) if tag.phrase)]


@dataclass(frozen=True)
class Identity:
    command: str
    subject: str
    """The name of the workspace file, signal point or discovery region."""
    own: Series
    """What sets it apart from other results on a subject of that name."""
    series: Series

    @property
    def stem(self) -> str:
        """The name of the result's file, and the end of the name of any figure about it."""
        return self.own.file_name(self.subject)

    @property
    def name(self) -> str:
        return "+".join([self.subject, *self.own.changes])


def identity(result: Result) -> Identity:
    """The question that a result answers."""
    inputs, choices = result.provenance.inputs, tuple(_choices(result))
    models = [source for source in inputs if source.role in MODEL_ROLES]
    patchset = next((source for source in inputs if source.role == "patchset"), None)
    path = project_path(models[0]) if models and not patchset else None
    name = result.local[0].name if isinstance(result, GlobalP0Result) else result.name
    subject, *changes = name.split("+")
    own: list[Tag] = []  # Where this result's model came from
    shared: list[Tag] = []  # Where the models of its whole scan came from
    if patchset:
        # A patchset states the digest of its background, so that file needs no tag.
        own = shared = _file_tags(patchset)
        if project_path(patchset) == _BUILT_PATCHSET:
            own, shared = [Tag("patchset", "")], []
    elif path:
        # The loader renames a file that shares its name with another one of the same call.
        subject, changes = _stem(path), changes[path.name.count("+") :]
        own, shared = _folder_tags(path), _scan_tags(path, result.mass)
        if result.mass is not None and _without_mass(path, result.mass) == path:
            own = [*own, Tag(f"mass{result.mass:.12g}", f"mass {result.mass:.12g}")]
    else:
        own = [_digest_tag(models[0].sha256 if models else result.provenance.workspace_digest)]
    if isinstance(result, GlobalP0Result):
        subject = "global"
        own = [*(shared if patchset or path else own), _points_tag(result, models)]
    if isinstance(result, DiscoveryResult):
        usual = path and (path == _BUILT_WORKSPACE or (path.name == "background.json" and not own))
        shared = [] if usual else [Tag(subject, subject), *own]
        subject = f"{subject}.{result.region}"
    patches = [source for source in inputs if source.role == "patch"]
    changes, chosen = _measurement_and_poi(result, changes, patches)
    own_series, series = (
        Series(tuple(changes), (*tags, *_patch_tags(patches), *chosen), choices)
        for tags in (own, shared)
    )
    return Identity(result.command, subject, own_series, series)


def built_series(folder: str) -> Series:
    """What names the figures of the distributions that were built into a folder."""
    return Series((), tuple(_folder_tags(PurePosixPath(folder, "mass_M.json"))), ())


def arguments(result: Result) -> dict[str, Any]:
    """The arguments of a result's own command that were not left at their defaults."""
    given = {name: value for name, value in changed_fields(result) if name in ARGUMENTS}
    if getattr(result, "prior_min_is_default", False):  # It then differs from mass to mass.
        given.pop("prior_min", None)
    return given


def changed_fields(record: BaseModel) -> Iterator[tuple[str, Any]]:
    for name, field in type(record).model_fields.items():
        value = getattr(record, name)
        default = _USUAL.get(name, field.get_default(call_default_factory=True))
        if value != default and (value or not field.is_required() or name in _USUAL):
            yield name, value


def _choices(result: Result) -> Iterator[Tag]:
    settings = changed_fields(result.provenance.settings)
    given = {name: value for name, value in settings if name not in ACCURACY} | arguments(result)
    if "cl" in given:
        given["cl"] *= 100
    for name in [*(name for name in _WORDING if name in given), *sorted(given.keys() - _WORDING)]:
        value, slot = given[name], "" if given[name] is True else "{}"
        usual = f"{name}+{slot}".rstrip("+"), f"{name} {slot}".strip()
        word, phrase = _WORDING.get(name, (usual[0].replace("_", "-"), usual[1].replace("_", " ")))
        word = word.format(_spelt(value, "+", "_"))
        if len(word) > _LONGEST_WORD:
            word = f"{word[: _LONGEST_WORD - 9]}-{_short_hash(word)}"
        yield Tag(word, phrase.format(_spelt(value, ", ", " = ")), name)


def _spelt(value: Any, comma: str, equals: str) -> str:
    """The order in which repeated options were given does not matter."""
    if isinstance(value, Mapping):
        return comma.join(
            f"{k}{equals}{_spelt(v, comma, equals)}" for k, v in sorted(value.items())
        )
    if isinstance(value, list | tuple | set | frozenset):
        return comma.join(_spelt(item, comma, equals) for item in sorted(set(value)))
    return f"{value:.12g}" if isinstance(value, float) else str(value)


def project_path(source: InputFile) -> PurePosixPath | None:
    """An input's path from the project's directory, or None if it was not read from a file."""
    if not source.path:
        return None
    path = source.project_path or Path(os.path.relpath(source.path)).as_posix()
    return PurePosixPath(path, (source.member or "").lstrip("/"))


def _stem(path: PurePosixPath) -> str:
    """A file called ws.asimov.json must not get the name of a blind result on ws.json."""
    stem = path.name.removesuffix(".json")
    return f"{stem}-{_short_hash(stem)}" if _LIKE_A_TAG.search(stem) else stem


def _folder_tags(path: PurePosixPath) -> list[Tag]:
    """Built workspaces are usually in workspaces/, and other files in the project's directory."""
    folder = path.parent
    if str(folder) == (BUILD_FOLDER if _BUILT.fullmatch(path.name) else "."):
        return []
    word = "+".join(folder.parts) or "project"
    if ".." in folder.parts or len(word) > _LONGEST_WORD or "+" in str(folder):
        word = f"{folder.name.strip('.')}-{_short_hash(str(folder))}".lstrip("-")
    shown = str(folder)
    if len(shown) > _LONGEST_WORD:
        shown = f"…/{folder.name} ({_short_hash(shown)})"
    return [Tag(f"in-{word}", f"from {shown}" + "/" * (shown == str(folder)))]


def _without_mass(path: PurePosixPath, mass: float) -> PurePosixPath:
    def replace(number: re.Match[str]) -> str:
        return "M" if float(number[0]) == abs(mass) else number[0]

    if _BUILT.fullmatch(path.name) and path.name.startswith("mass_"):
        return path.with_name("mass_M.json")
    return PurePosixPath(_NUMBER.sub(replace, str(path)))


def _scan_tags(path: PurePosixPath, mass: float | None) -> list[Tag]:
    """Files make a scan if their paths differ only in the mass, as in cards/125/card.txt."""
    if mass is None:
        return [] if path == _BUILT_WORKSPACE else _folder_tags(path)
    pattern = _without_mass(path, mass)
    named = [] if _BUILT.fullmatch(pattern.name) else [Tag(_stem(pattern), pattern.name)]
    return [*named, *_folder_tags(pattern)]


def _file_tags(patchset: InputFile) -> list[Tag]:
    if (path := project_path(patchset)) is None:
        return [_digest_tag(patchset.sha256)]
    return [Tag(_stem(path), f"points of {path.name}"), *_folder_tags(path)]


def _patch_tags(patches: Sequence[InputFile]) -> Iterator[Tag]:
    """Tags for the patches that their names do not identify, such as those in other folders."""
    for number, patch in enumerate(patches, start=1):
        path = project_path(patch)
        tags = _folder_tags(path) if path else [_digest_tag(patch.sha256)]
        if path and (path.suffix != ".json" or "+" in path.name or _LIKE_A_TAG.search(path.stem)):
            tags = [Tag(path.name, path.name), *tags]
        which = f"patch{number}" if patches[1:] else "patch"
        yield from (Tag(f"{which}-{tag.word}", f"{which} {tag.phrase}") for tag in tags)


def _measurement_and_poi(
    result: Result, changes: list[str], patches: Sequence[InputFile]
) -> tuple[list[str], list[Tag]]:
    """Take a chosen measurement and POI out of the `changes` in a name, and make them tags.

    A result's name lists the patches, then any chosen measurement, and then any chosen POI.
    """
    of_patches = sum(1 + Path(each.member or each.path).name.count("+") for each in patches)
    tags: list[Tag] = []
    for label, value in (("POI", result.poi), ("measurement", result.provenance.measurement)):
        words, choice = printable(value).split("+"), label.lower()
        if changes[of_patches:][-len(words) :] == words:
            changes = changes[: -len(words)]
            tags.insert(0, Tag(f"{choice}+{value}", f"{label} {printable(value)}", choice))
    return changes, tags


def _digest_tag(digest: str) -> Tag:
    return Tag(digest[:8], f"input {digest[:8]}")


def _points_tag(result: GlobalP0Result, models: Sequence[InputFile]) -> Tag:
    """A tag for the set of points over which a global p-value was computed."""
    places = sorted(str(project_path(model) or model.sha256) for model in models)
    count, digest = (
        len(result.local),
        _short_hash(repr((places, sorted(p.name for p in result.local)))),
    )
    return Tag(f"over{count}-{digest}", f"over {count} points ({digest})")


def _short_hash(text: str) -> str:
    return sha256(text.encode(errors="replace"))[:6]
