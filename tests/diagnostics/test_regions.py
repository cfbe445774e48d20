"""The background-only fit, the numbers behind the tables, and discovery regions."""

import json
from dataclasses import replace

import numpy as np
import pytest
from builders import EXAMPLE, assert_within, exact_limit, histosys, modifier, run, sample, workspace
from scipy.stats import poisson

import sdsearch
from sdsearch.diagnostics.yields import count_significance
from sdsearch.present.tables.build import tables_of
from sdsearch.results.diagnostics import Events


def search(signal_counts=(9, 4)):
    """The control region measures k = 4 +- 0.2. The systematics act in the signal region alone."""
    k, mu = modifier("k", "normfactor"), modifier("mu", "normfactor")
    shifts = histosys("jes", [3.3, 1.2], [2.7, 0.8]), histosys("jer", [3.4, 0.6], [2.6, 1.4])
    channels = {
        "SR": [
            sample("signal", [2, 2], mu),
            sample("top", [1, 0.5], k),
            sample("z", [3, 1], *shifts),
        ],
        "CR": [sample("signal", 10, mu), sample("top", 100, k)],
    }
    return workspace(channels, {"SR": signal_counts, "CR": 400})


def background_fit(spec, **options):
    return sdsearch.fit(spec, background_only=True, fit_regions="CR", toys=0, **options)


def test_yields_are_extrapolated_with_their_correlations():
    result = background_fit(search(), groups={"jets": ["je*"]})
    region = result.channels["SR"]
    assert [(c.name, c.fitted) for c in result.channels] == [("SR", False), ("CR", True)]
    assert region.postfit.total == pytest.approx([7, 3])
    assert region.postfit.error == pytest.approx(np.sqrt([0.29, 0.21]), 1e-5)
    assert region.postfit.sample_errors["top"] == pytest.approx([0.2, 0.1], 1e-5)
    summed = region.postfit.summed
    assert (summed.total.value, summed.total.error) == pytest.approx((10, 0.34**0.5), 1e-5)
    assert summed.samples["z"].error == pytest.approx(0.5, 1e-5)
    assert {u.name: u.postfit for u in region.systematics} == pytest.approx({"jes": 0.5, "k": 0.3})
    assert {u.name: u.postfit for u in region.groups} == pytest.approx({"jets": 0.5, "other": 0.3})
    assert region.variations["jer"].down == {"z": pytest.approx([2.6, 1.4])}
    assert region.prefit.samples["signal"] == [2, 2] and region.postfit.samples["signal"] == [0, 0]


def test_counts_outside_the_fitted_regions_change_nothing_and_can_be_hidden():
    first, second = (background_fit(search(counts), blind=True) for counts in ([9, 4], [70, 0]))
    assert first.channels == second.channels and first.channels["SR"].data is None
    assert first.blind and first.channels["SR"].postfit.summed.significance is None


def test_the_two_fits_to_control_regions_cannot_be_confused():
    blind = sdsearch.fit(search(), asimov=True, control_regions="CR")
    assert not blind.background_only and "not the background-only fit" in blind.notes[0]
    for options in ({"asimov": True}, {"inject": 1}):
        with pytest.raises(sdsearch.UsageError, match="fits the real data"):
            background_fit(search(), **options)
    with pytest.raises(sdsearch.UsageError, match="does not say which"):
        sdsearch.fit(search(), background_only=True)
    assert sdsearch.fit(EXAMPLE, background_only=True, toys=0).fit_regions == ["CR"]


def test_the_significance_of_a_region_has_its_two_limits():
    known = (2 * (15 * np.log(1.5) - 5)) ** 0.5
    assert count_significance(15, Events(value=10, error=0)) == pytest.approx(known, 1e-6)
    assert count_significance(1e6 - 5e3, Events(value=1e6, error=1e3)) == pytest.approx(
        -5 / 2**0.5, 1e-2
    )


@pytest.mark.parametrize(
    ("name", "region", "errors", "summed"),
    [
        ("1lbb_bkg", "SRLMEM_mct2", [2.759, 2.971, 1.523], (27.40, 4.08)),
        ("sbottom_A_bkg", "SR_meff", [1.946, 0.811, 1.299], (17.05, 2.67)),
    ],
)
def test_published_background_only_fits(shared, name, region, errors, summed):
    model = sdsearch.load(shared / "workspaces" / f"{name}.json")
    controls = [channel for channel in model.channel_order if channel[:2] not in ("SR", "VR")]
    result = sdsearch.fit(model, background_only=True, fit_regions=controls, toys=0)
    yields = result.channels[region].postfit
    assert yields.error == pytest.approx(errors, abs=1e-3)
    assert (yields.summed.total.value, yields.summed.total.error) == pytest.approx(summed, abs=0.01)


def test_discovery_regions_with_known_backgrounds_are_exact():
    spec = search()
    spec["channels"][0]["samples"][2]["modifiers"] = []
    options = {"fit_regions": "CR", "fix": {"k": 4}, "luminosity": 20, "precision": 0.02}
    whole, last = sdsearch.discovery(spec, regions=["SR", "SR[1:]"], **options)
    for result, b, n in ((whole, 10, 13), (last, 3, 4)):
        assert (result.events, result.background, result.background_error) == (n, b, 0)
        assert_within(result.observed, result.observed_error, exact_limit(b, n), 1e-3)
        assert_within(result.p0, result.p0_error, poisson.sf(n - 1, b), 1e-3)
        assert result.CLb == pytest.approx(poisson.cdf(n, b), abs=0.03)
        assert result.visible_cross_section == result.observed / 20


def test_a_discovery_region_is_the_workspace_that_one_would_write_by_hand():
    k = modifier("k", "normfactor")
    backgrounds = [sample("top", 1.5, k), sample("z", 4, histosys("jes", [4.5], [3.5]))]
    signal = sample("signal", 1, modifier("mu", "normfactor"))
    channels = {"SR": [signal, *backgrounds], "CR": [sample("top", 100, k)]}
    by_hand = sdsearch.limits(workspace(channels, {"SR": 13, "CR": 400}), calctype="asymptotics")
    (ours,) = sdsearch.discovery(search(), regions="SR", fit_regions="CR", calctype="asymptotics")
    assert [ours.observed, *ours.expected] == pytest.approx(
        [by_hand.observed, *by_hand.expected], 1e-4
    )
    assert (ours.background, ours.background_error) == pytest.approx((10, 0.34**0.5), 1e-5)


def test_a_discovery_region_needs_no_control_region_unless_a_factor_is_free():
    spec = search()
    del spec["channels"][1], spec["observations"][1]
    with pytest.raises(sdsearch.InputError, match="no fitted control region measures 'k'"):
        sdsearch.discovery(spec, regions="SR")
    (result,) = sdsearch.discovery(spec, regions="SR", fix={"k": 4}, calctype="asymptotics")
    assert (result.background, result.background_error) == pytest.approx((10, 0.5), 1e-5)


@pytest.mark.parametrize(
    ("region", "message"),
    [("SX", "no channel 'SX'"), ("SR[2]", "are 0 to 1"), ("CR", "both a discovery region")],
)
def test_regions_that_cannot_be_tested(region, message):
    with pytest.raises(sdsearch.InputError, match=message):
        sdsearch.discovery(search(), regions=region, fit_regions="CR")


def test_the_discovery_command_prints_an_entry_for_each_region(tmp_path):
    (tmp_path / "w.json").write_text(json.dumps(search()))
    regions = "--region", "SR", "--region", "SR[1]", "--fit-region", "CR"
    options = "--calctype", "asymptotics", "--no-plots", "--json"
    done = run("discovery", "w.json", *regions, *options, cwd=tmp_path)
    entries = json.loads(done.stdout)["results"]
    assert [(entry["region"], entry["events"]) for entry in entries] == [("SR", 13), ("SR[1]", 4)]


def test_a_validation_region_is_predicted_and_never_fitted():
    loaded = sdsearch.load(search())
    roles = {"SR": "validation", "CR": "control"}
    channels = tuple(replace(c, role=roles[c.name]) for c in loaded.model.channels)
    whole = replace(loaded.model, channels=channels)
    model = replace(loaded, full_model=whole, model=whole.restricted(["CR"]))
    for options in ({"fix": {"mu": 0}}, {"background_only": True, "blind": True}):
        region = sdsearch.fit(model, toys=0, **options).channels["SR"]
        assert (region.fitted, region.data) == (False, [9, 4])
        assert region.postfit.total == pytest.approx([7, 3])
    with pytest.raises(sdsearch.InputError, match="never fitted"):
        sdsearch.fit(model, background_only=True, fit_regions="SR")


def test_a_blind_background_fit_does_not_let_a_patch_read_hidden_counts():
    copy = {"op": "copy", "from": "/observations/0/data", "path": "/channels/0/samples/2/data"}
    with pytest.raises(sdsearch.InputError) as refusal:
        background_fit(search([977, 4]), blind=True, patches=[[copy]])
    assert "977" not in str(refusal.value)


def test_a_blind_build_without_its_manifest_is_not_called_observed():
    model = replace(sdsearch.load(search()), observations="built-blind")
    (region,) = sdsearch.discovery(model, regions="SR", fit_regions="CR", calctype="asymptotics")
    assert (region.events, region.provenance.observations) == (None, "built-blind")
    assert background_fit(model).provenance.observations == "built-blind"


@pytest.mark.parametrize("poi", ["lumi", "beta_A"])
@pytest.mark.parametrize(
    "options", [{"background_only": True}, {"asimov": True}, {"inject": 2.0}, {}], ids=str
)
def test_another_poi_leaves_the_signal_as_it_is(poi, options):
    usual, other = (sdsearch.fit(EXAMPLE, toys=0, poi=name, **options) for name in (None, poi))
    assert (other.poi, other.signal_factor, usual.signal_factor) == (poi, "mu", "")
    ours, theirs = other.channels["SR"], usual.channels["SR"]
    assert (ours.data, ours.signal_samples) == (theirs.data, ["signal"])
    assert ours.postfit.background == pytest.approx(theirs.postfit.background, rel=1e-4)
    assert ours.postfit.total == pytest.approx(theirs.postfit.total, rel=1e-4)
    assert "the signal has mu at" in repr(tables_of([other]))


def test_a_blind_fit_takes_another_factor_for_the_signal_once_the_files_own_is_held():
    samples = [sample(name, 2.0, modifier(name, "normfactor")) for name in ("mu", "k")]
    spec = workspace({"c": [*samples, sample("b", 5.0)]}, {"c": 6})
    result = sdsearch.fit(spec, poi="k", fix={"mu": 0}, inject=3)
    assert (result.channels["c"].data, result.channels["c"].signal_samples) == ([11.0], ["k"])
