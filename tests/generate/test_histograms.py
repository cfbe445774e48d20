"""Stored histograms: nothing about their errors or flows is guessed, and they may have 3 axes."""

import numpy as np
import pytest

from sdsearch.errors import InputError

uproot = pytest.importorskip("uproot")


def th1(contents, squares=None, entries=None, totals=(0, 0)):
    """`contents` has the underflow first and the overflow last. Bins are 10 wide, from 0."""
    contents, bins = np.array(contents, float), len(contents) - 2
    axis = uproot.writing.identify.to_TAxis("xaxis", "", bins, 0, 10 * bins)
    entries = contents.sum() if entries is None else entries
    squares = None if squares is None else np.array(squares, float)
    write = uproot.writing.identify.to_TH1x
    return write(None, "", contents, entries, *totals, 0, 0, squares, axis)


@pytest.fixture
def search(make):
    def run(region=None, background=None, blind=False, tables=None, **histograms):
        plain = {"b": th1([0, 400, 100, 0]), "s": th1([0, 4, 9, 0]), "d": th1([0, 410, 90, 0])}
        with uproot.recreate("h.root") as file:
            for name, histogram in (plain | histograms).items():
                file[name] = histogram
        config = {
            "blind": blind,
            "regions": {"SR": {"role": "signal", **(region or {})}},
            "defaults": {"file": "h.root"},
            "backgrounds": {"b": {"histogram": "b", **(background or {})}},
            "signal": {"histogram": "s"},
            "data": {"file": "h.root", "histogram": "d"},
        }
        return make(config | (tables or {}))[1]

    return run


@pytest.mark.parametrize(
    "weighted",
    [
        th1([0, 2.5, 0.4, 0], entries=290),
        th1([0, 2.5, 0.4, 0]),
        th1([0, 2.5, 0.4, 0], squares=[0, 2.5, 0.4, 0], entries=290),
        th1([0, 400, 100, 0], entries=250),
        th1([0, 2.5, 0.4, 0], squares=[0, 2.5 * 1.39, 0.4 * 1.39, 0], entries=290),
        th1([0, 400, 100, 0], squares=[0, 200, 50, 0], entries=250),
        th1([0, 2.5, 2.5, 0], squares=[0, 5, 5, 0], entries=500, totals=(5, 0.05)),
    ],
    ids=[
        "fractions",
        "from numpy",
        "Sumw2 after filling",
        "whole weights",
        "scaled",
        "whole weights scaled",
        "one value scaled",
    ],
)
def test_weights_without_sumw2_need_a_key(search, weighted):
    with pytest.raises(InputError, match=r"backgrounds\.b.*'b'.*event_weight.*mc_errors"):
        search(b=weighted)
    spec = search(b=weighted, background={"event_weight": 0.01, "scale": 2})
    events = np.array(spec.sample("SR", "b")["data"]) / 0.02
    errors = spec.modifiers("SR", "b")["staterror_SR", "staterror"]
    assert errors == pytest.approx(0.02 * np.sqrt(events), rel=1e-6)
    assert not search(b=weighted, background={"mc_errors": "none"}).modifiers("SR", "b")


def test_counts_and_stored_errors_need_none(search):
    assert [*search().modifiers("SR", "b").values()] == [[20, 10]]
    stored = th1([0, 2.5, 0.4, 0], squares=[0, 0.04, 0.01, 0])
    spec = search(b=stored, d=th1([0, 2.5, 0.5, 0]))
    assert [*spec.modifiers("SR", "b").values()] == [[0.2, 0.1]]


@pytest.mark.parametrize(
    ("counts", "weight", "entries", "totals"),
    [
        ([250, 40], 0.013, 290, (0, 0)),
        ([250, 40], 1.39, 292, (0, 0)),
        ([250, 40], 0.1, 3, (0, 0)),
        ([250, 40], 2, 480, (580, 1160)),
        ([250, 40], 0.33, 0.33 * 290, (0, 0)),
        ([250.5, 40.2], 0.1, None, (0, 0)),
        ([31.7, 0], 0.1, 100, (3.17, 0.317)),
        ([31.7, 0], 0.1, 100, (3.17, 3.17)),
    ],
    ids=[
        "one weight",
        "flows moved",
        "set bin by bin",
        "added with a factor",
        "added to an empty one",
        "written by uproot",
        "one bin of weighted events",
        "one bin with no totals",
    ],
)
def test_squares_in_proportion_to_the_contents_can_be_right(
    search, counts, weight, entries, totals
):
    contents = weight * np.array([0, *counts, 0])
    spec = search(b=th1(contents.astype("f4"), weight * contents, entries, totals))
    errors = spec.modifiers("SR", "b")["staterror_SR", "staterror"]
    assert errors == pytest.approx(weight * np.sqrt(counts), rel=1e-6)


@pytest.mark.parametrize("region", [{}, {"edges": [0, 10, 20]}], ids=["own bins", "same edges"])
@pytest.mark.parametrize(("side", "index"), [("underflow", 0), ("overflow", -1)])
@pytest.mark.parametrize(("name", "what"), [("s", "signal"), ("b", "background"), ("d", "data")])
def test_a_flow_that_matters_needs_a_key(search, region, side, index, name, what):
    contents = [0, 400, 100, 0]
    contents[index] = 50

    def found(**key):
        spec = search(region | key, **{name: th1(contents)})
        sample = "signal" if name == "s" else "b"
        return spec.observed("SR") if name == "d" else spec.sample("SR", sample)["data"]

    with pytest.raises(InputError, match=rf"{what} that matters.*regions\.SR\], set {side} = true"):
        found()
    assert found(**{side: False}) == [400, 100]
    assert found(**{side: True}) == ([450, 100] if index == 0 else [400, 150])


def test_flows_that_are_negligible_cut_off_or_blind_need_none(search):
    assert search(b=th1([1, 4000, 1000, 1])).sample("SR", "b")["data"] == [4000, 1000]
    assert search({"edges": [0, 10]}, s=th1([0, 4, 9, 500])).sample("SR", "signal")["data"] == [4]
    assert search(blind=True, d=th1([0, 1, 1, 500])).observed("SR") == [400, 100]


def steep(signal=(0, 0), background=(0, 0), data=(0, 0)):
    """Most of the signal is in the first bin, and the sensitivity in the last. Flows are given."""
    b = np.array([background[0], 2e6, 5e4, 1, background[1]])
    s = np.array([signal[0], 300, 40, 1.1, signal[1]])
    d = [data[0], 2e6, 5e4, 1, data[1]]
    return {"b": th1(b, b / 100), "s": th1(s, s / 1000), "d": th1(d)}


@pytest.mark.parametrize("region", [{}, {"edges": [0, 20, 30]}], ids=["own bins", "merged"])
def test_a_flow_matters_by_the_sensitivity_of_its_bin(search, region):
    for what, flows in [("signal", (0, 0.3)), ("background", (0, 0.5)), ("data", (0, 1))]:
        with pytest.raises(InputError, match=f"overflow holds a part of the {what}"):
            search(region, **steep(**{what: flows}))
    # An excess of 7 sigma, though it is only half a per cent of its bin.
    with pytest.raises(InputError, match="underflow holds a part of the data"):
        search(region, **steep(data=(1e4, 0)))
    # Here the first bin has no signal, so its size changes nothing.
    idle = steep(background=(1e6, 0), data=(1e6, 0)) | {"s": th1([0, 0, 0, 3, 0])}
    assert search(region, **idle).observed("SR")[-1] == 1


def test_the_yields_of_a_region_that_is_not_fitted_matter_in_every_bin(search):
    idle = steep(background=(1e6, 0), data=(1e6, 0)) | {"s": th1([0, 0, 0, 3, 0])}
    regions = {
        "SR": {"role": "signal", "edges": [20, 30]},
        "VR": {"role": "validation", "edges": [0, 10]},
    }
    with pytest.raises(InputError, match=r"regions\.VR\], set underflow"):
        search(tables={"regions": regions}, **idle)


def test_a_flow_of_a_control_region_matters_through_its_free_factor(search):
    regions = {
        "CR": {"role": "control", "edges": [0, 10]},
        "SR": {"role": "signal", "edges": [10, 20]},
    }
    inputs = {"s": th1([0, 0, 9, 0]), "d": th1([50, 410, 90, 0]), "tables": {"regions": regions}}
    assert search(background={"mc_errors": "none"}, **inputs).observed("CR") == [410]
    with pytest.raises(InputError, match=r"the data that matters.*regions\.CR\], set underflow"):
        search(background={"mc_errors": "none", "normfactor": "k"}, **inputs)


@pytest.mark.parametrize("modifier", ["histosys", "normsys"])
@pytest.mark.parametrize("sample", ["signal", "b"])
@pytest.mark.parametrize(("side", "order"), [("overflow", 1), ("underflow", -1)])
def test_the_flow_of_a_variation_needs_a_key(search, modifier, sample, side, order):
    def built(lost, **region):
        up = np.array([0, 4, 9 - lost, lost]) * (10 if sample == "b" else 1)
        effect = {"modifier": modifier, "samples": sample, "up": {"histogram": "up"}}
        contents = {"up": up, "s": [0, 4, 9, 0], "b": [0, 40, 90, 0], "d": [0, 40, 90, 0]}
        histograms = {name: th1(values[::order]) for name, values in contents.items()}
        return search(region, tables={"systematics": {"jes": effect}}, **histograms)

    with pytest.raises(InputError, match=f"systematics.jes.*'up': its {side} .* a variation"):
        built(4)
    assert built(4, **{side: False}) != built(4, **{side: True})
    assert built(0.01) == built(0.01, **{side: False})


def test_events_beyond_the_end_of_another_input_s_histogram_need_a_key(search, tmp_path):
    np.savez(tmp_path / "s.npz", x=[5.0, 15, 25, 25])
    tables = {"signal": {"file": "s.npz", "column": "x"}}
    with pytest.raises(InputError, match=r"s\.npz: its overflow holds a part of the signal"):
        search(tables=tables)
    assert search({"overflow": True}, tables=tables).sample("SR", "signal")["data"] == [1, 3]


def test_the_corner_of_two_overflows_needs_both_keys(search):
    def th2(corner):
        contents = np.pad([[9.0, 3], [4, 5]], 1)
        contents[-1, -1] = corner
        axes = [uproot.writing.identify.to_TAxis(name, "", 2, 0, 2) for name in ("xaxis", "yaxis")]
        write = uproot.writing.identify.to_TH2x
        return write(None, "", contents.T.ravel(), contents.sum(), *[0] * 7, None, *axes)

    inputs = {"b": th2(0), "s": th2(0), "d": th2(4)}
    with pytest.raises(InputError, match="overflow of axis 1 holds a part of the data"):
        search(**inputs)
    assert search({"overflow": True}, **inputs).observed("SR") == [9, 3, 4, 9]


def test_the_histograms_of_several_files_are_summed(search):
    with uproot.recreate("more.root") as file, uproot.recreate("odd.root") as odd:
        file["b"], odd["b"] = th1([0, 500, 44, 0]), th1([0, 1, 1, 1, 0])
    spec = search(background={"file": ["h.root", "m*.root", "./h.root"]})
    assert spec.sample("SR", "b")["data"] == [900, 144]
    assert [*spec.modifiers("SR", "b").values()] == [[30, 12]]
    with pytest.raises(InputError, match=r"odd\.root.*bins differ"):
        search(background={"file": "*.root"})


@pytest.mark.parametrize("dimensions", [2, 3])
def test_several_axes_are_flattened_alike_from_histograms_and_events(make, dimensions):
    points = np.random.default_rng(1).uniform(0, 4, (500, dimensions))
    edges = [np.arange(5.0), np.array([0.0, 1, 4]), np.array([0.0, 2, 3, 4])][:dimensions]
    counts = np.histogramdd(points, edges)[0]
    with uproot.recreate("h.root") as file:
        file["h"] = (counts, *edges)
    np.savez("e.npz", **dict(zip("xyz", points.T, strict=False)))

    def built(keys, **region):
        regions = {"SR": {"role": "signal", **region}}
        return make({"regions": regions, "backgrounds": {"b": keys}, "signal": keys, "data": keys})

    stored = {"file": "h.root", "histogram": "h"}
    own, spec = built(stored)
    assert spec.observed("SR") == counts.ravel().tolist()
    (region,) = own.manifest.workspaces["workspace.json"].regions
    assert [axis.edges for axis in region.flattened] == [e.tolist() for e in edges]
    assert region.edges == list(range(counts.size + 1))
    axes = [{"column": c, "edges": e} for c, e in zip("xyz", edges, strict=False)]
    axes[0] |= {"edges": [1, 2, 3], "overflow": True}
    merged = np.add.reduceat(counts, [1, 2]).ravel().tolist()
    assert built(stored, axes=axes)[1].observed("SR") == merged
    assert built({"file": "e.npz"}, axes=axes)[1] == built(stored, axes=axes)[1]
    with pytest.raises(InputError, match=f"it has {dimensions} axes, and the region has 1"):
        built(stored, edges=[0, 4])
