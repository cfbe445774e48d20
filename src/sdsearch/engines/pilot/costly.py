"""The search of a costly model, for which the full one would take hours.

It gets the jumps that repay their cost, and more only if its misses would move the answer.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from sdsearch.arrays import Floats, Integers
from sdsearch.engines import minima
from sdsearch.engines.audit import NOTABLE, moves_the_answer
from sdsearch.engines.batch import Batch
from sdsearch.engines.fits import NOTHING, Fits
from sdsearch.engines.fitted import Fitted
from sdsearch.engines.jumps import Amplification, Growth, Jump, Placement, placements_at
from sdsearch.engines.minima import DIPS_ONLY, FULL_SEARCH, NO_SEARCH, ROUNDS, Search
from sdsearch.engines.pilot.toys import PilotToys, conditional_fits, searched_fits
from sdsearch.engines.reshaping import Reshaping
from sdsearch.engines.thorough import LARGE

if TYPE_CHECKING:
    from sdsearch.engines.compiled import CompiledEngine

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


def affordable(engine: "CompiledEngine", most: int) -> int:
    return int(np.clip(BUDGET / engine.cost, 8, most))


def is_rugged(plan: Search) -> bool:
    """Whether it has jumps that only a model with many minima needs."""
    return any(isinstance(jump, Growth | Amplification | Placement) for jump in plan.jumps)


def choose_search(engine: "CompiledEngine", toys: PilotToys) -> Search:
    free = engine.batch(toys.data, toys.drawn_at, NOTHING)
    plan = _plan(engine, free)
    if not engine.has_poi:
        return plan
    minima.search(free, plan)
    held = _plan(engine, conditional_fits(engine, toys, free))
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


def checked_in_the_tail(engine: "CompiledEngine", toys: PilotToys, plan: Search) -> Search:
    """The plan, or the first slower search whose statistics leave the answer as it should be."""
    batches = searched_fits(engine, toys, plan)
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
