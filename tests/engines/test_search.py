"""The pilot and the audit: each alone must keep a shortcut from changing an answer."""

import numpy as np
import pytest
from builders import EXAMPLE, counting, histosys, modifier, problem, sample, workspace
from differential import families

from sdsearch.engines import audit, compiled
from sdsearch.engines.fits import NOTHING
from sdsearch.engines.minima import DIPS_ONLY, FULL_SEARCH, NO_SEARCH, search
from sdsearch.engines.pilot import costly
from sdsearch.engines.pilot.toys import draw_toys, searched_fits, source_near, tails
from sdsearch.engines.scouts import FIRST_SCOUTS, home, strained_home
from sdsearch.engines.starts import PREDICTOR_TOYS, emptied


def abcd(counts, upper=None):
    regions = {"A": (1, "n"), "B": (0.1, "nb"), "C": (0.15, "nc"), "D": (0.01, "nbc")}
    channels = {
        region: [
            sample("signal", leak, modifier("mu", "normfactor")),
            sample("qcd", 1.0, *(modifier(name, "normfactor") for name in names)),
        ]
        for region, (leak, names) in regions.items()
    }
    bounds = [{"name": name, "bounds": [[0, upper]]} for name in "bc" if upper]
    return workspace(channels, dict(zip(regions, counts, strict=True)), bounds)


def thorough(engine, data, point, mu):
    free = engine.fit(data, point, effort="thorough")
    starts = free.parameters.copy()
    starts[:, engine.poi] = mu
    fixed = engine.fit(data, starts, engine.poi, effort="thorough")
    return 2 * (fixed.nll - free.nll) * (free.parameters[:, engine.poi] < mu)


def test_all_factors_at_zero_do_not_pass_for_a_minimum():
    engine = problem(abcd([4, 6, 5, 11])).engine
    data, start = np.array([3.0, 8, 6, 8]), np.where(np.arange(4) == engine.poi, 20.0, 0.0)
    assert engine.local_fit(data, start).nll[0] > 30
    # With no signal, the fit of independent rows and columns is known.
    rates = np.outer([3 + 8, 6 + 8], [3 + 6, 8 + 8]).ravel() / data.sum()
    assert engine.fit(data, start).nll[0] == pytest.approx(data @ np.log(data / rates), abs=1e-5)


@pytest.mark.parametrize("upper", [None, 1e6])
def test_an_infimum_at_the_end_of_a_valley_is_reached(upper):
    """With B empty, the background leaves A and B, and fits C and D exactly."""
    engine = problem(abcd([1, 0, 6, 25], upper)).engine
    start, mu = np.where(np.arange(4) == engine.poi, 3.0, 1.0), 3.0
    for effort in ("toy", "thorough"):
        fit = engine.fit(engine.model.data, start, engine.poi, effort=effort)
        assert fit.converged[0]
        assert fit.nll[0] == pytest.approx(mu - 1 - np.log(mu) + 0.1 * mu, abs=1e-4)


def test_the_pilot_finds_minima_that_the_probe_cannot_see(monkeypatch):
    monkeypatch.setattr(compiled, "audit", lambda *arguments: None)
    case = problem(abcd([2, 3, 1, 9]))
    point = case.generating_point(6.0)
    data = case.engine.sample(point, 1000, np.random.default_rng(0))
    right = thorough(case.engine, data, point, 6.0)
    unprepared, prepared = (
        engine.statistics("qtilde", [6.0], data, point)[0].values
        for engine in (case.engine, case.toy_engine)
    )
    assert np.abs(unprepared - right).max() > 0.01
    np.testing.assert_allclose(prepared, right, atol=1e-3, rtol=0)


def uniform_constraint():
    """A companion sample with a factor in [0, 1], which often ends on a bound."""
    beta, theta = modifier("beta", "normfactor"), modifier("theta", "normfactor")
    channels = {
        region: [
            sample("signal", signal, modifier("mu", "normfactor")),
            sample("a", a, beta),
            sample("a varied", a * shift, beta, theta),
            sample("b", b),
            sample("b varied", b * shift, theta),
        ]
        for region, signal, a, b, shift in (("CR", 0.0, 850.0, 26.0, 0.01), ("SR", 5, 20, 3, 0.2))
    }
    return workspace(channels, {"CR": 870, "SR": 24}, [{"name": "theta", "bounds": [[0, 1]]}])


@pytest.mark.parametrize("source", [EXAMPLE, uniform_constraint()], ids=["example", "uniform"])
def test_the_pilot_keeps_the_shortcuts_where_they_are_safe(source):
    case = problem(source)
    assert case.engine.search == DIPS_ONLY
    assert case.toy_engine.search == NO_SEARCH


def test_the_example_keeps_its_linear_predictor():
    case = problem(EXAMPLE)
    assert case.toy_engine.starts(case.generating_point(0), PREDICTOR_TOYS).effort == "warm"


@pytest.fixture
def misled():
    """An engine that was told not to search, for a model with two minima. Its toys, and a start."""
    engine = problem(counting(5.0, 8, histosys("a", [11.0], [10.0]), signal=0.5)).engine
    engine.search, rng = NO_SEARCH, np.random.default_rng(0)
    data = np.column_stack([rng.integers(0, 14, 65536), rng.normal(size=65536)])
    return engine, data, np.where(np.arange(2) == engine.poi, 1.0, 1.5)


def lowest(engine, data, start):
    return engine.fit(data, start, engine.poi, effort="thorough").nll


def test_the_audit_sends_a_batch_down_the_slow_path(misled):
    engine, data, start = misled
    right = lowest(engine, data[:1000], start)
    assert (engine.local_fit(data[:1000], start, engine.poi).nll > right + 0.01).mean() > 0.1
    np.testing.assert_allclose(engine.fit(data, start, engine.poi).nll[:1000], right, atol=1e-4)


def test_small_batches_are_audited_in_proportion_and_in_any_order(misled, monkeypatch):
    monkeypatch.setattr("sdsearch.engines.audit.TOYS_PER_AUDIT", 32)
    engine, data, start = misled
    batches = np.split(data[: 32 * 200], 200)
    forwards = [engine.fit(batch, start, engine.poi).nll for batch in batches]
    backwards = [engine.fit(batch, start, engine.poi).nll for batch in batches[::-1]]
    np.testing.assert_array_equal(forwards, backwards[::-1])
    local = engine.local_fit(data[: 32 * 200], start, engine.poi).nll.reshape(200, 32)
    # Eight audits at a time, one for each 32 toys, reach one in eight batches of 32.
    assert 10 < (np.array(forwards) < local - 0.01).any(axis=1).sum() < 45


def as_costly(engine):
    engine.is_cheap = False
    vars(engine).pop("objective", None)
    return engine


def test_a_costly_model_climbs_to_a_slower_search_when_its_answer_would_move(misled):
    engine, data, start = misled
    right = lowest(engine, data[:1000], start)
    nll = as_costly(engine).fit(data, start, engine.poi).nll
    np.testing.assert_allclose(nll[:1000], right, atol=2e-3)


def test_a_costly_model_keeps_its_search_when_misses_are_too_rare_to_matter(misled, monkeypatch):
    engine, data, start = misled
    data[:], rungs = (12, 2.0), []
    data[7] = 12, -2.0

    def only_the_audited(batch, plan, rows=None):
        return rungs.append(plan) if rows is None else search(batch, plan, rows)

    monkeypatch.setattr(audit.minima, "search", only_the_audited)
    right = lowest(engine, data[7], start)[0]
    assert engine.local_fit(data[7], start, engine.poi).nll[0] > right + 1
    assert as_costly(engine).fit(data, start, engine.poi).nll[7] == pytest.approx(right, abs=1e-4)
    assert not rungs


def pilot_toys(case, count):
    source = source_near(case.engine, case.best.parameters[0], case.mu_hat + 2 * case.scale)
    return draw_toys(source, count)


def test_scouts_are_chosen_where_the_jumps_miss(misled):
    engine, data, start = misled
    data, right = data[:1000], lowest(engine, data[:1000], start)
    batch = as_costly(engine).batch(data, start, engine.poi)
    assert (batch.fits.nll - right).mean() > 0.05
    search(batch, costly.with_scouts(NO_SEARCH, [batch]))
    assert (batch.fits.nll - right).mean() < 0.002


def test_the_tails_of_the_pilot_are_those_of_discovery_and_of_a_limit():
    case = problem(families.large(np.random.default_rng(0)))
    source = source_near(case.engine, case.best.parameters[0], case.mu_hat + 2 * case.scale)
    discovery, limit = tails(source, 1024)
    assert discovery.tested.max() == 0 < case.mu_hat + case.scale < limit.tested.min()
    for tail in (discovery, limit):
        free, held = searched_fits(case.engine, tail, DIPS_ONLY)
        # An eighth of a half chi-squared lies above 1.3, and of a whole one above 2.4.
        assert np.median(2 * (held.fits.nll - free.fits.nll)) > 1.3


@pytest.mark.parametrize("scout", [home, strained_home])
def test_a_conditional_fit_is_scouted_from_where_its_own_toy_was_drawn(misled, scout):
    engine, data, start = misled
    batch = as_costly(engine).batch(data[:1000], start, engine.poi)
    right = engine.fit(data[:1000], start, engine.poi, effort="thorough")
    batch.home = 1.6 * np.sign(right.parameters)
    missed = np.flatnonzero(batch.fits.nll > right.nll + 0.01)
    part = batch.part(missed)
    search(part, NO_SEARCH.adding([], [scout]))
    assert len(missed) > 100
    np.testing.assert_allclose(part.fits.nll, right.nll[missed], atol=1e-4)


def test_no_scout_is_chosen_where_it_finds_nothing():
    case = problem(families.large(np.random.default_rng(0)))
    batches = searched_fits(case.engine, pilot_toys(case, 512), DIPS_ONLY)
    assert costly.with_scouts(DIPS_ONLY, batches) == DIPS_ONLY


def test_a_costly_model_gets_the_search_that_it_needs_and_can_afford(monkeypatch):
    def plan(family):
        return problem(family(np.random.default_rng(0))).toy_engine.search

    assert plan(families.volatile) == FULL_SEARCH
    assert set(FIRST_SCOUTS) < set(plan(families.large).jumps)
    assert not plan(families.large).rounds
    monkeypatch.setattr(costly, "MODERATE", 0)
    assert not plan(families.volatile).rounds
    assert not set(FIRST_SCOUTS) & set(plan(families.large).jumps)


def test_a_restart_goes_on_to_a_minimum_that_is_barely_lower():
    """The two minima of a symmetric systematic differ only by the pull of its measurement."""
    spec = counting(5.0, 12, histosys("a", [8.0], [8.0]), signal=0.5)
    engine, start = as_costly(problem(spec).engine), np.array([1.0, 1.0])
    data = np.column_stack([np.arange(9.0, 17), np.full(8, -0.002)])
    batch, right = engine.batch(data, start, engine.poi), lowest(engine, data, start)
    assert (batch.fits.nll - right > 0.001).all()
    assert (batch.fits.nll - right < 0.01).all()
    search(batch, DIPS_ONLY)
    np.testing.assert_allclose(batch.fits.nll, right, atol=1e-5)


def test_a_good_fit_of_many_bins_is_searched_though_no_pilot_toy_fits_so_well():
    missed_locally = 0
    for seed in range(6):
        case = problem(families.mild_shapes(np.random.default_rng(seed)))
        point, engine = case.generating_point(0), case.toy_engine
        data = engine.sample(point, 8000, np.random.default_rng(0))
        data = data[np.argsort(engine.local_fit(data, point).nll)[:400]]
        full = engine.batch(data, point, NOTHING)
        local = full.fits.nll.copy()
        search(full, FULL_SEARCH)
        missed_locally += (engine.search != FULL_SEARCH) * (local > full.fits.nll + 1e-3).sum()
        np.testing.assert_allclose(engine.fit(data, point).nll, full.fits.nll, atol=5e-4)
    assert missed_locally > 0


def test_a_factor_whose_constraint_counted_nothing_starts_at_zero():
    errors = modifier("mc", "shapesys", [4.0, 3.0])
    model = problem(counting([5.0, 9.0], [5, 9], errors, signal=[1, 1])).model
    starts = emptied(model, model.nominal, np.array([[5.0, 9, 0, 9], [0.0, 0, 2, 9]]))
    zeros = [[model.names[p] for p in np.flatnonzero(start != model.nominal)] for start in starts]
    assert zeros == [["mc[0]"], []]
    assert starts.min() == 0


def test_a_toy_far_above_the_others_gets_the_full_search(monkeypatch):
    """Only alpha near -6 explains 60 events cheaply, and a fit from +1 stays on its own side."""
    monkeypatch.setattr(compiled, "audit", lambda *arguments: None)
    engine = problem(counting(5.0, 5, histosys("a", [5.5], [14.0]), signal=0.5)).engine
    engine.search, start = NO_SEARCH, np.where(np.arange(2) == engine.poi, 1.0, 2.0)
    data = np.array([[6.0, 1.5]] * 15 + [[60.0, 1.5]])
    right = lowest(engine, data[-1], start)[0]
    assert engine.local_fit(data[-1], start, engine.poi).nll[0] > right + 10
    assert engine.fit(data, start, engine.poi).nll[-1] == pytest.approx(right, abs=1e-4)


def test_a_profile_follows_the_lowest_branch_whatever_is_asked():
    spec = counting([5.0, 20.0], [9, 14], histosys("a", [9.0, 21.0], [7.0, 12.0]), signal=[1, 0.5])
    mus, together = np.linspace(0.1, 12, 25), problem(spec)
    profile = [fit.nll[0] for fit in together.profile(mus)]
    assert [problem(spec).profile(mu)[0].nll[0] for mu in mus[::6]] == profile[::6]
    grid = np.column_stack([np.linspace(-4, 4, 8001)] * 2)
    for mu, nll in zip(mus, profile, strict=True):
        grid[:, together.poi] = mu
        assert nll == pytest.approx(together.engine.nll(grid, together.data).min(), abs=1e-5)
