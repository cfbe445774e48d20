"""Chooses how far the fits of a model's toys must search, by trying it on pilot toys."""

from typing import TYPE_CHECKING

from sdsearch.arrays import Floats
from sdsearch.engines.minima import NO_SEARCH, Search
from sdsearch.engines.pilot import cheap, costly
from sdsearch.engines.pilot.toys import PilotToys, draw_toys, searched_fits, source_near

if TYPE_CHECKING:
    from sdsearch.engines.compiled import CompiledEngine

COUNTED, CONVEX_PASSES = 16, 10
"""The evaluations of so many toys are counted. A convex model has no pilot, and takes about 10."""


def run_pilot(
    engine: "CompiledEngine", point: Floats, mu: float, null: Floats | None
) -> tuple[Search, float]:
    """The search for toys like those drawn at `point` and tested at `mu`, and how many evaluations
    a toy then takes. `engine` makes no search itself."""
    if engine.is_convex:
        return NO_SEARCH, CONVEX_PASSES
    source = source_near(engine, point, mu, null)
    count = cheap.SCREENED if engine.is_cheap else costly.pilot_size(engine)
    toys = draw_toys(source, count)
    plan = (
        cheap.choose_search(engine, toys) if engine.is_cheap else costly.choose_search(toys, source)
    )
    few = PilotToys(*(rows[:: count // COUNTED + 1] for rows in toys))
    return plan, sum(batch.passes for batch in searched_fits(engine, few, plan)) / len(few.data)
