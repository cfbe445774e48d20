"""The jumps of a costly model: those that repay their cost on the pilot's toys."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from sdsearch.arrays import Floats, Integers
from sdsearch.engines import minima
from sdsearch.engines.audit import NOTABLE
from sdsearch.engines.batch import Batch
from sdsearch.engines.dips import DIP, dips
from sdsearch.engines.fits import Fits
from sdsearch.engines.fitted import Fitted
from sdsearch.engines.jumps import Amplification, Growth, Jump, placements_at
from sdsearch.engines.minima import FULL_SEARCH, NO_SEARCH, Search
from sdsearch.engines.pilot.toys import (
    PilotToys,
    Source,
    conditional_fits,
    draw_toys,
    free_fits,
    searched_fits,
    tails,
)
from sdsearch.engines.reshaping import Reshaping
from sdsearch.engines.scouts import parties_for, strained_home

if TYPE_CHECKING:
    from sdsearch.engines.compiled import CompiledEngine

BUDGET, MOST_TOYS = 1_500_000, 256
"""There are `BUDGET / cost` pilot toys, up to the most."""
MODERATE = 1000
"""Below this cost the full search takes under about a millisecond a toy, and a limit some seconds.
Such a model guards against misses that are too rare for a pilot to see."""
EXPLORED = 4
"""One in so many pilot toys gets scouts for its high NLL, and as many others do."""
SUSPICIOUS, MORE_TOYS = 0.004, 4
"""If they lower the toys' NLL by this much on average, so many times as many toys choose scouts."""
MOST_FINDS = 4
"""Jumps are learnt from so many of the minima that only the scouts found."""
PRICE = 2.5e-4
"""A jump must lower the pilot toys' NLL by this much for each evaluation that it takes."""
LEAST_SHIFT, LEAST_IN_TAIL = 0.0015, 0.005
"""A scout must lower it by this much on average, which is about the shift of a p-value. The toys
of a tail are fewer, and show only a larger shift."""
CREDIT = 2.25
"""A pilot is too small to see rare gains, so the model's own jumps share this between them."""
BLIND = -1.0
"""If the median margin is below this, the probe doubts every fit and its dips are of no use."""


def pilot_size(engine: "CompiledEngine") -> int:
    return int(np.clip(BUDGET / engine.cost, 8, MOST_TOYS))


def choose_search(toys: PilotToys, source: Source) -> Search:
    engine = source.engine
    is_moderate = engine.cost < MODERATE
    if is_moderate and any(isinstance(jump, Growth) for jump in engine.objective.jumps):
        return FULL_SEARCH
    free = free_fits(engine, toys)
    choices = [choose_jumps(free)]
    if engine.has_poi:
        choices.append(choose_jumps(conditional_fits(engine, toys, free)))
    if (plan := Search(choices[0].jumps, choices[-1].jumps)) == NO_SEARCH:
        return plan
    if dips in plan.jumps + plan.conditional_jumps:  # Both kinds of fit have the same bends.
        plan = plan.adding([dips], [dips])
    if is_moderate or free.strategy.corrections:  # The pilot of an explosive model sees too little.
        plan = plan.adding(parties_for(free)[0], parties_for(free)[0])
    if is_volatile := any(isinstance(jump, Growth) for jump in plan.jumps):
        plan = plan.adding([], [strained_home])
    # Where more toys cost little, a volatile model gets them even if the first showed no miss.
    is_checked = is_volatile and pilot_size(engine) == MOST_TOYS
    count = MORE_TOYS * pilot_size(engine)
    if is_checked or max(choice.missed for choice in choices) > SUSPICIOUS:
        plan = with_scouts(plan, searched_fits(engine, draw_toys(source, count, seed=1), plan))
    for tail in tails(source, count) if is_checked else ():
        plan = with_scouts(plan, searched_fits(engine, tail, plan), LEAST_IN_TAIL)
    return plan


class Choice(NamedTuple):
    jumps: tuple[Jump, ...] = ()
    missed: float = 0.0
    """The mean gain that scouts then made."""


def choose_jumps(whole: Batch) -> Choice:
    """For fits like these. The batch is left with the lowest minima that were found."""
    usable = np.flatnonzero(whole.fits.converged)
    batch, objective = whole.part(usable), whole.objective
    margins = Fitted(batch, batch.rows).probed.least
    is_volatile = any(
        isinstance(jump, Growth | Amplification | Reshaping) for jump in objective.jumps
    )
    is_bent = margins.min(initial=1) < minima.SAFE_MARGIN
    if not (len(usable) and (is_bent or is_volatile or objective.multiplied.any())):
        return Choice()
    probing = () if np.median(margins) < BLIND else (dips,)
    minima.take_jumps(batch, batch.rows[margins < DIP], probing)
    trials = _try(batch, objective.jumps, CREDIT / len(objective.jumps))
    jumps = (*probing, *_worthwhile(trials))
    lowest = batch.part(batch.rows)
    _keep(lowest, trials, jumps)
    minima.take_jumps(lowest, np.flatnonzero(lowest.fits.nll < batch.fits.nll), jumps)

    before = lowest.fits[lowest.rows]
    _explore(lowest)
    gains = (before.nll - lowest.fits.nll).clip(0, 1)
    for row in np.argsort(-gains)[: min(MOST_FINDS, (gains > NOTABLE).sum())]:
        ends = lowest.fits.parameters[row], before.parameters[row]
        for trial in _try(batch, placements_at(*ends, objective.model.widths)):
            trial.gains[row] = 0  # That it helps the toy that it came from shows nothing.
            trials.append(trial)
    whole.fits.improve(usable, lowest.fits)
    return Choice((*probing, *_worthwhile(trials)), float(gains.mean()))


def _explore(batch: Batch) -> None:
    """Send the first scouts from some rows, and from all if one of those had missed.

    A false minimum often has a high NLL, so half are the highest. The others are spread evenly.
    """
    before, scouts = batch.fits.nll.copy(), parties_for(batch)[0]
    rows = np.union1d(np.argsort(-before)[: len(before) // EXPLORED + 1], batch.rows[::EXPLORED])
    minima.take_jumps(batch, rows, scouts)
    if (before - batch.fits.nll > NOTABLE).any():
        minima.take_jumps(batch, np.setdiff1d(batch.rows, rows), scouts)


def with_scouts(plan: Search, batches: list[Batch], least: float = LEAST_SHIFT) -> Search:
    """Add each scout whose mean gain is `least`, on fits that have had the plan's search."""
    chosen = [
        _scouts(batch.part(np.flatnonzero(batch.fits.converged)), taken, least)
        for batch, taken in zip(batches, (plan.jumps, plan.conditional_jumps), strict=False)
    ]
    return plan.adding(chosen[0], chosen[-1])


def _scouts(batch: Batch, taken: Sequence[Jump], least: float) -> list[Jump]:
    chosen = list[Jump]()
    for party in parties_for(batch) if len(batch.rows) else ():
        if not (untried := [scout for scout in party if scout not in taken]):
            continue
        trials = [trial._replace(passes=len(batch.rows)) for trial in _try(batch, untried)]
        for trial in trials:
            trial.gains[trial.gains.argmax()] = 0  # One toy can be chance.
        chosen += _worthwhile(trials, least)
        before = batch.fits.nll.copy()
        _keep(batch, trials, chosen)
        # A party finds over half of what is missing, so it leaves less than it gains.
        if (before - batch.fits.nll).clip(0, 1).mean() < SUSPICIOUS:
            break
    return chosen


class _Trial(NamedTuple):
    jump: Jump
    gains: Floats
    """By toy. A gain counts up to 1, as its effect on a p-value does."""
    passes: float
    credit: float
    rows: Integers
    fits: Fits


def _try(batch: Batch, jumps: Sequence[Jump], credit: float = 0) -> list[_Trial]:
    """Take each jump from the batch's fits, and keep nothing."""
    fitted, trials = Fitted(batch, batch.rows), []
    for jump in jumps:
        gains, passes = np.zeros(len(batch.rows)), batch.passes
        rows, starts = jump(fitted)
        fits = batch.attempt(rows, starts, batch.near_strategy)
        np.maximum.at(gains, rows, np.nan_to_num(batch.fits.nll[rows] - fits.nll).clip(0, 1))
        trials.append(_Trial(jump, gains, batch.passes - passes + 1, credit, rows, fits))
    return trials


def _keep(batch: Batch, trials: list[_Trial], jumps: Sequence[Jump]) -> None:
    """Give the batch the minima that these jumps found."""
    for trial in trials:
        if trial.jump in jumps:
            batch.fits.improve(trial.rows, trial.fits)


def _worthwhile(trials: list[_Trial], price: float = PRICE) -> tuple[Jump, ...]:
    """Take the jump that adds the most gain for its cost, again and again while any repays it."""
    picked, gained, trials = list[Jump](), np.zeros(1), list(trials)
    while trials:
        merits = [((t.gains - gained).clip(0).sum() + t.credit) / t.passes for t in trials]
        if max(merits) < price:
            break
        best = trials.pop(int(np.argmax(merits)))
        picked.append(best.jump)
        gained = np.maximum(gained, best.gains)
    return tuple(picked)
