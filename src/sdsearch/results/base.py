"""What every result carries."""

from pydantic import BaseModel, ConfigDict

from sdsearch.settings import Settings

SIGMAS = (-2, -1, 0, 1, 2)
"""The order of every five-value band."""

Band = list[float | None]
"""Five values in the order of `SIGMAS`; None where a note says why there is none."""


class Record(BaseModel):
    """Immutable, and never NaN or infinite."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class InputFile(Record):
    """A file that a workspace was read from."""

    role: str
    """One of workspace, patch and patchset."""
    path: str
    """In a stored result, relative to the output directory."""
    sha256: str
    """Of the file's bytes."""


class Provenance(Record):
    workspace_digest: str
    """SHA-256 of the workspace after patches, with the chosen measurement and POI."""
    inputs: list[InputFile]
    measurement: str
    settings: Settings
    seed: int
    versions: dict[str, str]


class Result(Record):
    command: str
    name: str
    mass: float | None = None
    point: dict[str, float | str] = {}
    """The labelled coordinates of a patchset's signal point."""
    poi: str
    signal_yield: float | None = None
    """Nominal signal events at POI = 1: a limit times this is a limit in events."""
    toys: int = 0
    failed_toys: int = 0
    """Toys whose fits failed even on retry."""
    retried_toys: int = 0
    notes: list[str] = []
    provenance: Provenance


class Histogram(Record):
    edges: list[float]
    values: list[float]


class Limits(Record):
    """Upper limits on the POI."""

    observed: float
    expected: Band
