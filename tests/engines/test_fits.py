import json

import numpy as np
import pyhf
import pytest
from builders import (
    EXAMPLE,
    counting,
    histosys,
    modifier,
    normsys,
    problem,
    random_workspace,
    sample,
)
from nasty import nasty_workspace

import sdsearch
from sdsearch.engines import batch, evaluation
from sdsearch.engines.sampling import distinct_rows
from sdsearch.kernels.layout import PlainLayout


def toys(case, mu, count, seed=0):
    point = case.generating_point(mu)
    return point, case.engine.sample(point, count, np.random.default_rng(seed))


@pytest.fixture
def tight_pyhf():
    before = pyhf.get_backend()
    # Minuit then aims at 2e-6. Any less is lost in pyhf's rounding of the MC-statistics terms.
    pyhf.set_backend("numpy", pyhf.optimize.minuit_optimizer(tolerance=1e-3, strategy=2))
    yield
    pyhf.set_backend(*before)


@pytest.mark.parametrize("source", [EXAMPLE, random_workspace(3), random_workspace(11)])
def test_statistics_agree_with_pyhf_toy_by_toy(source, tight_pyhf):
    case = problem(source)
    pdf, mu = pyhf.Workspace(case.workspace.spec).model(), 1.5 * case.scale
    statistics = pyhf.infer.test_statistics
    for truth in (0, mu):
        point, data = toys(case, truth, 3)
        setup = (
            pdf,
            pdf.config.suggested_init(),
            pdf.config.suggested_bounds(),
            case.model.parameters.fixed.tolist(),
        )
        for name, at, theirs in (("qtilde", mu, statistics.qmu_tilde), ("q0", 0.0, statistics.q0)):
            (ours,) = case.engine.statistics(name, [at], data, point)
            expected = [theirs(at, row, *setup) for row in data]
            np.testing.assert_allclose(ours.values, expected, atol=1e-4, rtol=0)


def test_both_engines_give_the_same_statistics_on_the_same_toys():
    ours, theirs = problem(EXAMPLE), problem(EXAMPLE, engine="pyhf")
    point, data = toys(ours, 0.5, 25)
    a, b = (
        case.engine.statistics("qtilde", [1.0], data, point)[0].values for case in (ours, theirs)
    )
    assert (a > 0).sum() > 10
    np.testing.assert_allclose(a, b, atol=1e-4, rtol=0)


def test_a_fit_does_not_depend_on_its_neighbours():
    case = problem(random_workspace(5))
    point, data = toys(case, 1, 40)
    together = case.engine.fit(data, point).nll
    assert together[::-1].tolist() == case.engine.fit(data[::-1], point).nll.tolist()


@pytest.mark.parametrize(
    "shift",
    [
        normsys("a", 3.7, 0.01),
        normsys("a", 1.8, 1.9),
        histosys("a", [11.0], [10.0]),
        histosys("a", [1.0], [2.0]),
        histosys("a", [12.0], [-3.0]),
    ],
    ids=["steep", "both up", "both up, additive", "both down", "through zero"],
)
def test_the_global_minimum_is_found_where_the_nll_has_several_or_a_corner(shift):
    engine = problem(counting(5.0, 5, shift, signal=0.5)).engine
    rng, start = np.random.default_rng(0), np.where(np.arange(2) == engine.poi, 1.0, 0.0)
    data = np.column_stack([rng.integers(0, 14, 300), rng.normal(size=300)])
    grid = np.tile(start, (20_001, 1))
    grid[:, 1 - engine.poi] = np.linspace(-5, 5, len(grid))
    lowest = np.array([engine.nll(grid, row).min() for row in data])
    fits = engine.for_toys(start, 3.0).fit(data, start, engine.poi)
    assert fits.converged.all()
    assert (fits.nll < lowest + 1e-3).all()
    assert (fits.nll > lowest - 5e-3).all()


def test_a_minimum_on_the_corner_of_an_empty_bin_is_exact():
    engine = problem(counting(1.0, 0, histosys("a", [3.0], [-1.0]))).engine
    fit = engine.fit(np.array([0.0, 0.0]), np.array([0.0, 0.0]), engine.poi)
    assert fit.parameters[0, 0] == pytest.approx(-0.5, abs=1e-5)
    assert fit.nll[0] == pytest.approx(0.125, abs=1e-6)


@pytest.mark.parametrize("scale", [1e-3, 1, 1e3, 1e5])
@pytest.mark.parametrize("seed", range(4))
def test_fits_converge_at_any_count(seed, scale):
    spec = random_workspace(seed, size=0.4)
    for channel in spec["channels"]:
        for entry in channel["samples"]:
            shapes = [m["data"] for m in entry["modifiers"] if m["type"] == "histosys"]
            errors = [m["data"] for m in entry["modifiers"] if isinstance(m["data"], list)]
            for values in [entry["data"], *errors, *(v for s in shapes for v in s.values())]:
                values[:] = [value * scale for value in values]
    for entry in spec["observations"]:
        entry["data"] = [round(count * scale) for count in entry["data"]]
    case = problem(spec)
    point, data = toys(case, 0, 500)
    (result,) = case.toy_engine.statistics("qtilde", [case.mu_hat + 2 * case.scale], data, point)
    assert not np.isnan(result.values).any()


def test_degenerate_free_factors_do_not_disturb_the_fit():
    twice = counting(
        [5.0, 50.0], [9, 40], *(modifier(n, "normfactor") for n in "ab"), signal=[3, 0]
    )
    once = counting([5.0, 50.0], [9, 40], modifier("a", "normfactor"), signal=[3, 0])
    a, b = (sdsearch.limits(spec, calctype="asymptotics") for spec in (twice, once))
    assert a.observed == pytest.approx(b.observed, rel=1e-4)


def published(folder, name):
    if name == "sbottom":
        options = {"points": ["sbottom_1500_205_60"], "poi": "mu_Sig"}
        return sdsearch.load(
            folder / "sbottom_A_bkg.json", patchset=folder / "sbottom_A.patchset.json", **options
        )
    return json.loads((folder / f"{name}.json").read_text())


@pytest.mark.parametrize(
    ("name", "count"),
    [("dilepton_3sr", 50_000), ("pyhf_xml", 50_000), ("sbottom", 10_000), ("1lbb_700_250", 1000)],
)
def test_no_toy_of_a_published_model_fails(shared, name, count):
    case = problem(published(shared / "workspaces", name))
    point, data = toys(case, 0, count)
    assert not np.isnan(case.toy_engine.statistics("qtilde", [1.0], data, point)[0].values).any()


def test_a_corner_between_large_yields_is_found():
    engine = problem(counting(1e6, 0, histosys("a", [3e6], [-1e6]))).engine
    fit = engine.fit(np.zeros(2), np.zeros(2), engine.poi)
    assert (fit.converged[0], fit.nll[0]) == (True, pytest.approx(0.125, abs=1e-5))


@pytest.mark.parametrize("seed", range(30))
def test_awkward_workspaces_give_results_without_failed_toys(seed):
    spec = nasty_workspace(seed)
    limits = sdsearch.limits(spec, calctype="asymptotics")
    band = [value for value in limits.expected if value]
    assert band == sorted(band)
    case = problem(spec)
    point, data = toys(case, limits.observed, 100)
    assert not np.isnan(
        case.engine.statistics("qtilde", [limits.observed], data, point)[0].values
    ).any()
    assert sdsearch.fit(spec, toys=0).nll <= case.best.nll[0] + 1e-6


def test_fits_that_share_one_newton_matrix_reach_the_same_minima():
    rng, yields = np.random.default_rng(0), np.full(150, 100.0)
    shifts = [
        histosys(f"s{i}", yields + d, yields - 0.8 * d)
        for i, d in enumerate(rng.normal(size=(60, 150)))
    ]
    case = problem(counting(yields, rng.poisson(yields), *shifts, signal=rng.uniform(0, 3, 150)))
    point, data = toys(case, 0, 20)
    assert case.engine.strategy.frozen
    fits = case.engine.fit(data, point)
    assert not fits.retried.any()
    np.testing.assert_allclose(fits.nll, case.engine.local_fit(data, point).nll, atol=1e-5, rtol=0)


def test_fits_follow_the_valley_where_many_huge_factors_multiply():
    """One factor has a zero, which frees the others to follow their auxiliary measurements."""
    huge = [normsys(f"s{i}", 24.0, 24.0) for i in range(12)]
    spec = counting(np.full(20, 20.0), np.full(20, 20), signal=np.linspace(0, 1, 20))
    tiny = sample("tiny", np.eye(20)[0] * 1e-4, normsys("root", 24.0, 0.01), *huge)
    spec["channels"][0]["samples"].append(tiny)
    case = problem(spec)
    point, data = toys(case, 0, 100)
    assert case.engine.strategy.corrections
    fits = case.toy_engine.fit(data, point)
    assert fits.converged.all()
    assert np.median(fits.nll - case.engine.fit(data, point, effort="thorough").nll) < 1e-3


@pytest.mark.parametrize(("patience", "converges"), [(batch.PATIENCE, True), (10, False)])
def test_a_slow_fit_gets_patience_and_fails_only_when_that_runs_out(
    monkeypatch, patience, converges
):
    """With two evaluations a turn, an exponential that starts far too high falls only slowly."""
    monkeypatch.setattr(batch, "TOY", slow := batch.TOY._replace(passes=2))
    monkeypatch.setattr(batch, "PATIENCE", patience)
    monkeypatch.setattr(batch.Batch, "_restart_from", lambda *arguments: None)
    engine = problem(counting(10.0, 10, normsys("a", 3.0, 0.5))).engine
    start = engine.model.point({"mu": 0, "a": 40})
    fits = batch.Batch(engine.objective, engine.model.data, start, engine.poi, slow)
    fits.rescue()
    assert (fits.fits.converged[0], fits.fits.nll[0] < 1e-3) == (converges, converges)


def test_restarts_that_give_up_save_work_and_lose_nothing():
    case = problem(counting(5.0, 8, histosys("a", [11.0], [10.0]), signal=0.5))
    point, data = toys(case, 1, 500)
    racing, patient = (case.engine.batch(data, point, case.poi) for _ in range(2))
    patient.keep_record()
    for each in (racing, patient):
        each.restart(each.rows.repeat(8), np.tile(each.objective.scattered(8), (500, 1)))
    np.testing.assert_allclose(racing.fits.nll, patient.fits.nll, atol=5e-4, rtol=0)
    assert racing.passes < 0.9 * patient.passes


def test_the_kernels_for_plain_models_fit_as_the_general_ones_do(monkeypatch):
    plain = problem(EXAMPLE)
    monkeypatch.setattr(evaluation, "trimmed", lambda layout: layout)
    engines, (point, data) = (plain.engine, problem(EXAMPLE).engine), toys(plain, 1, 100)
    assert [type(e.objective.evaluator.tables) is PlainLayout for e in engines] == [True, False]
    np.testing.assert_allclose(*(e.local_fit(data, point).nll for e in engines), atol=1e-9)


def test_repeated_toys_are_found():
    data = np.random.default_rng(0).poisson([0.5, 2.0, 1e7], (20_000, 3)).astype(float)
    rows, which = distinct_rows(data)
    np.testing.assert_array_equal(data[rows][which], data)
    assert len(rows) == len(np.unique(data, axis=0)) < len(data)
