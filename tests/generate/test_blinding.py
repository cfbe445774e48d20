"""No file or message of a blind build depends on the data in a signal region of any mass."""

import numpy as np
import pytest

from sdsearch.errors import InputError
from sdsearch.execution import progress
from sdsearch.templates import read_templates

uproot = pytest.importorskip("uproot")

SIDEBAND = {"CR": {"edges": [200, 300, "M - 50"]}, "SR": {"edges": ["M - 50", "M + 50"]}}
LAYOUTS = {
    "sliding edges": SIDEBAND,
    "sliding cuts": {
        "CR": {"cuts": "m < M - 50", "edges": [200, 300, 1000]},
        "SR": {"cuts": "abs(m - M) < 50"},
    },
    "a tighter signal region": SIDEBAND | {"SR": SIDEBAND["SR"] | {"cuts": "met > 100"}},
    "another observable": SIDEBAND
    | {"CR": {"cuts": "200 < m < M - 50", "column": "met", "edges": [0, 100, 200]}},
    "an inclusive validation region": {
        "CR": {"edges": [200, 300]},
        "VR": {"role": "validation", "cuts": "met > 50", "edges": [200, 300, 1000]},
        "SR": SIDEBAND["SR"] | {"cuts": "met > 100"},
    },
    "a discovery region": {
        "CR": {"edges": [200, 300, 600]},
        "DR": {"role": "discovery", "cuts": "m > 350"},
        "SR": {"edges": [600, 1000]},
    },
}


def events(count, seed):
    rng = np.random.default_rng(seed)
    return {"m": rng.uniform(200, 1000, count), "met": rng.uniform(0, 200, count)}


def config(regions, **more):
    roles = {name: {"role": "signal" if name == "SR" else "control"} for name in regions}
    return {
        "blind": "signal",
        "masses": [400, 600, 800],
        "observable": {"column": "m", "range": [200, 1000], "plot_bins": 16},
        "regions": {name: roles[name] | table for name, table in regions.items()},
        "backgrounds": {"b": {"file": "b.npz", "scale": 0.1}},
        "signal": {"file": "b.npz", "scale": "1 / M"},
        "data": {"file": "data.npz"},
    } | more


def save_data(peak):
    data = events(300, 2)
    m, met = np.append(data["m"], [400.0] * peak), np.append(data["met"], [150.0] * peak)
    np.savez("data.npz", m=m, met=met)
    np.savez("b.npz", **events(3000, 1))
    return m


def everything(built):
    return built.notes, {path.name: path.read_bytes() for path in built.directory.iterdir()}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_hidden_peak_changes_nothing(make, layout):
    outputs = []
    for peak in (0, 40):
        m = save_data(peak)
        built, spec = make(config(LAYOUTS[layout]))
        outputs.append(everything(built))
    assert outputs[0] == outputs[1]
    assert any("may share events with a signal region" in note for note in built.notes)
    if layout != "another observable":
        assert spec.observed("CR")[0] == np.count_nonzero(m < 300)
        assert read_templates(built.directory).spectra[0].data[0] == np.count_nonzero(m < 250)


def test_histograms_of_sliding_regions_are_hidden_unless_vouched_for(make):
    edges = np.arange(200.0, 1001, 50)
    stored = {"file": "h.root", "histogram": "{region}"}

    def built(peak, **control):
        with uproot.recreate("h.root") as file:
            file["CR"] = file["SR"] = (np.full(16, 9.0), edges)
            file["CR_data"] = file["SR_data"] = (7.0 + peak * (edges[:-1] == 400), edges)
        keys = {"backgrounds": {"b": stored}, "signal": stored | {"scale": "1 / M"}}
        keys["data"] = stored | {"histogram": "{region}_data"}
        return make(config(SIDEBAND | {"CR": SIDEBAND["CR"] | control}, **keys))[0]

    assert everything(built(0)) == everything(built(40))
    regions = [entry.regions[0] for entry in built(0).manifest.workspaces.values()]
    assert [region.blind for region in regions] == [False, True, True]
    assert not built(0, blind=False).manifest.workspaces["mass_800.json"].regions[0].blind


@pytest.mark.parametrize("simulation", ["a file for each region", "no events at the peak"])
@pytest.mark.parametrize(
    "regions",
    [
        *LAYOUTS.values(),
        {"CR": {"edges": [200, 500], "cuts": "met > 1"}, "SR": {"edges": ["M - 1", "M + 200"]}},
    ],
    ids=[*LAYOUTS, "an overlap by mistake"],
)
def test_nothing_leaks_where_simulation_shows_no_overlap(make, regions, simulation):
    settings, outputs, background = config(regions), [], events(3000, 1)
    files = "{region}.npz"
    if simulation == "no events at the peak":
        background["m"][(background["m"] > 340) & (background["m"] < 510)] = 250
        files = "CR.npz"
    for name in regions:
        np.savez(f"{name}.npz", **background)
    settings["backgrounds"]["b"]["file"] = files
    for peak in (0, 40):
        save_data(peak)
        outputs.append(everything(make(settings)[0]))
    assert outputs[0] == outputs[1]


def test_progress_does_not_count_the_data(make, monkeypatch, capsys):
    monkeypatch.setattr(progress, "BAR_AFTER", 0)
    monkeypatch.setattr(progress, "LINE_EVERY", 0)
    save_data(37)
    for blind in (True, False):
        make(config(SIDEBAND, blind=blind), progress=True)
        assert ("337 events" in capsys.readouterr().err) != blind


def test_disjoint_sliding_regions_keep_their_data(make):
    save_data(0)
    window = SIDEBAND["SR"]
    regions = {"CR": window | {"cuts": "met < 100"}, "SR": window | {"cuts": "met >= 100"}}
    for entry in make(config(regions))[0].manifest.workspaces.values():
        assert [region.blind for region in entry.regions] == [False, True]


@pytest.mark.parametrize(
    ("blind", "own", "hidden"),
    [
        (True, None, ["VR", "SR"]),
        ("signal", None, ["SR"]),
        (True, False, ["SR"]),
        ("signal", True, ["VR", "SR"]),
        (False, None, []),
    ],
)
def test_validation_regions_are_opened_before_signal_regions(make, blind, own, hidden):
    m = save_data(0)
    spans = {"CR": [200, 300], "VR": [300, 350], "SR": [350, 1000]}
    regions = {name: {"edges": edges} for name, edges in spans.items()}
    regions["VR"] |= {"role": "validation", "blind": own}
    built, spec = make(config(regions, blind=blind))
    described = built.manifest.workspaces["mass_400.json"].regions
    assert [region.name for region in described if region.blind] == hidden
    assert [region.name for region in described if region.is_fitted] == ["CR", "SR"]
    name = "search not fitting VR" + " on built-blind data" * bool(blind)
    assert spec["measurements"][0]["name"] == name
    for name, edges in spans.items():
        data = np.histogram(m, edges)[0].tolist()
        assert spec.observed(name) == (spec.sample(name, "b")["data"] if name in hidden else data)


def test_fitted_regions_may_not_share_events(make):
    save_data(0)
    regions = {"CR": {"cuts": "met < 100 or m < 300"}, "SR": {"cuts": "met > 150"}}
    with pytest.raises(InputError, match=r"region SR .* overlaps CR in \d+ events of b.npz"):
        make(config(regions, blind=False))
