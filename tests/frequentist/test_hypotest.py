"""`hypotest` in place of pyhf's."""

import numpy as np
import pyhf
import pytest

import sdsearch


def model_and_data(count=4, signal=5.0):
    model = pyhf.simplemodels.uncorrelated_background([signal], [10.0], [2.0])
    return model, [count, *model.config.auxdata]


def test_the_seed_comes_from_the_global_generator_of_numpy():
    model, data = model_and_data(9)

    def two_calls():
        np.random.seed(7)  # noqa: NPY002
        return [float(sdsearch.hypotest(1, data, model, calctype="toybased")) for _ in range(2)]

    first, second = two_calls()
    assert first != second
    assert two_calls() == [first, second]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("test_stat", ["q", "qtilde"])
@pytest.mark.parametrize("bounds", [(-1.5, 10), (0, 10), (-0.3, 10)])
def test_the_bounds_of_the_poi_give_the_answer_of_pyhf(test_stat, bounds):
    model, data = model_and_data()
    options = {"par_bounds": [bounds, (0.01, 10)], "test_stat": test_stat, "return_expected": True}
    ours, theirs = (
        test(1, data, model, **options) for test in (sdsearch.hypotest, pyhf.infer.hypotest)
    )
    assert np.array(ours) == pytest.approx(np.array(theirs), rel=1e-3)


@pytest.mark.parametrize(
    ("count", "bounds", "named"),
    [(30, [(0, 2), (0.01, 10)], "POI's bound, 2"), (2, [(0, 10), (0.95, 10)], r"\[0\] = 0.95")],
)
def test_a_fit_on_a_given_bound_warns(count, bounds, named):
    model, data = model_and_data(count)
    with pytest.warns(UserWarning, match=named):
        ours = sdsearch.hypotest(0, data, model, par_bounds=bounds, test_stat="q0")
    theirs = pyhf.infer.hypotest(0, data, model, par_bounds=bounds, test_stat="q0")
    assert ours == pytest.approx(theirs, rel=1e-2)


@pytest.mark.parametrize(("test_stat", "mu"), [("qtilde", 2.0), ("qtilde", 9.0), ("q0", 0)])
@pytest.mark.parametrize("seed", range(4))
def test_the_band_is_ordered_and_has_no_zero(test_stat, mu, seed):
    model, data = model_and_data(10, signal=8.0)
    options = {"calctype": "toybased", "ntoys": 300, "test_stat": test_stat, "seed": seed}
    _, band = sdsearch.hypotest(mu, data, model, return_expected_set=True, **options)
    assert band[0] > 0
    assert band == sorted(band)


@pytest.mark.parametrize("calctype", ["asymptotics", "toybased"])
def test_a_signal_of_no_events_gives_one(calctype):
    model, data = model_and_data(signal=0.0)
    observed, band = sdsearch.hypotest(1, data, model, calctype=calctype, return_expected_set=True)
    assert [observed, *band] == [1] * 6


@pytest.mark.parametrize(
    "options",
    [
        {"poi": "nonsense"},
        {"measurement": "nonsense"},
        {"patches": [[]]},
        {"calctype": "toybased", "ntoys": 100, "precision": 0.1},
        {"calctype": "toybased", "test_stat": "q0", "precision": 0.1},
        {"par_bounds": [(0, 1), (0.01, 10)]},
        {"test_stat": "tmu"},
    ],
    ids=str,
)
def test_an_option_that_cannot_take_effect_is_refused(options):
    model, data = model_and_data()
    with pytest.raises(sdsearch.SdsearchError):
        sdsearch.hypotest(2, data, model, **options)


@pytest.mark.parametrize(("test_stat", "mu"), [("qtilde", 5), ("q0", 0)])
def test_the_asymptotic_band_of_a_huge_signal_has_no_zero(test_stat, mu):
    model, data = model_and_data(10, signal=50_000.0)
    value, band = sdsearch.hypotest(mu, data, model, test_stat=test_stat, return_expected_set=True)
    assert min(value, band[0]) > 0
    assert band == sorted(band)
    assert band[-1] < 1e-200


def test_an_asymptotic_cls_too_small_for_a_float_is_marked_as_a_bound():
    model, data = model_and_data(10, signal=500.0)
    result = sdsearch.cls(model, data, test_poi=5, calctype="asymptotics")
    near, _, far = sdsearch.limits(model, data, scan=[0.01, 0.1, 5], calctype="asymptotics").scan
    for point in (result, far):
        assert [point.CLs_obs, point.CLsb, *point.CLs_exp] == [1e-300] * 7
        assert [point.upper_bound, *point.CLs_exp_bound] == [True] * 6
    assert not any([near.upper_bound, *near.CLs_exp_bound])


def test_the_background_toys_of_q0_can_be_counted_apart():
    """With 50 toys and none in the tail, p0 is the bound of about 3 / 50."""
    model, data = model_and_data(60)
    options = {"calctype": "toybased", "test_stat": "q0", "ntoys": 500, "seed": 1}
    assert sdsearch.hypotest(0, data, model, toys_b=50, **options) == pytest.approx(0.06, rel=0.1)
