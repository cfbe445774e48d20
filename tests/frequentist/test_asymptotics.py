import numpy as np
import pyhf
import pytest
from builders import EXAMPLE, counting, normsys, random_workspace
from scipy.stats import norm

import sdsearch

ASYMPTOTIC = {"calctype": "asymptotics"}


@pytest.mark.parametrize("source", [EXAMPLE, random_workspace(3)])
def test_pyhf_finds_the_level_at_our_limits(source):
    result = sdsearch.limits(source, cl=0.9, **ASYMPTOTIC)
    spec = pyhf.Workspace(sdsearch.formats.load.load(source).spec)
    model, backend = spec.model(), pyhf.get_backend()
    pyhf.set_backend("numpy", pyhf.optimize.scipy_optimizer(tolerance=1e-11))
    try:
        for curve, mu in enumerate([result.observed, *result.expected]):
            observed, band = pyhf.infer.hypotest(
                mu, spec.data(model), model, return_expected_set=True
            )
            assert [observed, *band][curve] == pytest.approx(0.1, rel=1e-3)
    finally:
        pyhf.set_backend(*backend)


def test_far_tails_stay_finite():
    result = sdsearch.cls(counting(1e6, 900_000, signal=10), **ASYMPTOTIC)
    assert result.CLb == 0
    assert result.CLs_obs == pytest.approx(np.exp(-1), rel=0.01)
    excess = sdsearch.p0(counting(1e4, 2e4), **ASYMPTOTIC)
    assert excess.upper_bound
    assert excess.significance == pytest.approx((2 * (2e4 * np.log(2) - 1e4)) ** 0.5)


def test_p0_and_the_value_beside_toys():
    spec = counting(20, 31, normsys("a", 1.1, 0.9))
    alone, toys = sdsearch.p0(spec, **ASYMPTOTIC), sdsearch.p0(spec, toys=1000)
    assert alone.p0 == pytest.approx(norm.sf(alone.q0_obs**0.5))
    assert (toys.asymptotic.p0, alone.toys) == (alone.p0, 0)
    limits = sdsearch.limits(spec, **ASYMPTOTIC)
    assert sdsearch.limits(spec, precision=0.05).asymptotic.observed == limits.observed


@pytest.mark.parametrize(
    ("name", "options", "cls", "limits"),
    [
        ("counting_1000", {}, (0.021725, 0.053629), (0.8221, 1.0174)),
        ("counting_2500", {}, (0.006390, 0.002104), (0.6730, 0.5487)),
        ("pyhf_2bin", {}, (0.359984, 0.359984), (2.1236, 2.1236)),
        ("litehf_stat_shape", {}, (0.667972, 0.557842), ()),
        ("dilepton_3sr", {}, (0.497619, 0.549215), (6.4729, 7.0935)),
        ("ttbar_ljets", {}, (0.445865,), ()),
        ("1lbb_700_250", {}, (0.063329, 0.007256), (1.0579, 0.6469)),
        ("1lbb_bkg", {"points": "C1N2_Wh_hbb_1000_400"}, (0.610580, 0.362212), ()),
        (
            "sbottom_A_bkg",
            {"points": "sbottom_1500_205_60", "poi": "mu_Sig"},
            (0.529551, 0.614653),
            (4.122, 4.8651),
        ),
    ],
)
def test_reference_values(shared, name, options, cls, limits):
    path = shared / f"workspaces/{name}.json"
    if options:
        options = options | {"patchset": path.with_name(name.replace("_bkg", ".patchset.json"))}
    test = sdsearch.cls(path, **options, **ASYMPTOTIC)
    assert (test.CLs_obs, test.CLs_exp[2])[: len(cls)] == pytest.approx(cls, rel=2e-4, abs=1e-6)
    if limits:
        result = sdsearch.limits(path, **options, **ASYMPTOTIC)
        assert (result.observed, result.expected[2]) == pytest.approx(limits, rel=2e-4)


@pytest.mark.parametrize(
    ("name", "cl", "limit"),
    [("poi_bound_low", 0.95, 35.29), ("level_ignored", 0.9, 2.53), ("empty_bin", 0.95, 2.546)],
)
def test_hard_cases(shared, name, cl, limit):
    result = sdsearch.limits(shared / f"cases/{name}.json", cl=cl, **ASYMPTOTIC)
    assert result.observed == pytest.approx(limit, rel=1e-3)


def test_a_bound_counts_only_if_the_file_states_it_and_is_then_named():
    """The data pull the systematic to about 7, beyond pyhf's default bound of 5."""
    spec = counting(100, 260, normsys("a", 1.1, 0.9), signal=10)
    alpha = np.linspace(1, 12, 200_001)
    rates = 100 * 1.1**alpha
    twice_nll = 2 * (rates - 260 + 260 * np.log(260 / rates)) + alpha**2
    free = sdsearch.p0(spec, **ASYMPTOTIC)
    assert (free.significance, free.notes) == (pytest.approx(twice_nll.min() ** 0.5), [])
    spec["measurements"][0]["config"]["parameters"] = [{"name": "a", "bounds": [[-5, 5]]}]
    bounded = sdsearch.p0(spec, **ASYMPTOTIC)
    assert bounded.significance == pytest.approx(np.interp(5, alpha, twice_nll) ** 0.5)
    for result in (bounded, sdsearch.limits(spec, **ASYMPTOTIC), sdsearch.cls(spec, toys=100)):
        assert any("a = 5" in note for note in result.notes)
