"""What callers may ask of an engine, and what it refuses."""

import os
import subprocess
import sys

import numpy as np
import pytest
from builders import EXAMPLE, counting, histosys, problem, random_workspace

from sdsearch.engines.compiled import CompiledEngine


def poisson_deviance(count, rate):
    return 2 * (rate - count + count * np.log(count / rate))


def test_a_toy_that_is_impossible_at_the_tested_value_has_an_infinite_statistic():
    engine = problem(counting(4.0, 2, signal=-1.0)).engine
    data, start = np.array([[2.0], [1.0], [0.0]]), np.array([1.0])
    fits = engine.fit(data, np.array([5.0]), engine.poi)
    assert fits.impossible.tolist() == [True, True, False]
    assert not fits.failed.any()
    allowed, beyond = engine.statistics("qtilde", [3.5, 5.0], data, start)
    np.testing.assert_allclose(allowed.values[:2], poisson_deviance(data[:2, 0], 0.5), atol=1e-5)
    np.testing.assert_allclose(beyond.values, [np.inf, np.inf, 0], atol=1e-5)
    np.testing.assert_allclose(beyond.mu_hat[:2], [2, 3], atol=1e-2)


def test_a_start_with_a_negative_rate_is_not_taken_for_impossible_data():
    """The rate is 4 + a/2 - mu, so mu = 10 needs a pull of over 12."""
    engine = problem(counting(4.0, 2, histosys("a", [4.5], [3.5]), signal=-1.0)).engine
    fit = engine.fit(engine.model.data, np.array([0.0, 10.0]), engine.poi)
    pulls = np.linspace(12.0001, 13, 100_000)
    lowest = (pulls**2 + poisson_deviance(2, pulls / 2 - 6)).min() / 2
    assert (fit.converged[0], fit.nll[0]) == (True, pytest.approx(lowest, abs=1e-5))


@pytest.mark.parametrize("count", [100, 8192])
def test_statistics_respect_a_range_that_reaches_below_zero(count):
    engine = problem(counting(50.0, 50, signal=5.0)).engine.within([[-2.0, 10.0]])
    engine = engine.for_toys(np.zeros(1), 3.0)
    data = engine.sample(np.zeros(1), count, np.random.default_rng(0))
    inside, outside = engine.statistics("two-sided", [-1.0, -3.0], data, np.zeros(1))
    counts = data[:, 0]
    expected = poisson_deviance(counts, 45) - poisson_deviance(counts, counts.clip(40))
    np.testing.assert_allclose(inside.values, expected, atol=1e-5)
    assert np.isposinf(outside.values).all()


def test_a_value_depends_on_the_other_values_only_if_they_are_chained():
    case = problem(random_workspace(5))
    point, mus = case.generating_point(0), (case.scale * np.array([3, 1, 2, 1.5, 4])).tolist()
    data = case.engine.sample(point, 200, np.random.default_rng(0))
    alone = [case.engine.statistics("qtilde", [mu], data, point)[0].values for mu in mus]
    together, chained = (
        [s.values for s in case.engine.statistics("qtilde", mus, data, point, chained=chained)]
        for chained in (False, True)
    )
    np.testing.assert_array_equal(together, alone)
    np.testing.assert_allclose(chained, alone, atol=2e-5, rtol=0)


@pytest.mark.parametrize("name", ["compiled", "pyhf"])
def test_a_mask_holds_parameters_as_equal_bounds_do(name):
    case = problem(random_workspace(3), engine=name)
    engine, start = case.engine, case.model.nominal + 0.01
    start = start.clip(*engine.bounds.T)
    masks = np.arange(len(start)) % 3 == np.arange(2)[:, None]
    fits = engine.fit(np.tile(case.data, (2, 1)), start, masks)
    for mask, point, nll in zip(masks, fits.parameters, fits.nll, strict=True):
        pinned = case.compiled.within(np.where(mask[:, None], start[:, None], engine.bounds))
        np.testing.assert_allclose(point[mask], start[mask], atol=1e-9)
        assert nll == pytest.approx(pinned.fit(case.data, start).nll[0], abs=1e-5)


def test_both_engines_give_the_same_gradient():
    ours, theirs = (problem(random_workspace(3), engine=e).engine for e in ("compiled", "pyhf"))
    points, data = ours.model.nominal + np.array([[0.01], [0.02]]), ours.model.data
    np.testing.assert_allclose(
        ours.gradient(points, data), theirs.gradient(points, data), atol=1e-4
    )


def test_an_engine_without_a_poi_fits_toys():
    engine = CompiledEngine(problem(counting(5.0, 7)).model)
    fits = engine.for_toys(np.ones(1), 0.0).fit(np.array([[7.0], [9.0]]), np.ones(1))
    np.testing.assert_allclose(fits.parameters[:, 0], [2, 4], atol=1e-2)


def test_arrays_of_the_wrong_shape_never_reach_a_kernel():
    engine = problem(EXAMPLE).engine
    point, data = engine.model.nominal, engine.model.data
    for call in (
        lambda: engine.nll(point[:-1], data),
        lambda: engine.nll(point, data[:-1]),
        lambda: engine.nll(np.tile(point, (3, 1)), np.tile(data, (2, 1))),
        lambda: engine.rates(point[None, None]),
        lambda: engine.fit(np.append(data, 1), point),
        lambda: engine.fit(data, point[1:]),
        lambda: engine.fit(data, np.tile(point, (2, 1))),
        lambda: engine.fit(data, point, np.zeros(3, bool)),
        lambda: engine.fit(data, point, np.arange(2)),
        lambda: engine.within(engine.bounds[1:]),
    ):
        with pytest.raises(ValueError, match=r"shape|divide"):
            call()


SMALL_KERNEL = """
import numpy as np
from sdsearch.engines.sampling import shaped
{}
noise, ones = np.array([[2.0, 3.0]]), np.ones((1, 1))
print(shaped(noise, ones, ones, np.array([2]), np.random.default_rng(0)).ravel())
"""


def run_kernel(preparation="", **environment):
    command = [sys.executable, "-c", SMALL_KERNEL.format(preparation)]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)


def test_a_cache_that_cannot_be_written_or_read_only_costs_time(tmp_path):
    cache = {"NUMBA_CACHE_DIR": str(tmp_path)}
    full = run_kernel(
        "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (64, 64))", **cache
    )
    assert full.stdout == "[3. 4.]\n"
    assert "Cannot keep the compiled engine" in full.stderr
    assert "Compiling" in run_kernel(**cache).stderr
    for path in tmp_path.rglob("*.nbc"):
        path.write_bytes(path.read_bytes()[:100])
    damaged, mended = run_kernel(**cache), run_kernel(**cache)
    assert (damaged.stdout, "Compiling" in damaged.stderr) == ("[3. 4.]\n", True)
    assert (mended.stdout, mended.stderr) == ("[3. 4.]\n", "")


def test_disabling_numba_gives_a_clear_error(tmp_path):
    command = [sys.executable, "-m", "sdsearch", "cls", EXAMPLE]
    environment = os.environ | {"NUMBA_DISABLE_JIT": "1"}
    result = subprocess.run(command, capture_output=True, text=True, env=environment, cwd=tmp_path)
    assert result.returncode == 1
    assert "NUMBA_DISABLE_JIT is set" in result.stderr
    assert "Traceback" not in result.stderr
