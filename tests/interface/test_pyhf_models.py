import json

import numpy as np
import pyhf
import pytest
from builders import EXAMPLE, counting, histosys, normsys, problem
from scipy.optimize import minimize

import sdsearch

SPEC = counting(
    [20.0, 9.0], [24, 11], normsys("a", 1.2, 0.9), histosys("b", [22, 9.5], [19, 8]), signal=[3, 4]
)


def model_and_data(**options):
    workspace = pyhf.Workspace(SPEC)
    model = workspace.model(**options)
    return model, workspace.data(model)


def flat(returned):
    return np.hstack(returned if isinstance(returned, tuple) else [returned])


def test_every_kind_of_source_gives_the_same_limit():
    spec = json.loads(EXAMPLE.read_text())
    workspace = pyhf.Workspace(spec)
    model = workspace.model()
    data = workspace.data(model)
    sources = [(EXAMPLE,), (str(EXAMPLE),), (spec,), (workspace,), (model, data), (model, data[:2])]
    limits = [sdsearch.limits(*source, calctype="asymptotics").observed for source in sources]
    assert limits == pytest.approx([limits[0]] * 6, rel=1e-9)


@pytest.mark.parametrize(("statistic", "mu"), [("qtilde", 1.5), ("q0", 0.0)])
@pytest.mark.parametrize(
    "flags", [[], ["tail_probs"], ["expected"], ["tail_probs", "expected", "expected_set"]]
)
def test_hypotest_returns_what_pyhf_does(statistic, mu, flags):
    model, data = model_and_data()
    options = {f"return_{flag}": True for flag in flags} | {"test_stat": statistic}
    ours, theirs = (
        test(mu, data, model, **options) for test in (sdsearch.hypotest, pyhf.infer.hypotest)
    )
    assert type(ours) is type(theirs)
    assert flat(ours) == pytest.approx(flat(theirs), rel=2e-3)


def test_hypotest_honours_auxiliary_data_starts_bounds_and_single_fixed_bins():
    model = pyhf.simplemodels.uncorrelated_background([6.0, 4.0], [30.0, 20.0], [5.0, 4.0])
    data = [28, 25, 30.0, 29.0]
    setup = [1, 1.1, 1], [(0, 10), (0, 10), (0.5, 1.05)], [False, True, False]
    ours = sdsearch.hypotest(1.0, data, model, *setup)
    assert ours == pytest.approx(pyhf.infer.hypotest(1.0, data, model, *setup), rel=1e-3)
    assert ours != pytest.approx(sdsearch.hypotest(1.0, data, model), rel=0.02)


@pytest.mark.parametrize(("statistic", "mu"), [("qtilde", 1.5), ("q0", 0.0)])
def test_hypotest_with_toys_is_near_the_formulae_at_these_counts(statistic, mu):
    model, data = model_and_data()
    options = {"test_stat": statistic, "return_expected": True}
    toys = sdsearch.hypotest(mu, data, model, calctype="toybased", ntoys=40_000, **options)
    assert flat(toys) == pytest.approx(
        flat(sdsearch.hypotest(mu, data, model, **options)), rel=0.15
    )


@pytest.mark.parametrize(
    ("norm", "shape"), [("code1", "code0"), ("code4", "code2"), ("code1", "code4p")]
)
def test_other_interpolation_codes_are_evaluated_exactly(norm, shape):
    codes = {"normsys": {"interpcode": norm}, "histosys": {"interpcode": shape}}
    pdf, data = model_and_data(modifier_settings=codes)
    model = sdsearch.load(pdf, data=data)
    for point in np.random.default_rng(0).uniform(-2, 2, (5, 3)):
        (yields,) = model.yields(dict(zip(pdf.config.par_names, point, strict=True))).values()
        assert yields == pytest.approx(pdf.expected_actualdata(point), rel=1e-12)
    # pyhf's own fits can stop at a kink, so its likelihood is minimised without gradients.
    best = minimize(
        lambda point: -pdf.logpdf(point, data)[0], [0.1, 1, 0.1], method="Nelder-Mead", tol=1e-8
    )
    ours, reference = (problem(model, engine=engine) for engine in ("compiled", "pyhf"))
    assert ours.best.parameters[0] == pytest.approx(best.x, abs=1e-3)
    assert reference.engine.nll(best.x[None], ours.data) == pytest.approx(ours.best.nll, abs=1e-6)


@pytest.mark.parametrize(
    ("options", "name"),
    [
        ({"clip_sample_data": 0.0}, "clip_sample_data"),
        ({"clip_bin_data": 1e-3}, "clip_bin_data"),
        ({"batch_size": 2}, "batch_size"),
    ],
)
def test_other_models_are_refused_by_name(options, name):
    with pytest.raises(sdsearch.InputError, match=name):
        sdsearch.limits(*model_and_data(**options))


def test_a_custom_modifier_under_a_standard_name_is_refused():
    builder, applier = pyhf.modifiers.histfactory_set["normfactor"]

    class Squared(applier):
        def apply(self, pars):
            return super().apply(pars) ** 2

    custom = pyhf.modifiers.histfactory_set | {"normfactor": (builder, Squared)}
    with pytest.raises(sdsearch.InputError, match="custom modifier_set"):
        sdsearch.limits(*model_and_data(modifier_set=custom))


def test_wrong_arguments_are_named():
    model, data = model_and_data()
    for call, message in [
        (lambda: sdsearch.limits(model), "needs data"),
        (lambda: sdsearch.limits(SPEC, data), "goes with a pyhf.Model"),
        (lambda: sdsearch.limits(SPEC, ntoys=5), "no option 'ntoys'"),
        (lambda: sdsearch.hypotest(1, data, model, test_stat="tmu"), "test_stat='tmu'"),
    ]:
        with pytest.raises(sdsearch.UsageError, match=message):
            call()
