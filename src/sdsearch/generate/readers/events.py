"""Filling all the histograms that come from one table of events, in one pass over it."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any, NamedTuple, Protocol

import numpy as np

from sdsearch.arrays import Floats, Integers
from sdsearch.errors import InputError
from sdsearch.generate.binned import Binned
from sdsearch.generate.expressions import (
    Expression,
    ExpressionEvaluator,
    all_of,
    any_of,
    parse_expression,
)
from sdsearch.generate.inputs import Input
from sdsearch.generate.recipe import blaming

CELLS_PER_PIECE = 2**22
"""Events times columns that are held at once: 32 MiB of doubles."""
LEAST_EVENTS, MOST_EVENTS = 2**14, 2**18
"""Smaller pieces spend their time in Python, and larger ones gain nothing."""
CACHED_CUTS = 256
Piece = dict[str, np.ndarray]


class EventTable(Protocol):
    """A tree, an .npz archive or a CSV file."""

    label: str
    columns: list[str]
    events: int
    """An estimate will do: it only serves to report progress."""

    def check(self, name: str) -> None:
        """Raise an InputError if there is no such column."""

    def pieces(self, names: list[str], events: int) -> Iterator[Piece]:
        """The named columns, for about so many events at a time.

        With no names, any one array stands in, so that the events can be counted.
        """


@dataclass(frozen=True, eq=False)
class FineEdges:
    """For each axis, every edge that a region or figure needs. Bookings share one instance."""

    axes: tuple[Floats, ...]


class Booking(NamedTuple):
    """One histogram to fill. As in ROOT, all are booked first and then filled in one pass."""

    input: Input
    edges: FineEdges | None = None
    """None for a stored histogram, which has its own."""
    stream: tuple[str, ...] = ()
    """Chooses the random numbers of a lineshape."""
    is_data: bool = False
    """For a lineshape: draw its part of the pseudo-data, and not MC events."""


def fill(
    table: EventTable, bookings: dict[Booking, str], advance: Callable[[int], None]
) -> dict[Booking, Binned]:
    """Fill the booked histograms. Each booking comes with its place in the config, for messages."""
    expressions: dict[str, Expression] = {}
    by_selection: dict[tuple[Any, ...], list[Booking]] = {}
    for booking, subject in bookings.items():
        wanted = booking.input
        by_selection.setdefault((wanted.cuts, wanted.within, wanted.outside), []).append(booking)
        if wanted.doubtful_mass and "M" in table.columns:
            raise InputError(
                f"{subject}: in {wanted.doubtful_mass!r}, M could be the signal mass or the column "
                f"of {table.label}. Write {{mass}} for the mass, and put the column alone on the "
                'left, as in ["M > 60", "M < 120"].'
            )
        further = (cut for cuts in wanted.within | wanted.outside for cut in cuts)
        for text in (*wanted.columns, *wanted.weights, *wanted.cuts, *further):
            if text not in expressions:
                with blaming(subject):
                    expressions[text] = parse_expression(text, table.columns)
                    for name in expressions[text].columns:
                        table.check(name)
    names = list(dict.fromkeys(n for e in expressions.values() for n in e.columns))
    size = min(max(CELLS_PER_PIECE // max(len(names), 1), LEAST_EVENTS), MOST_EVENTS)
    sums = {booking: np.zeros((2, math.prod(_shape(booking)))) for booking in bookings}
    start = 0
    for columns in _explained(table.pieces(names, size), next(iter(bookings.values()))):
        piece = _Piece(expressions, columns, start)
        for group in by_selection.values():
            booking = group[0]
            try:
                selected = _Selected(piece, booking.input)
                for booking in group:
                    selected.add_to(sums[booking], booking)
            except InputError as error:
                raise InputError(f"{bookings[booking]}: {table.label}: {error}") from error
        start += piece.events
        advance(piece.events)
    return {
        booking: Binned(table.label, _axes(booking), *both.reshape(2, *_shape(booking)))
        for booking, both in sums.items()
    }


def _explained(pieces: Iterable[Piece], subject: str) -> Iterator[Piece]:
    with blaming(subject):
        yield from pieces


def _axes(booking: Booking) -> tuple[Floats, ...]:
    assert booking.edges is not None
    return booking.edges.axes


def _shape(booking: Booking) -> list[int]:
    return [len(edges) + 1 for edges in _axes(booking)]


class _Piece:
    """Some consecutive events. A cut that several regions share is evaluated once."""

    def __init__(self, expressions: dict[str, Expression], columns: Piece, start: int) -> None:
        self.expressions, self.columns, self.start = expressions, columns, start
        self.events = len(next(iter(columns.values())))

        self.evaluate = evaluate = ExpressionEvaluator()

        @lru_cache(CACHED_CUTS)
        def passes(cut: str) -> Any:
            return evaluate(expressions[cut], columns.__getitem__)

        @lru_cache(CACHED_CUTS)
        def passes_any(selections: frozenset[tuple[str, ...]]) -> Any:
            found: Any = False
            for cuts in selections:
                found = any_of(found, all_of(True, *map(passes, cuts)))
            return found == 1

        self.passes, self.passes_any = passes, passes_any

    def select(self, wanted: Input) -> Integers:
        everything = np.ones(self.events, dtype=bool)
        allowed = ~self.passes_any(wanted.outside) if wanted.outside else True
        passed = all_of(everything & allowed, *map(self.passes, wanted.cuts))
        if passed.dtype != bool and (unknown := np.isnan(passed)).any():
            event = int(np.argmax(unknown))
            cut = next(cut for cut in wanted.cuts if np.isnan(self.passes(cut) * everything)[event])
            raise self.not_finite(cut, math.nan, event)
        if wanted.within:
            passed = passed * self.passes_any(wanted.within)
        return np.flatnonzero(passed)

    def not_finite(self, text: str, value: float, event: int) -> InputError:
        for name in self.expressions[text].columns:
            if not np.isfinite(self.columns[name][event]):
                text, value = name, self.columns[name][event]
                break
        return InputError(
            f"{text!r} is {value} in event {self.start + event + 1}. Correct the event, or remove "
            "it with a cut on another column."
        )


class _Selected:
    """The events of a piece that pass one selection. Only they are weighted and binned."""

    def __init__(self, piece: _Piece, wanted: Input) -> None:
        self.kept = kept = piece.select(wanted)

        @cache
        def column(name: str) -> np.ndarray:
            return piece.columns[name].take(kept)

        @cache
        def values(text: str) -> np.ndarray:
            found = np.broadcast_to(piece.evaluate(piece.expressions[text], column), kept.shape)
            if not (finite := np.isfinite(found)).all():
                first = np.argmin(finite)
                raise piece.not_finite(text, found[first], int(kept[first]))
            return found

        self._values = values
        self._bins: dict[tuple[Any, ...], Integers] = {}

    def add_to(self, sums: Floats, booking: Booking) -> None:
        """Add the weights to the first row of `sums`, and their squares to the second."""
        if not len(self.kept):
            return
        key = (booking.input.columns, booking.edges)
        if key not in self._bins:
            indices = [
                np.searchsorted(edges, self._values(text), side="right")
                for text, edges in zip(booking.input.columns, _axes(booking), strict=True)
            ]
            self._bins[key] = np.asarray(np.ravel_multi_index(indices, _shape(booking)))
        weights = np.ones(len(self.kept))
        for text in booking.input.weights:
            weights *= self._values(text)
        sums[0] += np.bincount(self._bins[key], weights, sums.shape[1])
        sums[1] += np.bincount(self._bins[key], weights * weights, sums.shape[1])
