"""The remedy for a name that was not found."""

import difflib
from collections.abc import Iterable


def suggest(name: str, known: Iterable[str]) -> str:
    """The nearest known name, or else the first few."""
    names = {other.casefold(): other for other in known}
    near = difflib.get_close_matches(name.casefold()[:200], names, n=1)
    if near:
        return f"Did you mean {names[near[0]]!r}?"
    listed = ", ".join(f"{other!r:.60}" for other in list(names.values())[:15])
    return f"Choose from: {listed}{', ...' if len(names) > 15 else ''}." if names else "Remove it."
