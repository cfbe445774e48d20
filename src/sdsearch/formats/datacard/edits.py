"""The `nuisance edit` lines. Each acts on the lines above it."""

import math
import re
from collections.abc import Callable

from sdsearch.formats.datacard.card import Card, CardColumn, Derived, Entry, Line, Nuisance
from sdsearch.formats.datacard.entries import check_type, kappas, read_entry
from sdsearch.formats.problems import Findings
from sdsearch.spelling import suggest

LOG_NORMALS = ("lnN", "lnU")


def apply_edit(card: Card, line: Line, findings: Findings) -> None:
    command, *words = line.words[2:] or [""]
    if command not in _COMMANDS:
        raise line.error(f"there is no edit {command!r}. {suggest(command, _COMMANDS)}")
    action, form = _COMMANDS[command]
    if command == "rename" and len(words) < 4:
        action, form = _Edit.rename_everywhere, "OLD NEW"
    count = len(form.split())
    options = set(words[count:])
    if len(words) < count or not options <= {"ifexists", "addq", "overwrite", "p2n", "n2p"}:
        raise line.error(f"write it as: nuisance edit {command} {form}, with any options after it.")
    if action(_Edit(card, line, options), *words[:count]) or "ifexists" in options:
        return
    if command in ("rename", "freeze") or (command not in ("add", "changepdf") and words[1] != "*"):
        raise line.error("this edit matches nothing. Correct it, or end it with 'ifexists'.")
    findings.notes.append(f"The edit on line {line.number} changes nothing, as in Combine.")


class _Edit:
    """One `nuisance edit` line. Each of its commands returns whether it matched anything."""

    def __init__(self, card: Card, line: Line, options: set[str]) -> None:
        self.card, self.line, self.options = card, line, options

    def add(self, process: str, channel: str, name: str, kind: str, word: str) -> bool:
        check_type(self.line, kind)
        if kind == "gmN":
            raise self.line.error("an edit cannot add a gmN. Give it a line of its own.")
        entry = read_entry(self.line, word, kind, "the value")
        target, columns = self._target(name, kind), self._columns(process, channel)
        for column in columns:
            self._put(target, column, entry, self.options)
        return bool(columns) and entry not in (0, 1)

    def drop(self, process: str, channel: str, name: str) -> bool:
        systematics, columns = self._systematics(name), self._columns(process, channel)
        for systematic in systematics:
            for column in columns:
                systematic.entries.pop(column, None)
        return bool(systematics and columns)

    def rename_everywhere(self, old: str, new: str) -> bool:
        for systematic in self._called(old):
            systematic.old_names = dict.fromkeys(systematic.entries, old) | systematic.old_names
            systematic.name = new
        if measured := [each for each in self.card.measured if each.name == old]:
            for each in (*measured, *self.card.unconstrained):
                each.name = new if each.name == old else each.name  # type: ignore[attr-defined]
                if isinstance(each, Derived):
                    each.arguments = [new if name == old else name for name in each.arguments]
        return True

    def rename(self, process: str, channel: str, old: str, new: str) -> bool:
        systematics, columns = self._called(old), self._columns(process, channel)
        for source in systematics if new != old else ():
            same = [s for s in self.card.systematics if (s.name, s.type) == (new, source.type)]
            target = same[-1] if same else self._new(new, source.type)
            for column in columns:
                target.entries.pop(column, None)
                if column in source.entries:
                    target.entries[column] = source.entries.pop(column)
                    target.old_names[column] = source.old_names.get(column, old)
        return bool(systematics and columns)

    def changepdf(self, name: str, kind: str) -> bool:
        check_type(self.line, kind)
        for systematic in (systematics := self._systematics(name)):
            both_shapes = systematic.is_shape and kind.startswith("shape")
            if not (both_shapes or {kind, systematic.type} <= {*LOG_NORMALS}):
                raise self.line.error(
                    f"{systematic.name!r} cannot change from {systematic.type} to {kind}. Edit "
                    f"line {systematic.line.number} itself."
                )
            systematic.type = kind
        return bool(systematics)

    def merge(self, process: str, channel: str, kept: str, merged: str) -> bool:
        systematics, columns = self._log_normals(merged), self._columns(process, channel)
        for source in systematics:
            target = self._target(kept, source.type)
            for column in columns:
                self._put(target, column, source.entries.pop(column, 0.0), {"addq"})
        return bool(systematics and columns)

    def split(self, process: str, channel: str, old: str, *parts: str) -> bool:
        systematics, columns = self._log_normals(old), self._columns(process, channel)
        for source in systematics:
            used = [column for column in columns if source.entries.pop(column, 1) != 1]
            for name, word in zip(parts[:2], parts[2:], strict=True):
                entry = read_entry(self.line, word, source.type, f"the value of {name!r}")
                target = self._target(name, source.type)
                for column in used:
                    self._put(target, column, entry, {"overwrite"})
        return bool(systematics and columns)

    def freeze(self, name: str) -> bool:
        """As in Combine, a pattern that matches a free parameter leaves the others alone."""
        card, matches = self.card, self._matcher(name)
        free = [*card.flat, *(each.name for each in card.unconstrained)]
        constrained = [*(s.name for s in card.systematics), *(m.name for m in card.measured)]
        found = {*filter(matches, free)} or {*filter(matches, constrained)}
        card.frozen |= found
        return bool(found)

    def flip(self, process: str, channel: str, name: str) -> bool:
        if not self.options & {"p2n", "n2p"}:
            raise self.line.error("say which entries to flip: end it with p2n, n2p or both.")
        systematics, columns = self._log_normals(name), self._columns(process, channel)
        for systematic in systematics:
            for column in systematic.entries.keys() & columns:
                down, up = kappas(systematic.entries[column])
                if down != 1 and ("p2n" if down < 1 else "n2p") in self.options:
                    systematic.entries[column] = 1 / down, 1 / up
        return bool(systematics and columns)

    def _matcher(self, pattern: str) -> Callable[[str], object]:
        try:
            return re.compile(".*" if pattern == "*" else pattern).fullmatch
        except re.error as error:
            raise self.line.error(
                f"{pattern!r} is no regular expression ({error}). For any text, write .*"
            ) from None

    def _columns(self, process: str, channel: str) -> list[CardColumn]:
        """The columns that two regular expressions match. A + in the channel is a plain +."""
        is_process, is_channel = self._matcher(process), self._matcher(channel.replace("+", r"\+"))
        return [c for c in self.card.rates if is_process(c.process) and is_channel(c.channel)]

    def _systematics(self, pattern: str) -> list[Nuisance]:
        matches = self._matcher(pattern)
        return [each for each in self.card.systematics if matches(each.name)]

    def _log_normals(self, pattern: str) -> list[Nuisance]:
        for each in (systematics := self._systematics(pattern)):
            if each.type not in LOG_NORMALS:
                raise self.line.error(
                    f"this edit takes lnN and lnU, but {each.name!r} is {each.type}. Edit line "
                    f"{each.line.number} itself."
                )
        return systematics

    def _called(self, name: str) -> list[Nuisance]:
        names = [*(s.name for s in self.card.systematics), *(m.name for m in self.card.measured)]
        if name not in names:
            raise self.line.error(f"no line above is called {name!r}. {suggest(name, names)}")
        found = [each for each in self.card.systematics if each.name == name]
        if any(each.type == "gmN" for each in found):
            raise self.line.error(f"an edit cannot rename a gmN. Rename {name!r} on its own line.")
        return found

    def _new(self, name: str, kind: str) -> Nuisance:
        self.card.systematics.append(systematic := Nuisance(self.line, name, kind))
        return systematic

    def _target(self, name: str, kind: str) -> Nuisance:
        same = [each for each in self.card.systematics if each.name == name]
        for each in same:
            if each.type != kind:
                raise self.line.error(
                    f"{name!r} is {each.type} on line {each.line.number}, not {kind}. Rename one."
                )
        return same[-1] if same else self._new(name, kind)

    def _put(self, target: Nuisance, column: CardColumn, entry: Entry, options: set[str]) -> None:
        """Give a systematic an entry. In an edit, Combine reads both 0 and 1 as no entry."""
        if entry in (0, 1):
            return
        if (old := target.entries.get(column, 1)) != 1:
            if "addq" in options and target.type in LOG_NORMALS:
                down, up = map(self._in_quadrature, kappas(old), kappas(entry))
                entry = down, up
            elif "overwrite" not in options:
                raise self.line.error(
                    f"{target.name!r} already has an entry for {column}. End the edit with "
                    "'overwrite', or for a log-normal with 'addq'."
                )
        target.entries[column] = entry

    def _in_quadrature(self, one: float, other: float) -> float:
        a, b = math.log(one), math.log(other)
        if a * b < 0:
            raise self.line.error(
                f"the factors {one:g} and {other:g} go opposite ways, so they cannot be added in "
                "quadrature. Keep them as two systematics."
            )
        return math.exp(math.copysign(math.hypot(a, b), a + b))


_COMMANDS: dict[str, tuple[Callable[..., bool], str]] = {
    "add": (_Edit.add, "PROCESS CHANNEL NAME TYPE VALUE"),
    "drop": (_Edit.drop, "PROCESS CHANNEL NAME"),
    "rename": (_Edit.rename, "PROCESS CHANNEL OLD NEW"),
    "changepdf": (_Edit.changepdf, "NAME TYPE"),
    "merge": (_Edit.merge, "PROCESS CHANNEL KEPT MERGED"),
    "split": (_Edit.split, "PROCESS CHANNEL OLD NEW1 NEW2 VALUE1 VALUE2"),
    "freeze": (_Edit.freeze, "NAME"),
    "flip": (_Edit.flip, "PROCESS CHANNEL NAME"),
}
