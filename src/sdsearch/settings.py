"""The settings that determine a result's numbers."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

MOST_TOYS = 10**10


class Settings(BaseModel):
    """Recorded with every result. How and where the work runs is not a setting."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    calctype: Literal["toybased", "asymptotics"] = "toybased"
    engine: Literal["compiled", "pyhf"] = "compiled"
    sampling: Literal["weighted", "plain"] = "weighted"
    """How `precision` is reached. A fixed number of toys is always plain."""
    toys: Annotated[int, Field(ge=0, le=MOST_TOYS)] | None = None
    """A fixed number of toys per hypothesis and POI value, in place of `precision`."""
    toys_b: Annotated[int, Field(ge=1, le=MOST_TOYS)] | None = None
    """The number of background-only toys, if it differs from `toys`."""
    precision: Annotated[float, Field(ge=1e-4, lt=1)] = 0.01
    """Relative MC error wanted on observed and median values; thrice this on band edges."""
    max_toys: Annotated[int, Field(ge=1)] = 20_000_000
    """The most toys per hypothesis and POI value that reaching `precision` may take."""
    cl: Annotated[float, Field(ge=0.5, le=0.9999999)] = 0.95
    seed: Annotated[int, Field(ge=0)] = 1
    asimov: bool = False
    """Stay blind: replace the observed data by their expectation."""
    inject: Annotated[float, Field(ge=0, le=1e10)] = 0.0
    """The signal strength in the Asimov data."""
    fix: dict[str, float] = {}
    """Parameters to hold at these values, in every fit and every toy."""
    control_regions: tuple[str, ...] = ()
    """Channels whose observed counts a blind analysis may fit to make the Asimov data."""
