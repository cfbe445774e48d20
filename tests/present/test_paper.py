"""The tables and figures of a fit, on a small search with a config's labels."""

import csv
import json
import tarfile
from pathlib import Path

import numpy as np
import pytest
import yaml
from builders import modifier, normsys, sample, save, workspace
from matplotlib.colors import to_hex
from matplotlib.patches import StepPatch
from matplotlib.text import Text
from present import made

import sdsearch
from sdsearch.manifest import Axis, BinnedAxis, Manifest, ManifestEntry, Presentation, Region
from sdsearch.present import catalogue, plots, publish, terminal
from sdsearch.present.catalogue import Detail
from sdsearch.present.current import current_results
from sdsearch.present.figures.canvas import rendered
from sdsearch.present.tables.build import tables_of
from sdsearch.present.tables.formats import to_latex
from sdsearch.present.tables.model import Number, text
from sdsearch.results import store
from sdsearch.results.discovery import DiscoveryResult

LOOK = Presentation(
    labels={"top": r"$t\bar{t}$", "fakes": r"$\input{x}$", "SR": "Signal region"},
    colours={"top": "#112233"},
    order=["top", "fakes"],
    experiment="DEMO",
    status="Internal",
    energy=13.6,
    luminosity=50,
    abstract="We searched.",
    keywords={"phrases": ["SUSY"]},
    reactions=["P P --> X"],
)
EDGES = {"top_CR": [0, 100], "SR": [100, 150, 400]}


def spec():
    top = modifier("k", "normfactor"), normsys("scale", 1.2, 0.8)
    channels = {
        "top_CR": [sample("top", 80, top[0]), sample("fakes", 20)],
        "SR": [
            sample("signal", [1, 3], modifier("mu", "normfactor")),
            sample("top", [8, 4], *top),
            sample("fakes", [9, 3]),
            sample("$int$", [-2, 1]),
        ],
    }
    return workspace(channels, {"top_CR": 140, "SR": [20, 14]})


@pytest.fixture(scope="module")
def fits(tmp_path_factory):
    folder = tmp_path_factory.mktemp("search")
    regions = [
        Region(name=name, role="signal" if name == "SR" else "control", edges=edges)
        for name, edges in EDGES.items()
    ]
    entry = ManifestEntry(
        mass=None, signal_yield=4, signal={"SR": [1, 3]}, regions=regions, digest="", companions=[]
    )
    axis = Axis(label=r"$m_T$", unit="GeV")
    manifest = Manifest(seed=1, axis=axis, presentation=LOOK, workspaces={"workspace.json": entry})
    (folder / "manifest.json").write_text(manifest.model_dump_json())
    path = save(folder / "workspace.json", spec())
    return sdsearch.fit(path, toys=0), sdsearch.fit(path, toys=0, background_only=True)


def steps(axes, filled):
    found = [p for p in axes.patches if isinstance(p, StepPatch) and p.get_fill() == filled]
    return [(patch, patch.get_data()) for patch in found]


def legend(figure):
    return [label.get_text() for label in figure.axes[0].get_legend().get_texts()]


def test_the_bins_of_a_flattened_region_are_named_by_their_ranges(tmp_path):
    axes = [
        BinnedAxis(label="$m_T$", unit="GeV", edges=[350, 450, 600], overflow=True),
        BinnedAxis(label="Jets", edges=[2, 4, 6]),
    ]
    region = Region(name="SR", role="signal", edges=range(5), flattened=axes)
    entry = ManifestEntry(mass=None, signal_yield=0, signal={}, regions=[region], digest="")
    manifest = Manifest(seed=1, axis=Axis(), workspaces={"w.json": entry})
    (tmp_path / "manifest.json").write_text(manifest.model_dump_json())
    model = workspace(
        {"SR": [sample("b", [4, 3, 2, 1], modifier("mu", "normfactor"))]}, {"SR": [4] * 4}
    )
    fit = sdsearch.fit(save(tmp_path / "w.json", model), toys=0)
    assert fit.tables()["fit_yields"]["Range"] == [
        f"$m_T$ {mass} GeV, Jets {jets}" for mass in ("350–450", "≥ 450") for jets in ("2–4", "4–6")
    ]
    ratio = plots.plot_yields(fit, channel="SR").axes[1]
    assert ratio.get_xticklabels()[2].get_text() == "≥ 450\n2–4"
    assert ratio.get_xlabel() == "$m_T$ [GeV], Jets"


def test_the_signal_is_a_line_and_a_negative_sample_goes_down(fits):
    figure = plots.plot_yields(fits[0], postfit=False, channel="SR")
    background, _, signal = (data for _, data in steps(figure.axes[0], filled=False))
    assert (background.values.tolist(), signal.values.tolist()) == ([15, 8], [1, 3])
    assert background.edges.tolist() == EDGES["SR"]
    slabs = [(data.values - data.baseline).tolist() for _, data in steps(figure.axes[0], True)]
    assert slabs == [[0, 1], [-2, 0], [8, 4], [9, 3]]
    assert figure.axes[0].get_ylim()[0] < -2
    assert "Signal, μ = 1" in legend(figure)
    assert figure.axes[1].get_xlabel() == "$m_T$ [GeV]"


def test_the_config_sets_order_colours_and_labels_but_names_stay_text(fits):
    before, after = (plots.plot_yields(fits[0], postfit) for postfit in (False, True))
    assert (
        legend(before)[-3:] == legend(after)[-3:] == [r"\$\input{x}\$", r"$t\bar{t}$", r"\$int\$"]
    )
    assert to_hex(steps(after.axes[0], True)[-2][0].get_facecolor()) == "#112233"
    texts = " ".join(each.get_text() for each in after.findobj(Text))
    assert all(part in texts for part in ("DEMO", "Internal", "13.6 TeV", "50 fb", "Signal region"))


def test_every_figure_of_a_fit_draws(fits):
    entries = catalogue.of_result(fits[1], Detail.SYSTEMATICS)
    kinds = {entry.name.partition("_workspace")[0] for entry in entries}
    assert {"regions_postfit", "region_SR_prefit", "systematic_scale"} <= kinds
    for entry in entries:
        if "prefit" not in entry.name:
            assert rendered(entry.draw(), "png", dpi=30).startswith(b"\x89PNG")


def test_the_summary_shows_sums_and_significances(fits):
    top, bottom = plots.plot_regions(fits[1]).axes
    assert steps(top, filled=False)[0][1].values == pytest.approx([140, 1.5 * 12 + 11], rel=1e-3)
    assert top.containers[0].lines[0].get_ydata().tolist() == [140, 34]
    expected = [channel.postfit.summed.significance for channel in fits[1].channels]
    assert steps(bottom, filled=True)[0][1].values == pytest.approx(expected)


def test_the_templates_of_a_systematic(fits):
    top, change = plots.plot_systematic(fits[0], "scale", sample="top").axes
    assert np.array([d.values for _, d in steps(top, False)]) == pytest.approx(
        np.outer([1, 1.2, 0.8], [8, 4])
    )
    assert steps(change, False)[1][1].values == pytest.approx([20, 20])
    with pytest.raises(sdsearch.UsageError, match="scale"):
        plots.plot_systematic(fits[0], "scael")


def test_the_ranking_has_the_pulls_in_its_rows(fits):
    pulls = plots.plot_impacts(fits[0]).axes[1].containers[0].lines[0].get_xydata().tolist()
    row = [impact.name for impact in fits[0].impacts].index("scale")
    assert pulls == [[fits[0].parameters["scale"].pull, row]]


def test_the_tables_of_a_background_only_fit(fits, capsys):
    tables = fits[1].tables()
    yields = tables["fit_region_yields"]
    assert [name for name in yields if " " not in name] == ["Stage", "Events", "top_CR", "SR"]
    rows = dict(zip(zip(yields["Stage"], yields["Events"], strict=True), yields["SR"], strict=True))
    assert rows["", "Observed"] == 34
    assert (rows["Pre-fit", "top"], rows["Post-fit", "top"]) == pytest.approx((12, 18), rel=1e-3)
    sources = tables["fit_postfit_uncertainty_by_systematic"]
    errors = dict(zip(sources["Source"], sources["SR"], strict=True))
    assert errors["k"] == pytest.approx(12 * 140**0.5 / 80, rel=0.02)
    assert errors["Total uncertainty"] == pytest.approx(np.hypot(errors["k"], errors["scale"]))
    terminal.show([fits[1]])
    printed = capsys.readouterr().out
    assert "background-only fit, fitted to top_CR" in printed
    assert all(title in printed for title in ("in each region", "in each bin", "by systematic"))


def test_hidden_counts_are_in_no_table_figure_or_attachment(fits, tmp_path):
    path = fits[0].provenance.inputs[0].path
    blind = sdsearch.fit(path, toys=0, background_only=True, blind=True)
    assert blind.tables()["fit_region_yields"]["SR"][0] is None
    assert plots.plot_regions(blind).axes[0].containers[0].lines[0].get_ydata().tolist() == [140]
    assert not plots.plot_yields(blind, channel="SR").axes[0].containers
    store.save(blind, tmp_path)
    current = current_results(store.ResultStore(tmp_path), asimov=True)
    assert len(current.results) == 1
    assert current_results(store.ResultStore(tmp_path)).blind


def test_latex_takes_checked_mathematics_from_labels_only(fits):
    (table,) = (table for table in tables_of([fits[1]]) if table.kind == "fit_region_yields")
    latex = to_latex(table)
    assert r"& $t\bar{t}$ &" in latex and r"\$int\$" in latex and "Signal region" in latex
    assert r"\input" not in latex


@pytest.mark.parametrize(
    ("sides", "shown"),
    [
        ((0.18, 0.7), "1.23 +0.18 / -0.70"),
        ((0.5, 0.0), "1.23 +0.50 / -0.00"),
        ((None, 0.5), "1.23 +inf / -0.50"),
        ((0.5, 0.51), "1.23 ± 0.50"),
    ],
)
def test_errors_are_given_apart_where_they_differ(sides, shown):
    assert text(Number(1.234, 0.5, sides=sides)) == shown


def discovery(region, fit):
    numbers = {
        "events": 14,
        "background": 8.0,
        "background_error": 1.0,
        "CLb": 0.96,
        "luminosity": 50,
    }
    numbers |= {"p0": 0.04, "p0_error": 0.001, "significance": 1.75, "visible_cross_section": 0.3}
    common = made.common("workspace", fit.provenance.inputs)
    return DiscoveryResult(
        **common, **made.band(5, 1), **numbers, region=region, fit_regions=["top_CR"]
    )


def test_the_submission_has_the_tables_metadata_and_figures(fits, tmp_path):
    open_ended = fits[0].model_dump()
    open_ended["parameters"][0] |= {"error_up": None, "error_down": 0.1}
    for result in (
        type(fits[0])(**open_ended),
        fits[1],
        *(discovery(r, fits[0]) for r in ("SR", "top_CR")),
    ):
        store.save(result, tmp_path)
    publish.export(tmp_path, jobs=1)
    (path,) = Path(tmp_path, "export/csv").glob("discovery*")
    with path.open() as stream:
        rows = list(csv.DictReader(stream))
    assert [row["Region"] for row in rows] == list(EDGES)
    assert float(rows[0]["S95 exp. +1 sigma"]) == made.band(5, 1)["expected"][3]
    assert float(rows[0]["Visible cross section [fb]"]) == 0.3
    with tarfile.open(tmp_path / "export/hepdata/submission.tar.gz") as archive:
        header, *tables = yaml.safe_load_all(archive.extractfile("submission.yaml"))
    assert header["comment"] == "We searched."
    assert {k["name"]: k["values"] for k in tables[0]["keywords"]} == {
        "cmenergies": [13600],
        "reactions": ["P P --> X"],
        "phrases": ["SUSY"],
    }
    names = json.dumps(tables)
    assert all(
        part in names for part in ("discovery", "uncertainty_by_group", "thumb_regions_postfit")
    )
