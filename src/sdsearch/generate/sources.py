"""Where a histogram comes from: a sampled shape, a ROOT histogram, or a table of events."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from sdsearch.generate.fields import Cuts, Linear, Names, Number, Table, mass_text
from sdsearch.generate.shapes import Shape

MAX_SAMPLED_EVENTS = 10**10
_KEYS = {
    "shape": {"shape", "expected", "events"},
    "histogram": {"file", "histogram"},
    "events": {"file", "tree", "column", "weight", "cuts", "decimal"},
}


class Source(Table):
    """Complete in a process. In a variation or a region, only the keys that differ."""

    shape: Shape | None = None
    expected: Annotated[Number, Field(gt=0, le=1e15)] | None = Field(None, alias="yield")
    events: Annotated[int, Field(ge=1, le=MAX_SAMPLED_EVENTS)] = 1_000_000
    file: str | None = None
    histogram: str | None = None
    tree: str | None = None
    column: str | None = None
    weight: Names = ()
    cuts: Cuts = ()
    decimal: Literal[".", ","] | None = None
    scale: Number = 1.0

    @model_validator(mode="after")
    def _check_one_kind(self) -> Self:
        given = self._given()
        if not any(given.keys() - {"scale"} <= keys for keys in _KEYS.values()):
            raise ValueError(
                "it mixes kinds of input. Give shape, yield and events; or file and histogram; "
                "or file with tree, column, weight and cuts"
            )
        return self

    def _given(self) -> dict[str, Any]:
        return {
            key: getattr(self, key) for key in self.model_fields_set & Source.model_fields.keys()
        }

    @property
    def kind(self) -> str:
        return "shape" if self.shape else "histogram" if self.histogram else "events"

    def overridden(self, other: "Source | None" = None) -> "Source":
        """With another's keys in place of ours. Our keys for another kind of input are dropped."""
        ours, theirs = self._given(), other._given() if other else {}
        for kind in (self.kind, "events", "histogram", "shape"):
            if theirs.keys() - {"scale"} <= _KEYS[kind]:
                ours = {key: ours[key] for key in ours.keys() & (_KEYS[kind] | {"scale"})}
                break
        return Source.model_construct(**ours | theirs)

    def at(self, region: str, mass: float | None) -> "Source":
        """With the region's name and the mass filled in."""

        def fill(text: str) -> str:
            text = text.replace("{region}", region)
            return text if mass is None else text.replace("{mass}", mass_text(mass))

        texts = {key: getattr(self, key) for key in ("file", "histogram", "tree", "column")}
        return self.model_copy(
            update={key: text and fill(text) for key, text in texts.items()}
            | {
                "shape": self.shape and self.shape.at(mass),
                "weight": tuple(map(fill, self.weight)),
                "cuts": tuple(c._replace(value=Linear(0.0, c.value.at(mass))) for c in self.cuts),
            }
        )

    def uses_mass(self) -> bool:
        return self.at("", 1.0).key() != self.at("", 2.0).key()

    def key(self) -> tuple[Any, ...]:
        """Equal for sources that give the same events."""
        return tuple(
            frozenset(self.cuts) if key == "cuts" else getattr(self, key)
            for key in Source.model_fields
        )
