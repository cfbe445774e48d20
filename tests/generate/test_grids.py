"""Signal grids, searches without a signal, and what the manifest carries for other commands."""

import json
from pathlib import Path

import numpy as np
import pyhf
import pytest

from sdsearch.errors import InputError
from sdsearch.manifest import read_manifest

TABLE = (
    "m1,m2,cross_section,cross_section_uncertainty,tag\n700,62.5,0.02,12%,007\n500,0,0.1,0.1,a\n"
)
SHAPE = {"type": "gaussian", "mean": "{m1} - {m2}", "sigma": 100}


def config(**more):
    return {
        "observable": {"range": [0, 1000]},
        "grid": {"file": "grid.csv", "coordinates": ["m1", "m2"], "cross_section_unit": "pb"},
        "regions": {
            "CR": {"role": "control", "edges": [0, 300], "title": "$W$ CR"},
            "SR": {"role": "signal", "edges": [300, 600, 1000]},
        },
        "defaults": {"events": 1000},
        "backgrounds": {
            "w": {"shape": {"type": "flat"}, "yield": 50, "normfactor": "k", "colour": "gold"},
            "top": {"shape": {"type": "flat"}, "yield": 5, "label": r"$t\bar{t}$"},
        },
        "signal": {"shape": SHAPE, "yield": 1, "scale": "139 * {cross_section}"},
        "systematics": {
            "L": {"modifier": "lumi", "sigma": "2%", "samples": "signal", "group": "Detector"},
            "isr": {"modifier": "normsys", "samples": "!w", "up": "+10%", "label": "ISR"},
        },
    } | more


@pytest.fixture(autouse=True)
def table(make):
    Path("grid.csv").write_text(TABLE)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"uniform": "isr"},
        {"uniform": "isr", "overrides": {"signal.mc_errors": "shared"}},
        {"mc_stat": "poisson", "overrides": {"signal.mc_errors": "shared"}},
    ],
    ids=["default", "companions", "pinned widths", "shared Poisson term"],
)
def test_a_patch_gives_the_workspace_of_its_point(make, options):
    one_axis = config(
        grid={"coordinates": "m1", "points": [{"m1": m, "m2": 50} for m in (700, 500)]},
        signal={"shape": SHAPE, "yield": 10},
    )
    whole = [json.loads(path.read_text()) for path in make(one_axis, **options)[0].workspaces]
    one_axis["grid"]["patchset"] = True
    built, background = make(one_axis, **options)
    assert {path.name for path in built.directory.iterdir()} == {
        f"{name}.json" for name in ("background", "patchset", "manifest", "templates")
    }
    assert "signal" not in pyhf.Workspace(background).model().config.samples
    patchset = pyhf.PatchSet(json.loads(built.patchset.read_text()))
    for mass, spec in zip((500, 700), whole, strict=True):
        patched = patchset.apply(background, (mass,))
        assert pyhf.Workspace.sorted(patched) == pyhf.Workspace.sorted(pyhf.Workspace(spec))
        added = built.manifest.grid.points[f"signal_{mass}"].auxiliary
        described = built.manifest.workspaces["background.json"].regions + added
        assert [r.name for r in described] == [c["name"] for c in patched["channels"]]


@pytest.mark.parametrize(
    "text",
    [
        TABLE,
        "\ufeffMy grid;;\r\nM1;M2;Cross_section;cross_section_uncertainty\r\n\r\n"
        "700;62,5;2E-2;12 %\r\n# the lightest\r\n500;0;0,1;10%\r\n",
    ],
    ids=["clean", "from a spreadsheet"],
)
def test_a_table_of_points(make, text):
    Path("grid.csv").write_bytes(text.encode())
    built, _ = make(config())
    points = read_manifest(built.directory).grid.points
    assert {
        name: (p.coordinates, p.cross_section, p.cross_section_uncertainty, p.signal_yield)
        for name, p in points.items()
    } == {
        "signal_500_0": ({"m1": 500, "m2": 0}, 100, 0.1, 13.9),
        "signal_700_62p5": ({"m1": 700, "m2": 62.5}, 20, 0.12, 2.78),
    }
    patchset = pyhf.PatchSet(json.loads(built.patchset.read_text()))
    assert patchset.labels == ["m1", "m2"]
    assert patchset[700, 62.5].metadata["cross_section"] == 20


def test_any_column_fills_a_placeholder(make):
    for tag, value in (("007", 700.0), ("a", 400.0)):
        np.savez(f"signal_{tag}.npz", x=[value, value], m1=[500, 700])
    signal = {"file": "{sample}.npz", "sample": "signal_{tag}", "column": "x", "cuts": "m1 == {m1}"}
    points = make(config(signal=signal))[0].manifest.grid.points.values()
    assert [point.signal["SR"] for point in points] == [[1, 0], [0, 1]]


@pytest.mark.parametrize(
    ("old", "new", "overrides", "message"),
    [
        ("500,0", "700,62.5", {}, "listed twice"),
        ("500,0", "500,", {}, "'m2', line 3: the cell is empty"),
        ("0.1,0.1", "0.1,10", {}, "line 3: cross_section_uncertainty is relative"),
        ("0.1,0.1", "0,0.1", {}, "not positive"),
        ("m2,", "mm2,", {}, "no column 'm2'. Did you mean 'mm2'"),
        ("_uncertainty", "_uncertanty", {}, "would be ignored"),
        ("tag", "region", {}, "reserved"),
        ("", "", {"grid.cross_section_unit": None}, "has no unit"),
        ("", "", {"masses": [1]}, "takes the place of masses"),
        ("", "", {"regions.SR.edges": ["{m1}", 1000]}, "regions.SR: it depends on the signal"),
        ("", "", {"backgrounds.w.scale": "{m1}"}, "backgrounds.w: .* depends on the signal point"),
        ("", "", {"backgrounds.w.colour": "gould"}, "no colour"),
        ("", "", {"backgrounds.w.label": r"$\baar t$"}, "cannot draw"),
        ("", "", {"groups.Theory": "irs"}, "groups.Theory: .* Did you mean 'isr'"),
    ],
)
def test_bad_grids_and_labels(make, old, new, overrides, message):
    Path("grid.csv").write_text(TABLE.replace(old, new))
    with pytest.raises(InputError, match=message):
        make(config(), overrides=overrides)


def test_an_edited_patchset_is_kept(make):
    path = make(config())[0].patchset
    make(config(), seed=2)
    path.write_text(path.read_text().replace("Signal points", "My points"))
    with pytest.raises(InputError, match=r"patchset\.json"):
        make(config())


def test_the_signal_is_optional(make):
    built, spec = make(config(signal=None, grid=None, systematics={}))
    assert built.workspaces[0].name == "workspace.json"
    model = pyhf.Workspace(spec).model()
    assert (model.config.poi_name, model.config.samples) == (None, ["top", "w"])


def test_labels_groups_and_metadata_reach_the_manifest(make):
    more = {
        "order": ["top"],
        "groups": {"MC statistics": "stat*", "Rest": ["k", "L"]},
        "experiment": {"name": "Demo", "energy": 13.6, "luminosity": 139},
        "hepdata": {"abstract": "A search.", "reactions": "P P --> X", "phrases": ["SUSY"]},
    }
    manifest = read_manifest(make(config(**more))[0].directory)
    assert {name: set(members) for name, members in manifest.groups.items()} == {
        "Detector": {"lumi"},
        "MC statistics": {"staterror_CR", "staterror_SR", "stat_signal_CR", "stat_signal_SR"},
        "Rest": {"k"},
    }
    assert manifest.presentation.model_dump(exclude_defaults=True) == {
        "labels": {"CR": "$W$ CR", "isr": "ISR", "top": r"$t\bar{t}$"},
        "colours": {"w": "gold"},
        "order": ["top"],
        "experiment": "Demo",
        "energy": 13.6,
        "luminosity": 139,
        "abstract": "A search.",
        "keywords": {"phrases": ["SUSY"], "cmenergies": [13600]},
        "reactions": ["P P --> X"],
    }


def test_a_manifest_of_format_1_is_migrated(build, small, tmp_path):
    spec = build(small, uniform=["III", "IV"], asimov=True)[1000]
    new = read_manifest(tmp_path / "out").workspaces["mass_1000.json"]
    keys = ("name", "role", "edges", "overflow", "spectrum", "parent")
    entry = new.model_dump(include={"mass", "signal_yield", "signal", "digest"})
    entry["regions"] = [region.model_dump(include=set(keys)) for region in new.regions]
    content = {"format_version": 1, "seed": 1, "axis": {}, "blind": True}
    Path("manifest.json").write_text(
        json.dumps(content | {"workspaces": {"mass_1000.json": entry}})
    )
    old = read_manifest(tmp_path).workspaces["mass_1000.json"]
    assert old.regions == new.regions
    assert old.companions_in(spec) == new.companions_in(spec) != []
