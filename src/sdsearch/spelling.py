"""Names in messages: lists of them, near matches, likely typos, and names that are still free."""

import difflib
import itertools
import re
import unicodedata
from collections.abc import Callable, Iterable

_INDEX = re.compile(r"\d+|[CSV]R|(?<![A-Za-z])[A-Za-z](?![A-Za-z])|[A-Z]$")
"""The parts in which members of a family differ: JES_1 and JES_2, mu_W and mu_Z, SRA and CRB."""


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def some_of(names: Iterable[object], most: int = 4) -> str:
    """Such as "a, b and 3 more"."""
    shown = list(map(str, names))
    return ", ".join(shown[:most]) + f" and {len(shown) - most} more" * (len(shown) > most)


def listing(names: Iterable[object], most: int = 8) -> str:
    """As `some_of`, with each name in quotes."""
    return some_of(map(repr, names), most)


def claim(name: str, taken: set[str], key: Callable[[str], str] = str) -> str:
    """The name, numbered if its `key` is taken already. That of the answer is added to `taken`."""
    numbered = (f"{name}_{number}" for number in itertools.count(2))
    free = next(each for each in itertools.chain([name], numbered) if key(each) not in taken)
    taken.add(key(free))
    return free


def folded(name: str) -> str:
    """A name without its case, separators and choice of Unicode form."""
    return re.sub(r"[\s_]", "", unicodedata.normalize("NFKC", name).casefold())


def nearest(name: str, choices: Iterable[str], cutoff: float = 0.6) -> str | None:
    by_fold = {folded(choice): choice for choice in choices}
    close = difflib.get_close_matches(folded(name[:200]), by_fold, n=1, cutoff=cutoff)
    return by_fold[close[0]] if close else None


def suggest(name: str, choices: Iterable[str]) -> str:
    """A sentence that offers the near match, or else the choices."""
    choices = list(choices)
    match = nearest(name, choices)
    if match is None:
        return f"Choose from {listing(choices)}." if choices else "There are none."
    if unicodedata.normalize("NFC", match) == unicodedata.normalize("NFC", name):
        return f"Did you mean {match!a}? Its accents are encoded differently from {name!a}."
    return f"Did you mean {match!r}?"


class Typos:
    """Finds the name that another is one keystroke away from, in time linear in their number."""

    def __init__(self, names: Iterable[str]) -> None:
        self._index: dict[str, list[str]] = {}
        for name in names:
            for key in _shortened(name):
                self._index.setdefault(key, []).append(name)

    def meant(self, typed: str) -> str | None:
        for key in _shortened(typed):
            for name in self._index.get(key, ())[:10]:
                if name != typed and not _siblings(name, typed):
                    return name
        return None


def _shortened(name: str) -> list[str]:
    """Two names share one of these if a letter was added, lost, changed or swapped."""
    name = folded(name)
    return [name] + [name[:i] + name[i + 1 :] for i in range(len(name)) if 2 < len(name) < 80]


def _siblings(one: str, other: str) -> bool:
    return folded(one) != folded(other) and _INDEX.sub("", one) == _INDEX.sub("", other)
