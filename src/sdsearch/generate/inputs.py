"""Where one histogram comes from: a lineshape to sample, a ROOT histogram, or events."""

from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import Field, StrictFloat, model_validator

from sdsearch.generate.fields import ConfigTable, NumberOrFormula, Positive, Texts
from sdsearch.generate.lineshapes import Lineshape

MAX_SAMPLED_EVENTS = 10**10
_KEYS = {
    "events": {"file", "tree", "column", "weight", "cuts", "replace", "decimal"},
    "histogram": {"file", "histogram", "event_weight"},
    "shape": {"shape", "expected", "events"},
}
Keys = dict[str, Any]


class InputKeys(ConfigTable):
    """The keys of a process that give its input. A variation or a region has those that differ."""

    shape: Lineshape | None = None
    expected: Annotated[StrictFloat, Field(gt=0, le=1e15)] | None = Field(None, alias="yield")
    events: Annotated[int, Field(ge=1, le=MAX_SAMPLED_EVENTS)] = 1_000_000
    file: Texts = ()
    histogram: str | None = None
    event_weight: Positive | None = None
    tree: str | None = None
    column: str | None = None
    weight: Texts = ()
    cuts: Texts = ()
    replace: dict[str, str] = {}
    decimal: Literal[".", ","] | None = None
    scale: NumberOrFormula = 1.0

    @model_validator(mode="after")
    def _check_one_kind(self) -> Self:
        if not any(self.given().keys() - {"scale"} <= keys for keys in _KEYS.values()):
            raise ValueError(
                "it mixes kinds of input. Give shape, yield and events; or file and histogram; "
                "or file with tree, column, weight and cuts"
            )
        return self

    def given(self) -> Keys:
        return {key: getattr(self, key) for key in self.model_fields_set & _ALL_KEYS}


_ALL_KEYS = set(InputKeys.model_fields)


def kind_of(keys: Keys) -> str:
    return "shape" if keys.get("shape") else "histogram" if keys.get("histogram") else "events"


def overridden(keys: Keys, changes: Keys) -> Keys:
    """The keys after the changes. A change of the kind of input drops those of the old kind."""
    for kind in (kind_of(keys), *_KEYS):
        if changes.keys() - {"scale"} <= _KEYS[kind]:
            break
    return {key: keys[key] for key in keys.keys() & (_KEYS[kind] | {"scale"})} | changes


class Input(NamedTuple):
    """The input of one process in one region at one signal point, with nothing left to fill in."""

    kind: str
    scale: float = 1.0
    shape: Lineshape | None = None
    expected: float = 0.0
    events: int = 0
    files: tuple[str, ...] = ()
    histogram: str | None = None
    event_weight: float | None = None
    tree: str | None = None
    decimal: str | None = None
    columns: tuple[str, ...] = ()
    """What is binned: one expression for each axis."""
    weights: tuple[str, ...] = ()
    cuts: tuple[str, ...] = ()
    within: frozenset[tuple[str, ...]] = frozenset()
    """If there are any, an event must also pass one of these lists of cuts."""
    outside: frozenset[tuple[str, ...]] = frozenset()
    """An event that passes one of these lists of cuts is left out."""
    doubtful_mass: str | None = None
    """An expression whose M was taken for the signal mass, but could be a column of that name."""

    def selection(self) -> "Input":
        """Equal for inputs that are one distribution of events, however the cuts are listed."""
        cuts = tuple(sorted({"".join(cut.split()) for cut in self.cuts}))
        return self._replace(cuts=cuts, doubtful_mass=None)
