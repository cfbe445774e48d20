"""The options that determine a result's numbers, in the groups in which analyses take them."""

from collections.abc import Mapping
from dataclasses import field
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from sdsearch.declaring import WHOLE_NUMBER, Names, Option, assignments, options

MOST_TOYS = 10**10

ToyCount = Annotated[int | None, Field(ge=0, le=MOST_TOYS), WHOLE_NUMBER]


@options
class FixedToys:
    toys: Annotated[
        ToyCount,
        Option("A fixed number of plain toys per hypothesis and POI value.", "N"),
    ] = None
    seed: Annotated[int, Field(ge=0), Option("The seed of the toys.", "N")] = 1


@options
class Precision:
    precision: Annotated[
        float,
        Field(ge=1e-4, lt=1),
        Option("The relative MC error wanted; three times this on band edges.", "R"),
    ] = 0.01


@options
class Sampling(Precision):
    sampling: Annotated[
        Literal["weighted", "plain"],
        Option("How the precision is reached. A fixed number of toys is always plain."),
    ] = "weighted"
    max_toys: Annotated[
        int,
        Field(ge=1),
        WHOLE_NUMBER,
        Option("The most toys per hypothesis and POI value that the precision may take.", "N"),
    ] = 20_000_000


@options
class Level:
    cl: Annotated[
        float, Field(ge=0.5, le=0.9999999), Option("The confidence or credibility level.", "CL")
    ] = 0.95


@options
class Calculator:
    calctype: Annotated[
        Literal["toybased", "asymptotics"], Option("Toys, or the asymptotic formulae.")
    ] = "toybased"
    toys_b: Annotated[
        int | None,
        Field(ge=1, le=MOST_TOYS),
        WHOLE_NUMBER,
        Option("A fixed number of background-only toys.", "N"),
    ] = None


@options
class EngineChoice:
    engine: Annotated[
        Literal["compiled", "pyhf"], Option("What does the fits. pyhf is the slow reference.")
    ] = "compiled"


@options
class Fixing:
    fix: Annotated[
        Mapping[str, float],
        assignments("NAME=VALUE, such as lumi=1"),
        Option("Hold a parameter at a value, in every fit and toy.", "NAME=VALUE"),
    ] = field(default_factory=dict)


@options
class Blinding:
    asimov: Annotated[bool, Option("Stay blind: use expected counts in place of the data.")] = False
    control_regions: Annotated[
        Names,
        Option(
            "In a blind analysis, a channel whose observed counts may be fitted.",
            "CHANNEL",
            ("--control-region",),
        ),
    ] = ()


@options
class Injection:
    inject: Annotated[
        float,
        Field(ge=0, le=1e10),
        Option("The signal strength in the expected counts. Giving it implies asimov.", "MU"),
    ] = 0.0


@options
class AllSettings(
    Injection, Blinding, Fixing, Level, Sampling, FixedToys, EngineChoice, Calculator
):
    pass


class Settings(BaseModel, AllSettings):  # type: ignore[misc]
    """Recorded with every result. How and where the work runs is not a setting."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    fix: dict[str, float] = {}  # Pydantic does not see the default of the dataclass.
