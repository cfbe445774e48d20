"""An analyst's histograms and events."""

import numpy as np
import pytest
from click.testing import CliRunner

from sdsearch.cli.check import check
from sdsearch.errors import InputError
from sdsearch.generate.config import packaged_config
from sdsearch.manifest import read_manifest
from sdsearch.templates import read_templates

EVENTS = {
    "m": [1.0, 10.0, 12.5, 20.0, 25.0, 99.0, -3.0, 15.0],
    "w": [0.5, 2.0, -0.5, 1.5, 1.0, 4.0, 9.0, 7.0],
    "up": [1.5, 1.5, 1.5, 2.0, 2.0, 2.0, 1.0, 1.0],
    "eta": [0.0, -1.0, 1.0, 2.0, -2.0, 0.0, 0.0, -2.5],
}
CONFIG = """
observable.column = "m"
regions.SR = { role = "signal", edges = [0, 10, 20, 30], cuts = "abs(eta) < 2.5", overflow = true }
data.file = "FILE"
backgrounds.b = { file = "FILE", weight = "w", scale = 2 }
signal.file = "FILE"
systematics.s.modifier = "histosys"
systematics.s.effects = [{ samples = "b", up.weight = ["w", "up"] }]
"""


def save(path, events):
    events = {name: np.array(values) for name, values in events.items()}
    if path.suffix == ".npz":
        np.savez(path, **events)
    elif path.suffix == ".csv":
        np.savetxt(path, np.transpose([*events.values()]), "%g", ",", header=",".join(events))
    else:
        with pytest.importorskip("uproot").recreate(path) as file:
            file.mktree("t", {name: v.dtype for name, v in events.items()}).extend(events)
    return CONFIG.replace("FILE", path.name)


@pytest.mark.parametrize("name", ["e.npz", "e.csv", "my events.root"])
def test_weighted_events(build, tmp_path, name):
    spec = build(save(tmp_path / name, EVENTS))[None]
    background = spec["channels"][0]["samples"][0]
    histosys, staterror = (modifier["data"] for modifier in background["modifiers"])
    assert background["data"] == [1, 3, 13]
    assert staterror == pytest.approx(2 * np.sqrt([0.25, 4.25, 19.25]), rel=1e-6)
    assert histosys == {"hi_data": [1.5, 4.5, 26], "lo_data": [0.5, 1.5, 0]}
    assert spec["observations"][0]["data"] == [1, 2, 3]
    assert read_manifest(tmp_path / "out").workspaces["workspace.json"].signal_yield == 6


def test_templates_as_normsys_and_as_uniform(build, tmp_path):
    text = save(tmp_path / "e.npz", EVENTS)
    background = build(text.replace("histosys", "normsys"))[None]["channels"][0]["samples"][0]
    assert background["modifiers"][0]["data"] == pytest.approx({"hi": 32 / 17, "lo": 2 / 17})
    extra = build(text, uniform="s")[None]["channels"][0]["samples"][1]
    assert (extra["name"], extra["data"]) == ("b_s", [0.5, 1.5, 13])


def test_one_table_holds_every_mass(build, tmp_path):
    text = save(tmp_path / "e.npz", EVENTS) + 'signal.cuts = "up == M"\nmasses = [1.5, 2]\n'
    specs = build(text + 'signal.scale_by_mass = { "1.5" = 10, 2 = 0.5 }')
    signals = {mass: spec["channels"][0]["samples"][1]["data"] for mass, spec in specs.items()}
    assert signals == {1.5: [10, 20, 0], 2: [0, 0, 1.5]}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"w": [-1.0] * 8}, r"backgrounds.b, in region SR: .*e.npz: its total is negative"),
        ({"w": [-1.0] + [1.0] * 7}, "total is negative .* in bin 1, from 0 to 10"),
        ({"w": [1.0, np.nan] * 4}, "'w' is nan in event 2"),
        ({"eta": [np.nan] * 8}, "'eta' is nan in event 1"),
        ({"w": [1.0]}, "one number for each of 8 events"),
        ({"w": ["a"] * 8}, "one number for each"),
        ({"w": [None] * 8}, "one number for each"),
        ({"w": [1e200] * 8}, "not finite"),
        ({"m": [-1.0] * 8}, "signal, .* no events"),
    ],
)
def test_bad_events(build, tmp_path, change, message):
    with pytest.raises(InputError, match=message):
        build(save(tmp_path / "e.npz", EVENTS | change))


@pytest.mark.parametrize("name", ["e.npz", "e.root", "e.csv", "e.xlsx"])
def test_missing_and_damaged_files(build, tmp_path, name):
    with pytest.raises(InputError, match=name):
        build(CONFIG.replace("FILE", name))
    (tmp_path / name).write_bytes(b"root" + bytes(range(256)))
    with pytest.raises(InputError, match=name):
        build(CONFIG.replace("FILE", name))


@pytest.fixture
def starter(root_inputs):
    def text(name):
        return packaged_config(name).replace(f'"{name}.root"', f"'{root_inputs / name}.root'")

    return text


def test_histograms_and_trees_give_the_same_workspaces(build, starter, root_inputs):
    binned, unbinned = (
        build(starter(name).replace("blind = true", "blind = false"))
        for name in ("histograms", "events")
    )
    assert binned == unbinned
    with pytest.importorskip("uproot").open(root_inputs / "events.root") as file:
        events = file["diboson"].arrays(library="np")
    weights = events["weight"][(events["bjets"] == 0) & (events["mll"] >= 1100)]
    diboson = binned[600]["channels"][1]["samples"][1]
    assert diboson["data"][-1] == pytest.approx(weights.sum(), rel=1e-6)
    assert diboson["modifiers"][-1]["data"][-1] == pytest.approx(np.hypot.reduce(weights), rel=1e-6)


def test_a_blind_build_never_reads_the_signal_region(build, starter, tmp_path):
    text = starter("histograms").replace("[data]", '[data]\nper_region.SR.histogram = "sealed"')
    build(text)
    control, signal = read_templates(tmp_path / "out").spectra
    assert None not in control.data
    assert set(signal.data) == {None}


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("histograms", "}/diboson", "}/dibosn", "no histogram 'CR/dibosn'. .* 'CR/diboson'"),
        ("histograms", "[400, 600, 800]", "[500]", "signal, in region SR at mass 500: .*'SR/sig"),
        ("histograms", "[200, 1200]", "[250, 1200]", "'CR/top': mismatched binning: .* 250"),
        ("histograms", "{region}/diboson", "CR", "it is a directory"),
        ("histograms", "{region}/data", "SR/data", "overlaps"),
        ("histograms", "signal_{mass}", "signal_400", "same at every mass"),
        ("events", '"mll_scale_up"', '"mll_scaleup"', "energy_scale, .* 'mll_scale_up'"),
        ("events", 'tree = "top"', "", "holds 6 trees"),
    ],
)
def test_bad_root_inputs(build, starter, name, old, new, message):
    with pytest.raises(InputError, match=message):
        build(starter(name).replace(old, new))


@pytest.mark.parametrize("edges", [[0, 1, 2, 3], [0, 1.5, 2]])
def test_mismatched_histograms_are_named(build, tmp_path, edges):
    with pytest.importorskip("uproot").recreate(tmp_path / "h.root") as file:
        file["good"] = np.array([4.0, 9.0]), np.array([0.0, 1.0, 2.0])
        file["odd"] = np.ones(len(edges) - 1), np.array(edges, float)
    text = """
    blind = true
    regions.SR.role = "signal"
    backgrounds.b = { file = "h.root", histogram = "good" }
    signal = { file = "h.root", histogram = "good" }
    """
    assert build(text)[None]["channels"][0]["samples"][0]["modifiers"][0]["data"] == [2, 3]
    text += 'systematics.s = {modifier = "histosys", effects = [{samples="b", up.histogram="odd"}]}'
    with pytest.raises(InputError, match="'odd': mismatched binning"):
        build(text)


def test_companions_in_empty_bins(build, tmp_path):
    text = save(tmp_path / "e.npz", EVENTS | {"w": [0.0] + [1.0] * 7})
    text = text.replace('["w", "up"]', '"up"') + 'systematics.t.modifier = "normsys"\n'
    text += 'systematics.t.effects = [{ samples = "b", up = "+50%" }]'
    parent, extra, _ = build(text, uniform="t")[None]["channels"][0]["samples"]
    assert (parent["data"], parent["modifiers"][0]["data"]["hi_data"]) == ([0, 4, 6], [3, 6, 12])
    assert (extra["data"], extra["modifiers"][0]["data"]["hi_data"]) == ([0, 2, 3], [0, 3, 6])
    assert CliRunner().invoke(check, [str(tmp_path / "out" / "workspace.json")]).exit_code == 0
    assert build(text, uniform="s")[None]["channels"][0]["samples"][1]["data"] == [3, 2, 6]
    assert CliRunner().invoke(check, [str(tmp_path / "out" / "workspace.json")]).exit_code == 0


def test_a_column_named_like_the_mass(build, tmp_path):
    text = save(tmp_path / "e.npz", EVENTS | {"M": EVENTS["m"]}) + "masses = [10, 20]\n"
    for cut in ("M >= M", "m >= M", "1 * m - {mass} >= 0"):
        assert (
            build(f'{text}signal.cuts = "{cut}"')[20]["channels"][0]["samples"][1]["data"][1] == 0
        )
    with pytest.raises(InputError, match="could be the signal mass or the column"):
        build(text + 'signal.cuts = "5 < M < 50"')


@pytest.mark.parametrize("name", ["e.npz", "e.csv", "e.root"])
def test_a_region_may_count_all_the_events_of_a_file(make, tmp_path, name):
    save(tmp_path / name, EVENTS)
    whole = {"file": name}
    config = {"regions": {"SR": {"role": "signal"}}, "backgrounds": {"b": whole}, "data": whole}
    assert make(config)[1].observed("SR") == [8]
