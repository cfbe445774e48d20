"""Each kind of jump finds the minimum that it is made for, where a local fit does not."""

import numpy as np
import pytest
from builders import counting, histosys, normsys, problem, sample
from scipy.optimize import minimize

from sdsearch.engines import jumps
from sdsearch.engines.minima import FULL_SEARCH, search, take_jumps
from sdsearch.engines.reshaping import Reshaping
from sdsearch.kernels.growth import grow


def test_growth_takes_the_shortest_way():
    slopes, start = np.array([[1.0, -3.0, 0.4], [-0.5, 0.8, 0.3]]), np.array([-0.3, 0.9, 0.2])

    def total(x):
        return np.where(x > 0, *slopes) @ np.abs(x)

    reached = start[None].copy()
    grow(reached, slopes, np.array([4.0]))
    nearest = minimize(
        lambda x: ((x - start) ** 2).sum(),
        [2.0, -1.0, 1.0],
        constraints={"type": "eq", "fun": lambda x: total(x) - 4},
    )
    np.testing.assert_allclose(reached[0], nearest.x, atol=0.02)


def with_rare_sample(observed, nominal, *modifiers):
    spec = counting(10.0, observed)
    spec["channels"][0]["samples"].append(sample("rare", nominal, *modifiers))
    return problem(spec).engine


def jumped(engine, kind, auxiliary=None, **start):
    """At no signal: the NLL of the local fit, that after the jumps, and the lowest on a grid."""
    model, data = engine.model, engine.model.data.copy()
    if auxiliary is not None:
        data[model.n_bins :] = auxiliary
    point = model.point({"mu": 0, **start})
    batch = engine.batch(data, point, engine.poi)
    local = batch.fits.nll[0]
    take_jumps(batch, batch.rows, [j for j in engine.objective.jumps if isinstance(j, kind)])
    others = np.flatnonzero(np.arange(len(point)) != engine.poi)
    axes = np.meshgrid(*[np.linspace(-5, 5, 41)] * len(others))
    grid = np.tile(point, (axes[0].size, 1))
    grid[:, others] = np.reshape(axes, (len(others), -1)).T
    best = grid[np.argsort(engine.nll(grid, data))[:30]]
    return (
        local,
        batch.fits.nll[0],
        engine.local_fit(np.tile(data, (30, 1)), best, engine.poi).nll.min(),
    )


HUGE = [normsys(name, 6.0, 0.3) for name in "ab"]


def test_a_negligible_sample_grows_to_explain_an_excess():
    local, after, lowest = jumped(with_rare_sample(30, 0.002, *HUGE), jumps.Growth)
    assert local > lowest + 1
    assert after == pytest.approx(lowest, abs=1e-4)


def test_a_negligible_sample_turns_negative_to_explain_a_deficit():
    engine = with_rare_sample(1, 0.01, *HUGE, histosys("c", [0.035], [-0.015]))
    local, after, lowest = jumped(engine, jumps.Growth, [0, 0, 0.5])
    assert local > lowest + 1
    assert after == pytest.approx(lowest, abs=1e-4)


def test_a_grown_sample_shrinks_again():
    engine = with_rare_sample(22, 0.002, *HUGE)
    local, after, lowest = jumped(engine, jumps.Shrinking, a=2.4, b=2.4)
    assert local > lowest + 0.1
    assert after == pytest.approx(lowest, abs=1e-4)


def test_an_explosive_sample_is_tamed_at_a_root():
    engine = with_rare_sample(10, 0.01, normsys("a", 1.0, 220.0), normsys("b", 24.0, 24.0))
    local, after, lowest = jumped(engine, jumps.Placement, [1.0, 4.0], a=-0.5)
    assert local > lowest + 0.1
    assert after <= lowest + 1e-4


def test_a_signal_that_is_switched_off_returns_with_another_shape():
    """The excess lies where a shift of 1 puts the peak. At mu = 0 that shift has no slope."""
    spec = counting([100.0] * 3, [100, 95, 135], signal=[0, 10, 0])
    spec["channels"][0]["samples"][0]["modifiers"].append(histosys("a", [0, 0, 10], [10, 0, 0]))
    engine = problem(spec).engine
    batch = engine.batch(engine.model.data, engine.model.point({"mu": 0}), -1)
    assert batch.fits.parameters[0, engine.poi] == 0
    take_jumps(batch, batch.rows, [j for j in engine.objective.jumps if isinstance(j, Reshaping)])
    grid = np.reshape(np.meshgrid(np.linspace(-3, 3, 601), np.linspace(0, 6, 601)), (2, -1)).T
    assert batch.fits.nll[0] == pytest.approx(engine.nll(grid, engine.model.data).min(), abs=1e-3)
    assert batch.fits.parameters[0, engine.poi] > 3


def test_a_larger_free_factor_makes_its_samples_shifts_cheap(shared):
    case = problem(shared / "workspaces" / "1lbb_700_250.json")
    (jump,) = (j for j in case.engine.objective.jumps if isinstance(j, jumps.Amplification))
    assert case.model.names[jump.factor] == "mu_ST"
    data = case.engine.sample(case.generating_point(0), 500, np.random.default_rng(0))
    batch = case.engine.batch(data, case.generating_point(1), case.poi)
    local = batch.fits[batch.rows]
    take_jumps(batch, batch.rows, [jump])
    best = (local.nll - batch.fits.nll).argmax()
    assert local.nll[best] > batch.fits.nll[best] + 0.5
    assert batch.fits.parameters[best, jump.factor] > 2 * local.parameters[best, jump.factor]


def test_a_move_learnt_from_one_toy_helps_others():
    engine = problem(counting(5.0, 8, histosys("a", [11.0], [10.0]), signal=0.5)).engine
    rng, start = np.random.default_rng(0), engine.model.point({"mu": 1, "a": 1.5})
    data = np.column_stack([rng.integers(8, 14, 500), rng.normal(size=500)])
    batch, right = engine.batch(data, start, 1), engine.fit(data, start, 1, effort="thorough")
    local, worst = batch.fits[batch.rows], (batch.fits.nll - right.nll).argmax()
    moves = jumps.placements_at(
        right.parameters[worst], local.parameters[worst], engine.model.widths
    )
    take_jumps(batch, batch.rows, moves)
    assert (batch.fits.nll - right.nll).mean() < (local.nll - right.nll).mean() / 10


@pytest.mark.parametrize(("name", "mu", "count"), [("staus", 7.5, 300), ("1lbb_700_250", 1.0, 500)])
def test_the_toys_of_published_models_miss_little(shared, name, mu, count):
    case = problem(shared / "workspaces" / f"{name}.json")
    start, rng = case.generating_point(mu), np.random.default_rng(0)
    data = case.engine.sample(case.generating_point(0), count, rng)
    ours, full = (
        case.toy_engine.fit(data, start, case.poi),
        case.engine.batch(data, start, case.poi),
    )
    full.rescue()
    local = full.fits.nll.copy()
    search(full, FULL_SEARCH)
    missed, missed_locally = ((nll - full.fits.nll).clip(0, 1).mean() for nll in (ours.nll, local))
    assert missed < min(0.01, missed_locally / 4)


def test_the_lowest_minimum_of_the_data_is_a_jump_from_a_higher_one(shared):
    case = problem(shared / "workspaces" / "staus.json")
    (fit,), starts = case.profile(9.0), case.engine.objective.scattered(500, seed=1)
    starts[:, case.poi] = 9.0
    local = case.engine.local_fit(np.tile(case.data, (500, 1)), starts, case.poi)
    values = dict(zip(case.model.names, fit.parameters[0], strict=True))
    assert case.model.nll(values) == pytest.approx(fit.nll[0], abs=1e-6)
    assert fit.nll[0] < local.nll.min() - 0.1
