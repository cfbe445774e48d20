import pytest
from builders import (
    WORKSPACES,
    assert_within,
    counting,
    exact_limit,
    modifier,
    numbers,
    sample,
    workspace,
)

import sdsearch


def search(in_control, in_signal):
    scale = modifier("k", "normfactor")
    signal = sample("signal", 2.0, modifier("mu", "normfactor"))
    channels = {"CR": [sample("b", 100.0, scale)], "SR": [signal, sample("b", 5.0, scale)]}
    return workspace(channels, {"CR": in_control, "SR": in_signal})


@pytest.mark.parametrize(
    "analysis",
    [
        sdsearch.limits,
        sdsearch.cls,
        sdsearch.p0,
        sdsearch.bayes,
        sdsearch.fit,
        sdsearch.interval,
        sdsearch.coverage,
    ],
)
def test_a_blind_result_does_not_depend_on_the_signal_region(analysis):
    options = {"asimov": True, "control_regions": ["CR"]}
    if analysis is not sdsearch.fit:  # A blind fit runs no toys.
        options["toys"] = 40 if analysis is sdsearch.coverage else 1000
    assert analysis(search(120, 3), **options) == analysis(search(120, 987), **options)


def test_control_regions_are_used_only_when_named():
    fits = [sdsearch.fit(search(n, 3), asimov=True) for n in (120, 80)]
    assert numbers(fits[0]) == numbers(fits[1])
    fitted = sdsearch.fit(search(120, 3), asimov=True, control_regions=["CR"])
    assert fitted.channels[1].data == pytest.approx([6])


def test_injection_is_recovered():
    result = sdsearch.fit(search(120, 3), inject=2.5)
    assert {p.name: p.value for p in result.parameters} == pytest.approx({"k": 1, "mu": 2.5})
    assert sdsearch.p0(search(120, 3), inject=5, calctype="asymptotics").significance > 3


def test_with_toys_the_asimov_limit_is_the_median():
    result = sdsearch.limits(counting(1.9, 7), asimov=True)
    assert result.observed == result.expected[2]
    assert_within(result.observed, result.observed_error, exact_limit(1.9, 2))


def test_a_blind_fit_to_a_control_region_keeps_its_poisson_mc_term(tmp_path):
    sdsearch.build_workspaces(output_dir=tmp_path, mc_stat="poisson")
    options = {"mass": 1000, "asimov": True, "control_regions": ["CR"]}
    fits = [sdsearch.fit(workspace_dir=folder, **options) for folder in (tmp_path, WORKSPACES)]
    poisson, gaussian = ({c.name: c.data for c in fit.channels}["SR"] for fit in fits)
    assert poisson == pytest.approx(gaussian, rel=1e-4)
