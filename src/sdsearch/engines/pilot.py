"""Chooses how far the fits of a model's toys must search, by trying it on pilot toys.

On a cheap model no pilot toy may miss its minimum. On a costly one the full search would take
hours, so it gets the jumps that repay their cost, and more only if the misses would move the
answer. The pilot's seed is fixed.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from sdsearch.arrays import Flags, Floats, Integers
from sdsearch.engines import minima
from sdsearch.engines.audit import MISS, NOTABLE, moves_the_answer
from sdsearch.engines.batch import Batch
from sdsearch.engines.fits import NOTHING, Fits
from sdsearch.engines.fitted import Fitted
from sdsearch.engines.jumps import Amplification, Growth, Jump, Placement, placements_at, retry
from sdsearch.engines.minima import DIP, DIPS_ONLY, FULL_SEARCH, NO_SEARCH, ROUNDS, Search
from sdsearch.engines.reshaping import Reshaping
from sdsearch.engines.starts import PREDICTOR_TOYS
from sdsearch.engines.thorough import LARGE
from sdsearch.model.effects import Morphing

if TYPE_CHECKING:
    from sdsearch.engines.compiled import CompiledEngine

POI_STEPS = (-3, 0.6, 1, 1.7)
"""Pilot toys are drawn and tested this many times as far from the best fit as the limit."""
COUNTED, CONVEX_PASSES = 16, 10
"""The evaluations of so many toys are counted. A convex model has no pilot, and takes about 10."""

# For cheap models.
STRESS = 2.0
"""Pilot toys fluctuate up to this many times as far as real ones, so that rare troubles show."""
SCREENED, SEARCHED = 1024, 96
"""Of so many pilot toys, so many get the full search."""
EMPTIED_TOYS = 0.005
"""Shifts may empty a sample's bin in this share of toys."""
CUSHION = 0.4
"""The margin that puts a fit in doubt lies this far above that of any pilot toy that missed."""
NLL_CUSHION = 0.5
"""A false minimum has a high NLL. If the lowest among the pilot's was at N, then a fit below
`NLL_CUSHION` * N - 1 is not searched."""

# For costly models.
BUDGET, MOST_TOYS = 1_500_000, 256
"""There are `BUDGET / cost` pilot toys, up to the most."""
EXPLORED = 8
"""One in so many gets the full search."""
CHECKED, TAIL_RISE = 1024, 2.5
"""A model with jumps is checked on up to so many new toys, among those whose conditional fit lies
about this far above the free one. Such toys decide a limit."""
MOST_FINDS = 4
"""Jumps are learnt from so many of the minima that only the full search found."""
PRICE = 2.5e-4
"""A jump must lower the pilot toys' NLL by this much for each evaluation that it takes."""
CREDIT = 3.0
"""A pilot is too small to see rare gains, so the model's own jumps share this between them."""
BLIND = -1.0
"""If the median margin is below this, the probe doubts every fit and its dips are of no use."""


class _Toys(NamedTuple):
    data: Floats
    drawn_at: Floats
    tested: Floats


def run_pilot(engine: "CompiledEngine", point: Floats, mu: float) -> tuple[Search, float]:
    """The search for toys like those drawn at `point` and tested at `mu`, and how many evaluations
    a toy then takes. `engine` makes no search itself."""
    if engine.is_convex:
        return NO_SEARCH, CONVEX_PASSES
    count = SCREENED if engine.is_cheap else int(np.clip(BUDGET / engine.cost, 8, MOST_TOYS))
    toys = _draw(engine, point, mu, count)
    plan = (_choose_strictly if engine.is_cheap else _choose_thriftily)(engine, toys)
    is_rugged = any(isinstance(j, Growth | Amplification | Placement) for j in plan.jumps)
    if is_rugged and engine.has_poi and (more := int(min(BUDGET / engine.cost, CHECKED))) > count:
        plan = _checked_in_the_tail(engine, _draw(engine, point, mu, more, seed=1), plan)
    few = _Toys(*(rows[:: count // COUNTED + 1] for rows in toys))
    return plan, sum(batch.passes for batch in _searched(engine, few, plan)) / len(few.data)


def _searched(engine: "CompiledEngine", toys: _Toys, plan: Search) -> list[Batch]:
    """The free fits, and with a POI the conditional ones."""

    def finished(batch: Batch) -> Batch:
        batch.rescue()
        minima.search(batch, plan)
        return batch

    free = finished(engine.batch(toys.data, toys.drawn_at, NOTHING))
    return [free, finished(_conditional(engine, toys, free))] if engine.has_poi else [free]


def _draw(engine: "CompiledEngine", point: Floats, mu: float, count: int, seed: int = 0) -> _Toys:
    poi, rng, points, mus = engine.poi, np.random.default_rng(seed), point[None], np.zeros(1)
    if engine.has_poi:
        starts, step = np.tile(point, (len(POI_STEPS), 1)), mu - point[poi]
        # Systematics can put the limit, where the NLL has risen by about 2, far beyond `mu`.
        starts[0, poi] = mu
        rise = engine.fit(engine.expected(point), starts[0], poi).nll[0]
        step *= np.clip((2 / max(rise, 1e-9)) ** 0.5, 1, 10)
        starts[:, poi] = mus = (point[poi] + step * np.array(POI_STEPS)).clip(*engine.bounds[poi])
        profile = engine.fit(np.tile(engine.expected(point), (len(mus), 1)), starts, poi)
        points = profile.parameters[profile.converged] if profile.converged.any() else points
    count //= len(points)
    data = np.concatenate([_sample(engine, at, count, rng) for at in points])
    return _Toys(data, points.repeat(count, axis=0), rng.choice(mus, len(data)))


def _sample(
    engine: "CompiledEngine", point: Floats, count: int, rng: np.random.Generator
) -> Floats:
    data = engine.sample(point, count, rng)
    if engine.is_cheap:
        mean, is_count = engine.expected(point), engine.model.data_widths == 0
        data = mean + (data - mean) * np.linspace(1, STRESS, count)[:, None]
        data[:, is_count] = data[:, is_count].round().clip(0)
    return data


def _conditional(engine: "CompiledEngine", toys: _Toys, free: Batch) -> Batch:
    starts = free.fits.parameters.copy()
    starts[:, engine.poi] = toys.tested
    return engine.batch(toys.data, starts, engine.poi)


def _choose_strictly(engine: "CompiledEngine", toys: _Toys) -> Search:
    batches = [engine.batch(toys.data, toys.drawn_at, NOTHING)]
    if engine.has_poi:
        batches += [_conditional(engine, toys, batches[0]), *_from_predictor(engine, toys)]
    if any(minima.is_switched_off(b).any() or _empties_a_sample(engine, b) for b in batches):
        return FULL_SEARCH
    # The minima of a reshaping show in neither the margin nor the NLL, so every fit tries it.
    reshapings = tuple(jump for jump in engine.objective.jumps if isinstance(jump, Reshaping))
    for batch in batches:
        minima.take_jumps(batch, batch.rows, reshapings)
    batches = [batch.part(np.flatnonzero(batch.fits.converged)) for batch in batches]
    trials = [_misses(_suspects(batch)) for batch in batches]
    nll, margins, *misses = map(np.concatenate, zip(*trials, strict=True))
    missed, missed_after_dips, missed_after_short = misses
    always = Search(DIP, 0, reshapings, reshapings) if reshapings else NO_SEARCH
    if not missed.any():
        return always
    doubt = float(margins[missed_after_dips].max(initial=-np.inf)) + CUSHION
    safe_nll = NLL_CUSHION * float(nll[missed].min()) - 1
    needs_far_starts = missed_after_short.any() or engine.objective.multiplied.any()
    rounds = ROUNDS if needs_far_starts else minima.SHORT_ROUNDS
    plan = Search(max(doubt, DIP), rounds, conditional_jumps=(retry,), safe_nll=safe_nll)
    if reshapings:
        plan = Search(plan.margin, rounds, reshapings, (*reshapings, retry))
    return plan if doubt < 1 else FULL_SEARCH


def _from_predictor(engine: "CompiledEngine", toys: _Toys) -> list[Batch]:
    """The fits as a large batch would start them, for the toys drawn near the first point."""
    starts, half = engine.starts(toys.drawn_at[0], PREDICTOR_TOYS), len(toys.data) // 2
    if starts.effort != "warm":
        return []
    data = toys.data[:half]
    free = engine.batch(data, starts.free(data), NOTHING, "warm")
    predicted = starts.conditional(free.fits.parameters.copy(), toys.tested[:half])
    return [free, engine.batch(data, predicted, engine.poi, "warm")]


def _empties_a_sample(engine: "CompiledEngine", batch: Batch) -> bool:
    """Whether shifts often take a sample's bin to zero or its floor.

    The probe follows slopes, and the sample's other parameters have none there.
    """
    typical = batch.objective.typical
    points = np.vstack([typical, np.where(batch.objective.factors, typical, batch.fits.parameters)])
    cells = engine.evaluate(points, engine.model.data, "cells").cells
    samples = [sample for channel in engine.model.channels for sample in channel.samples]
    shifted = [any(isinstance(effect, Morphing) for effect in s.effects) for s in samples]
    cells = cells[:, np.repeat(shifted, [len(sample.nominal) for sample in samples])]
    return ((cells[0] > 0) & (cells < minima.EMPTY * cells[0])).any(axis=1).mean() > EMPTIED_TOYS


def _suspects(batch: Batch) -> Batch:
    """The fits to search: those with the least margins, with the highest NLLs, and some at random.

    A second minimum usually needs a bent NLL or large residuals.
    """
    if batch.objective.switches.any():  # A product of free factors can have one without either.
        return batch
    ranked = np.argsort([minima.least_margins(batch), -batch.fits.nll], axis=1)[:, : SEARCHED // 3]
    return batch.part(np.union1d(ranked, batch.rows[:: 3 * SCREENED // SEARCHED]))


def _misses(batch: Batch) -> list[Floats | Flags]:
    """Each fit's NLL and margin, and whether it missed its minimum at first, after the dips, and
    after the short rounds."""
    stages = [batch.fits.nll.copy()]
    margins = minima.restart_where_probed(batch, batch.rows)
    for rounds in (range(minima.SHORT_ROUNDS), range(minima.SHORT_ROUNDS, ROUNDS)):
        stages.append(batch.fits.nll.copy())
        minima.restart_elsewhere(batch, batch.rows, rounds)
    return [stages[0], margins, *(nll > batch.fits.nll + MISS for nll in stages)]


def _choose_thriftily(engine: "CompiledEngine", toys: _Toys) -> Search:
    free = engine.batch(toys.data, toys.drawn_at, NOTHING)
    plan = _plan(engine, free)
    if not engine.has_poi:
        return plan
    minima.search(free, plan)
    held = _plan(engine, _conditional(engine, toys, free))
    both = Search(max(plan.margin, held.margin), max(plan.rounds, held.rounds))
    return both if both.rounds else both._replace(jumps=plan.jumps, conditional_jumps=held.jumps)


def _plan(engine: "CompiledEngine", batch: Batch) -> Search:
    """The jumps that repay their cost, or a slower search if they leave the answer in doubt."""
    batch = batch.part(np.flatnonzero(batch.fits.converged))
    objective, margins = batch.objective, minima.least_margins(batch)
    is_volatile = any(
        isinstance(jump, Growth | Amplification | Reshaping) for jump in objective.jumps
    )
    is_bent = margins.min(initial=1) < minima.SAFE_MARGIN
    if not (len(batch.rows) and (is_bent or is_volatile or objective.multiplied.any())):
        return NO_SEARCH
    dips = NO_SEARCH if np.median(margins) < BLIND else DIPS_ONLY
    minima.search(batch, dips)
    lowest = batch.part(batch.rows)
    trials = _try(batch, objective.jumps, lowest, CREDIT / len(objective.jumps))

    explored, before = _explore(lowest, ROUNDS if engine.cost < LARGE else minima.SHORT_ROUNDS)
    gains = before.nll - lowest.fits.nll[explored]
    for i in np.argsort(-gains)[: min(MOST_FINDS, (gains > NOTABLE).sum())]:
        ends = lowest.fits.parameters[explored[i]], before.parameters[i]
        for trial in _try(batch, placements_at(*ends, objective.model.widths), lowest):
            trial.gains[explored[i]] = 0  # That it helps the toy that it came from shows nothing.
            trials.append(trial)

    jumps, checked = _worthwhile(trials), batch.part(explored)
    for plan in (dips._replace(jumps=jumps, conditional_jumps=jumps), *minima.LADDER[:-1]):
        minima.search(checked, plan)
        if not moves_the_answer((checked.fits.nll - lowest.fits.nll[explored]).clip(0)):
            return plan
    return FULL_SEARCH


def _checked_in_the_tail(engine: "CompiledEngine", toys: _Toys, plan: Search) -> Search:
    """The plan, or the first slower search whose statistics leave the answer as it should be."""
    batches = _searched(engine, toys, plan)
    usable = np.flatnonzero(batches[0].fits.converged & batches[1].fits.converged)
    rises = batches[1].fits.nll[usable] - batches[0].fits.nll[usable]
    nearest = np.argsort(np.abs(rises - TAIL_RISE))[: len(rises) // EXPLORED]

    def rises_after(rung: Search) -> Floats:
        free, held = (batch.part(usable[nearest]) for batch in batches)
        minima.search(free, rung)
        minima.search(held, rung)
        return held.fits.nll - free.fits.nll

    right = rises_after(FULL_SEARCH)
    if not moves_the_answer(np.abs(rises[nearest] - right)):
        return plan
    middle = minima.LADDER[0]
    return FULL_SEARCH if moves_the_answer(np.abs(rises_after(middle) - right)) else middle


def _explore(batch: Batch, rounds: int) -> tuple[Integers, Fits]:
    """Search some rows fully, and all if several of those missed. Returns them as they were.

    A false minimum often has a high NLL, so half are the highest. The others are spread evenly.
    """
    before, every = batch.fits[batch.rows], 2 * EXPLORED
    rows = np.union1d(np.argsort(-before.nll)[: len(before.nll) // every + 1], batch.rows[::every])
    minima.restart_elsewhere(batch, rows, range(rounds))
    if (before.nll - batch.fits.nll > NOTABLE).sum() > 1:
        minima.restart_elsewhere(batch, np.setdiff1d(batch.rows, rows), range(rounds))
        rows = batch.rows
    return rows, before[rows]


class _Trial(NamedTuple):
    jump: Jump
    gains: Floats
    """By toy. A gain counts up to 1, as its effect on a p-value does."""
    passes: float
    credit: float


def _try(batch: Batch, jumps: Sequence[Jump], lowest: Batch, credit: float = 0) -> list[_Trial]:
    """Take each jump from the batch's fits, and keep what it finds in `lowest`."""
    fitted, trials = Fitted(batch, batch.rows), []
    for jump in jumps:
        gains, passes = np.zeros(len(batch.rows)), batch.passes
        rows, starts = jump(fitted)
        fits = batch.attempt(rows, starts, batch.near_strategy)
        np.maximum.at(gains, rows, np.nan_to_num(batch.fits.nll[rows] - fits.nll).clip(0, 1))
        trials.append(_Trial(jump, gains, batch.passes - passes + 1, credit))
        lowest.fits.improve(rows, fits)
    return trials


def _worthwhile(trials: list[_Trial]) -> tuple[Jump, ...]:
    """Take the jump that adds the most gain for its cost, again and again while any repays it."""
    picked, gained = list[Jump](), np.zeros(1)
    while trials:
        merits = [((t.gains - gained).clip(0).sum() + t.credit) / t.passes for t in trials]
        if max(merits) < PRICE:
            break
        best = trials.pop(int(np.argmax(merits)))
        picked.append(best.jump)
        gained = np.maximum(gained, best.gains)
    return tuple(picked)
