"""The pilot's toys and their fits. Their seed is fixed, so every run chooses the same search."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from sdsearch.arrays import Floats
from sdsearch.engines import minima
from sdsearch.engines.batch import Batch
from sdsearch.engines.fits import NOTHING
from sdsearch.engines.minima import Search

if TYPE_CHECKING:
    from sdsearch.engines.compiled import CompiledEngine

POI_STEPS = (-3, 0.6, 1, 1.7)
"""Pilot toys are drawn and tested this many times as far from the best fit as the limit."""
TAIL = 8
"""A tail holds one toy in so many."""
STRESS = 2.0
"""Pilot toys fluctuate up to this many times as far as real ones, so that rare troubles show."""


class PilotToys(NamedTuple):
    data: Floats
    drawn_at: Floats
    tested: Floats


class Source(NamedTuple):
    """Where pilot toys are drawn, and the POI values at which they are tested."""

    engine: "CompiledEngine"
    points: Floats
    mus: Floats


def source_near(
    engine: "CompiledEngine", point: Floats, mu: float, null: Floats | None = None
) -> Source:
    poi, points, mus = engine.poi, point[None], np.zeros(1)
    if engine.has_poi:
        starts, step = np.tile(point, (len(POI_STEPS), 1)), mu - point[poi]
        # Systematics can put the limit, where the NLL has risen by about 2, far beyond `mu`.
        starts[0, poi] = mu
        rise = engine.fit(engine.expected(point), starts[0], poi).nll[0]
        step *= np.clip((2 / max(rise, 1e-9)) ** 0.5, 1, 10)
        starts[:, poi] = mus = (point[poi] + step * np.array(POI_STEPS)).clip(*engine.bounds[poi])
        profile = engine.fit(np.tile(engine.expected(point), (len(mus), 1)), starts, poi)
        points = profile.parameters[profile.converged] if profile.converged.any() else points
    # Every test draws toys at no signal, and the data's fit there may lie on another branch.
    if null is not None and len(points) > 1 and mus[0] >= 0:
        points[0], mus[0] = null, 0.0
    return Source(engine, points, mus)


def draw_toys(source: Source, count: int, seed: int = 0) -> PilotToys:
    (engine, points, mus), rng = source, np.random.default_rng(seed)
    count //= len(points)
    data = np.concatenate([_sample(engine, at, count, rng) for at in points])
    return PilotToys(data, points.repeat(count, axis=0), rng.choice(mus, len(data)))


def tails(source: Source, count: int) -> Iterator[PilotToys]:
    """The toys that decide p0, and then those that decide a limit: the most extreme of so many."""
    engine = source.engine
    for point in source.points[::2] if engine.has_poi else ():
        toys = draw_toys(Source(engine, point[None], point[[engine.poi]]), count, seed=2)
        free = free_fits(engine, toys)
        held = conditional_fits(engine, toys, free)
        usable = free.fits.converged & held.fits.converged
        rises = np.subtract(held.fits.nll, free.fits.nll, out=np.zeros(count), where=usable)
        extreme = np.argsort(-rises)[: count // TAIL]
        yield PilotToys(*(rows[extreme] for rows in toys))


def _sample(
    engine: "CompiledEngine", point: Floats, count: int, rng: np.random.Generator
) -> Floats:
    data = engine.sample(point, count, rng)
    if engine.is_cheap:
        mean, is_count = engine.expected(point), engine.model.data_widths == 0
        data = mean + (data - mean) * np.linspace(1, STRESS, count)[:, None]
        data[:, is_count] = data[:, is_count].round().clip(0)
    return data


def free_fits(engine: "CompiledEngine", toys: PilotToys) -> Batch:
    return engine.batch(toys.data, engine.starts(toys.drawn_at, 0).free(toys.data), NOTHING)


def conditional_fits(engine: "CompiledEngine", toys: PilotToys, free: Batch) -> Batch:
    starts = free.fits.parameters.copy()
    starts[:, engine.poi] = toys.tested
    batch = engine.batch(toys.data, starts, engine.poi)
    if not engine.is_cheap:  # Only a costly model's scouts start there.
        batch.home = toys.drawn_at
    return batch


def searched_fits(engine: "CompiledEngine", toys: PilotToys, plan: Search) -> list[Batch]:
    """The free fits, and with a POI the conditional ones."""

    def finished(batch: Batch) -> Batch:
        batch.rescue()
        minima.search(batch, plan)
        return batch

    free = finished(free_fits(engine, toys))
    return [free, finished(conditional_fits(engine, toys, free))] if engine.has_poi else [free]
