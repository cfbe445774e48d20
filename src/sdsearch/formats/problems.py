"""Collecting everything that is wrong with an input, so that it is reported at once."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NoReturn

from sdsearch.errors import InputError

MAX_PROBLEMS = 100
MAX_PARAMETERS = 20_000


class ProblemsError(InputError):
    """An input with one or more problems, each of the form "place: fault. Remedy."."""

    def __init__(self, label: str, problems: Sequence[str]) -> None:
        super().__init__(label, tuple(problems))
        self.label = label
        self.problems = tuple(problems)

    def message(self) -> str:
        if len(self.problems) == 1:
            return f"{self.label}: {self.problems[0]}"
        return "\n  - ".join([f"{self.label} has {len(self.problems)} problems:", *self.problems])


class Findings:
    """Problems stop the input from being used; notes go with its results."""

    def __init__(self, label: str, problems: Iterable[str] = ()) -> None:
        self.label = label
        self.problems = list(problems)
        self.notes: list[str] = []

    def problem(self, place: str, message: str) -> None:
        if len(self.problems) >= MAX_PROBLEMS:
            self.stop("checking stopped here. Fix the above and check again.")
        self.problems.append(f"{place}: {message}" if place else message)

    def note_first(self, notes: Sequence[str]) -> None:
        """One note for all findings of a kind."""
        if notes:
            self.notes.append(notes[0] + (f" ({len(notes) - 1} more like it.)" * (len(notes) > 1)))

    def refuse_repeats(self, place: str, what: str, names: Iterable[str]) -> None:
        for name, count in Counter(names).items():
            if count > 1:
                self.problem(
                    place, f"{count} {what} are named {name!r}. Rename, merge or delete one."
                )

    def stop(self, message: str) -> NoReturn:
        """Raise the problems so far, and this one, after which nothing more can be checked."""
        raise ProblemsError(self.label, [*self.problems, message])

    def error(self) -> ProblemsError:
        return ProblemsError(self.label, self.problems)

    def raise_if_any(self) -> None:
        if self.problems:
            raise self.error()


def check_size(parameters: int, findings: Findings) -> None:
    if parameters > MAX_PARAMETERS:
        findings.stop(
            f"{parameters:,} parameters are beyond the limit of {MAX_PARAMETERS:,}. Prune it."
        )
