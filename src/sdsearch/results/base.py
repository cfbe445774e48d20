"""What every result carries."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Annotated, Any, Literal, Protocol, SupportsIndex, TypeVar, get_args, overload

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, GetCoreSchemaHandler
from pydantic_core import CoreSchema, core_schema

from sdsearch.errors import UsageError, for_caller
from sdsearch.settings import Settings
from sdsearch.spelling import suggest

SIGMAS = (-2, -1, 0, 1, 2)
"""The order of every five-value band."""

Band = list[float | None]
"""Five values in the order of `SIGMAS`; None where a note says why there is none."""


Notes = list[Annotated[str, AfterValidator(for_caller)]]
"""What the reader of a result should know. In Python they name keywords, and not flags."""


class Record(BaseModel):
    """Immutable, and never NaN or infinite."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, defer_build=True)


class _HasName(Protocol):
    @property
    def name(self) -> str: ...


N = TypeVar("N", bound=_HasName)
T = TypeVar("T")


class ByName(list[N]):
    """A list whose items can also be looked up by name, as in `fit.parameters["mu"]`."""

    @overload
    def __getitem__(self, key: SupportsIndex | str) -> N: ...
    @overload
    def __getitem__(self, key: slice) -> list[N]: ...
    def __getitem__(self, key: SupportsIndex | str | slice) -> N | list[N]:
        if not isinstance(key, str):
            return super().__getitem__(key)
        for item in self:
            if item.name == key:
                return item
        raise KeyError(f"Nothing is called {key!r}. {suggest(key, (item.name for item in self))}")

    def get(self, name: str, default: T | None = None) -> N | T | None:
        return next((item for item in self if item.name == name), default)

    def keys(self) -> list[str]:
        return [item.name for item in self]

    def values(self) -> list[N]:
        return list(self)

    def items(self) -> list[tuple[str, N]]:
        return [(item.name, item) for item in self]

    def __contains__(self, key: object) -> bool:
        return any(key in (item, item.name) for item in self)

    def __repr__(self) -> str:
        most = 6
        lines = [*map(repr, self[:most]), *[f"... {len(self)} in all"] * (len(self) > most)]
        return "[" + ",\n ".join(lines) + "]"

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        items = core_schema.list_schema(handler.generate_schema(get_args(source)[0]))
        return core_schema.no_info_after_validator_function(cls, items)


class InputFile(Record):
    """Something that a model was read from."""

    role: str
    """One of workspace, datacard, patchset and patch, or shapes for a datacard's histograms."""
    path: str
    """In a stored result, relative to the output directory. Empty for standard input, a pipe or a
    Python object, which cannot be read again."""
    sha256: str
    """Of the file's bytes as they are on disk, before any unpacking."""
    member: str | None = None
    """Which file of an archive was read."""
    manifest: dict[str, str] = {}
    """A digest of each thing that the manifest beside the file said of it."""
    project_path: str | None = Field(default=None, exclude=True, repr=False)
    """The path from the project's directory, once a results directory has settled which that is."""

    def __hash__(self) -> int:
        return hash((self.role, self.path, self.sha256, self.member))


Observations = Literal["observed", "built-blind", "sampled", "patched"]
"""What a model's counts are: real data as far as is known; the expected background that a blind
build put in the signal regions; pseudo-data that a build drew; or counts that a patch changed."""


class Provenance(Record):
    workspace_digest: str
    """SHA-256 of the workspace after patches, with the chosen measurement and POI."""
    inputs: list[InputFile]
    measurement: str
    observations: Observations = "observed"
    """Of the input. With `settings.asimov`, the result does not use them as they stand."""
    settings: Settings
    seed: int
    versions: dict[str, str]
    from_first_release: bool = Field(default=False, exclude=True, repr=False)
    """The result was stored by 0.1.0, and has been migrated on reading."""


class Result(Record):
    command: str
    name: str
    mass: float | None = None
    point: dict[str, float | str] = {}
    """The labelled coordinates of a patchset's signal point."""
    poi: str
    signal_yield: float | None = None
    """Nominal signal events at POI = 1: a limit times this is a limit in events."""
    cross_section: float | None = None
    """The signal's cross section at POI = 1 in femtobarns, if the build or patchset states it."""
    cross_section_uncertainty: float | None = None
    """Relative. It is not in the likelihood."""
    toys: int = 0
    failed_toys: int = 0
    """Toys whose fits failed even on retry."""
    retried_toys: int = 0
    notes: Notes = []
    provenance: Provenance

    def tables(self) -> dict[str, dict[str, list[Any]]]:
        """The result's tables by name, each as columns that `pandas.DataFrame` takes.

        They are the tables that `sdsearch export` writes as CSV, at full precision.

        Example:
            >>> result = sdsearch.limits("workspaces/mass_1000.json", calctype="asymptotics")
            >>> list(result.tables())
            ['limits', 'limits_events']
            >>> result.tables()["limits"]["Exp. median"] == [result.expected[2]]
            True
        """
        from sdsearch.present.views import tables

        return tables(self)

    def __repr__(self) -> str:
        from sdsearch.present.views import as_text

        return as_text(self)

    __str__ = __repr__

    def _repr_html_(self) -> str:
        from sdsearch.present.views import as_html

        return as_html(self)


def each_of(outcomes: Any) -> Iterator[Result]:
    """The results in a list, or of `sdsearch.each`. A failure among them raises its error."""
    if isinstance(outcomes, Result):
        yield outcomes
    elif isinstance(error := getattr(outcomes, "error", None), Exception):
        raise error
    elif isinstance(outcomes, Iterable) and not isinstance(outcomes, str | Mapping | BaseModel):
        for outcome in outcomes:
            yield from each_of(outcome)
    else:
        raise UsageError(f"This needs results, and was given a {type(outcomes).__name__}.")


class Histogram(Record):
    edges: list[float]
    values: list[float]


class Limits(Record):
    """Upper limits on the POI."""

    observed: float
    expected: Band
