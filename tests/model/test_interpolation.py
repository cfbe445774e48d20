"""Each interpolation in the registry: the kernels, `Model.nll` and pyhf agree."""

from dataclasses import replace

import numpy as np
import pyhf
import pytest
from builders import random_workspace

from sdsearch.engines.compiled import CompiledEngine
from sdsearch.formats.workspace.reading import build_model
from sdsearch.kernels.interpolation import CURVES, REGISTRY, STEEPEST
from sdsearch.model import interpolation
from sdsearch.model.effects import Morphing, Normalisation

HISTOSYS = {
    "code0": interpolation.piecewise_linear,
    "code2": interpolation.quadratic_with_jumps,
    "code4p": interpolation.polynomial_linear,
}
NORMSYS = {
    "code1": interpolation.piecewise_exponential,
    "code4": interpolation.polynomial_exponential,
}


def interpolated(model, *chosen):
    """The model with these interpolations. One that is 1 at zero is a factor, and else a shift."""
    at_zero = [each(np.zeros(1), np.array([2.0]), np.array([0.7]))[0] for each in chosen]
    kinds = {Normalisation if v else Morphing: f for v, f in zip(at_zero, chosen, strict=True)}

    def changed(sample):
        effects = [
            replace(e, interpolation=kinds[type(e)]) if type(e) in kinds else e
            for e in sample.effects
        ]
        return replace(sample, effects=tuple(effects))

    channels = [replace(c, samples=tuple(map(changed, c.samples))) for c in model.channels]
    return replace(model, channels=tuple(channels))


def points_of(model, rng, count):
    spread = np.where(model.nominal == 0, 1.0, 0.05)
    return rng.normal(model.nominal, spread, (count, len(spread)))


def unbounded(model):
    return CompiledEngine(model).within(np.tile([-np.inf, np.inf], (len(model.names), 1)))


def slow_nll(model, points):
    return np.array([model.nll(dict(zip(model.names, p, strict=True))) for p in points])


@pytest.mark.parametrize("each", REGISTRY, ids=lambda each: each.__name__)
def test_value_and_slope_of_each_fast_twin(each):
    model = interpolated(build_model(random_workspace(1)), each)
    engine, points = unbounded(model), points_of(model, np.random.default_rng(0), 12)
    special = np.resize([-1, -0.5, 0, 0.5, 1], (5, len(model.names) + 1))[:, 1:]
    everywhere = np.concatenate([points, np.where(model.nominal == 0, special, model.nominal)])
    np.testing.assert_allclose(
        engine.nll(everywhere, model.data), slow_nll(model, everywhere), 1e-11
    )
    steps = 1e-6 * np.eye(len(model.names))
    slopes = engine.evaluate(points, model.data, "gradient").gradient
    for point, slope in zip(points, slopes, strict=True):
        rise = engine.nll(point + steps, model.data) - engine.nll(point - steps, model.data)
        np.testing.assert_allclose(slope, rise / 2e-6, rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("curve", CURVES, ids=lambda c: c.__name__)
def test_curvature_and_steepness_of_each_curve(curve):
    """The kernel function is run as plain Python, with NumPy in place of the lanes."""
    plain = {"where": np.where, "larger": np.maximum, "smaller": np.minimum, "splat": float}
    function = type(curve.py_func)(curve.py_func.__code__, curve.py_func.__globals__ | plain)
    x = np.linspace(-2.95, 2.95, 60)
    here, right, left = (function(x + step) for step in (0, 1e-6, -1e-6))
    assert np.abs(here[2]).max() <= STEEPEST
    used = here[1] > 0
    np.testing.assert_allclose(((right[2] - left[2]) / 2e-6 - here[3])[used], 0, atol=1e-7)


@pytest.mark.parametrize("normsys", NORMSYS)
@pytest.mark.parametrize("histosys", HISTOSYS)
def test_each_of_pyhfs_codes(histosys, normsys):
    spec = random_workspace(2)
    settings = {"histosys": {"interpcode": histosys}, "normsys": {"interpcode": normsys}}
    pdf = pyhf.Workspace(spec, validate=False).model(modifier_settings=settings, validate=False)
    model = interpolated(build_model(spec), HISTOSYS[histosys], NORMSYS[normsys])
    points = points_of(model, np.random.default_rng(1), 10)
    theirs = np.array([-pdf.logpdf(point, model.data)[0] for point in points])
    for ours in (slow_nll(model, points), unbounded(model).nll(points, model.data)):
        np.testing.assert_allclose(ours - ours[0], theirs - theirs[0], atol=1e-8)


def test_fits_end_on_the_kinks_of_piecewise_interpolations():
    model = build_model(random_workspace(4, size=0.4))
    model, rng = interpolated(model, HISTOSYS["code0"], NORMSYS["code1"]), np.random.default_rng(0)
    engine = CompiledEngine(model)
    data = engine.sample(model.nominal, 200, rng)
    fits = engine.local_fit(data, model.nominal)
    assert fits.converged.all()
    assert (np.abs(fits.parameters[:, engine.layout.interpolated]) < 1e-7).any(axis=1).sum() > 3
    for step in np.concatenate([np.eye(len(model.names)), -np.eye(len(model.names))]):
        near = (fits.parameters + 1e-3 * step).clip(*engine.bounds.T)
        assert (engine.nll(near, data) > fits.nll - 1e-5).all()
