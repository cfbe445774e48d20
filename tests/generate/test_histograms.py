"""Stored histograms: nothing about their errors or flows is guessed, and they may have 3 axes."""

import numpy as np
import pytest

from sdsearch.errors import InputError

uproot = pytest.importorskip("uproot")


def th1(contents, squares=None, entries=None):
    """`contents` has the underflow first and the overflow last. Bins are 10 wide, from 0."""
    contents, bins = np.array(contents, float), len(contents) - 2
    axis = uproot.writing.identify.to_TAxis("xaxis", "", bins, 0, 10 * bins)
    entries = contents.sum() if entries is None else entries
    squares = None if squares is None else np.array(squares, float)
    return uproot.writing.identify.to_TH1x(None, "", contents, entries, 0, 0, 0, 0, squares, axis)


@pytest.fixture
def search(make):
    def run(region=None, background=None, blind=False, **histograms):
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
        return make(config)[1]

    return run


@pytest.mark.parametrize(
    "weighted",
    [
        th1([0, 2.5, 0.4, 0], entries=290),
        th1([0, 2.5, 0.4, 0]),
        th1([0, 2.5, 0.4, 0], squares=[0, 2.5, 0.4, 0], entries=290),
        th1([0, 400, 100, 0], entries=250),
    ],
    ids=["fractions", "from numpy", "Sumw2 after filling", "whole weights"],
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
