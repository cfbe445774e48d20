import itertools
import json

import matplotlib as mpl
import numpy as np
import pytest
from present import made

from sdsearch.errors import InputError, UsageError
from sdsearch.manifest import Axis
from sdsearch.present import catalogue, plots
from sdsearch.present.figures.canvas import rendered
from sdsearch.present.figures.style import poisson_errors
from sdsearch.present.gallery import draw_new
from sdsearch.results.store import ResultStore
from sdsearch.templates import DensityCurve, SignalValues, Spectrum

BAD_MATH = r"_$\nosuch{$ 中"
PLANE = list(itertools.product((800, 1000, 1200, 1500), (0, 200, 400)))


def labels(figure):
    return [text.get_text() for text in figure.axes[0].get_legend().get_texts()]


def names(results):
    return [entry.name for entry in catalogue.of_scans(results)]


def test_every_figure_draws_any_name_and_leaves_no_global_state():
    before, odd = dict(mpl.rcParams), {"name": BAD_MATH, "poi": BAD_MATH}
    results = [make(**odd) for make in (made.cls, made.interval, made.coverage, made.global_p0)]
    results += [made.limit(points=2, **odd), made.bayes(names=[BAD_MATH, "$$"], **odd)]
    results.append(made.fit([BAD_MATH + "1"], [BAD_MATH, "$$"], [BAD_MATH], **odd))
    entries = [entry for result in results for entry in catalogue.of_result(result)]
    entries += catalogue.of_scans(made.grid(made.limit, [BAD_MATH, "$$"], PLANE))
    for make in (made.p0, made.cls):
        entries += catalogue.of_scans([make(point={BAD_MATH: x}, upper_bound=True) for x in (1, 2)])
    assert len(entries) == 19
    for entry in entries:
        assert rendered(entry.draw(), "png", dpi=30).startswith(b"\x89PNG")
    assert dict(mpl.rcParams) == before
    assert not mpl.pyplot.get_fignums()


def test_the_limit_curve_is_in_events_and_in_order_of_mass():
    results = made.mass_scan(made.limit, (1500, 500, 1000), settings={"asimov": True})
    figure = plots.plot_limits(results)
    median, observed = figure.axes[0].lines
    ordered = sorted(results, key=lambda result: result.mass)
    assert observed.get_xydata().tolist() == [[r.mass, 10 * r.observed] for r in ordered]
    assert median.get_ydata().tolist() == [10 * r.expected[2] for r in ordered]
    assert (observed.get_linestyle(), median.get_linestyle()) == ("-", "--")
    assert (labels(figure)[0], figure.axes[0].get_xlabel()) == ("Asimov", "Mass [GeV]")


def test_settings_and_searches_never_share_a_curve(tmp_path):
    toys = made.mass_scan(made.limit, (500, 600), tmp_path / "a")
    quick = made.mass_scan(made.limit, (700, 800), tmp_path / "a", settings={"cl": 0.9})
    elsewhere = made.mass_scan(made.limit, (900, 1000), tmp_path / "b")
    entries = catalogue.of_scans(toys + quick + elsewhere)
    assert [list(entry.results) for entry in entries] == [toys, elsewhere, quick]
    with pytest.raises(UsageError, match="same calctype"):
        plots.plot_limits(toys + quick)


def test_bayesian_limits_go_over_cls_limits_at_the_same_level_only():
    limits = made.mass_scan(made.limit)
    assert "bayes_over_cls_vs_mass" in names(limits + made.mass_scan(made.bayes))
    other = made.mass_scan(made.bayes, settings={"cl": 0.9})
    assert names(limits + other) == ["limit_vs_mass", "bayes_limit_vs_mass.cl90"]


def test_a_scan_with_no_crossing_has_no_contour_and_missing_bands_are_left_out():
    points = [(x - 700, y) for x, y in PLANE]
    figure = plots.plot_contour(made.grid(made.limit, ["x", "y"], points, expected=[None] * 5))
    assert not figure.axes[0].collections
    assert "Expected median" not in labels(figure)


def test_a_bayesian_contour_goes_over_the_cls_contour():
    cls, bayes = (made.grid(make, ["x", "y"], PLANE, pull=0) for make in (made.limit, made.bayes))
    entry = catalogue.of_scans(cls + bayes)[-1]
    assert entry.name == "contour_bayes_over_cls_vs_x_y"
    assert {"Observed", "Bayesian, Observed", "Bayesian, median"} <= set(labels(entry.draw()))


def test_plots_take_what_each_yields():
    import sdsearch.plots

    results = made.mass_scan(made.limit)
    assert len(sdsearch.plots.plot_limits(iter(results), iter(results)).axes[0].lines) == 8
    with pytest.raises(InputError, match="broken"):
        plots.plot_limits(iter([*results, sdsearch.Failure("x", InputError("broken"))]))


def test_slices():
    line = made.grid(made.limit, ["a", "b"], [(100, 50), (200, 100), (300, 150)])
    assert names(line) == ["limit_vs_a"]
    points = [(*point, 60) for point in PLANE] + [(800, 0, 1), (1000, 200, 5)]
    assert names(made.grid(made.limit, "abc", points)) == ["contour_limit_vs_a_b_at_c_60"]
    points = [(*point, word) for point in PLANE for word in "LR"]
    assert names(made.grid(made.cls, "abc", points)) == [
        f"contour_cls_vs_a_b_at_c_{w}" for w in "LR"
    ]


def test_the_sbottom_scan_has_its_two_planes(shared):
    patchset = json.loads((shared / "workspaces/sbottom_A.patchset.json").read_text())
    points = [patch["metadata"]["values"] for patch in patchset["patches"]]
    found = names(made.grid(made.limit, patchset["metadata"]["labels"], points))
    assert found == [f"contour_limit_vs_msb_mn2_at_{at}" for at in ("mn1_60", "mn2-mn1_130")]


@pytest.mark.parametrize("plot", [plots.plot_densities, plots.plot_templates])
def test_spectra_show_data_per_unit_unless_blind(plot):
    spectrum = Spectrum(
        name=BAD_MATH,
        axis=Axis(label=BAD_MATH, unit="$"),
        edges=[0, 1, 3, 4],
        backgrounds={BAD_MATH: [4, 2, 1]},
        signals=[SignalValues(mass=2, values=[0, 1, 0])],
        data=[5, 6, None],
        background_curves={BAD_MATH: DensityCurve(x=[0, 4], y=[4, 1])},
    )
    figure = plot(spectrum)
    assert figure.axes[0].containers[0].lines[0].get_ydata().tolist() == [5, 3]
    assert rendered(figure, "pdf").startswith(b"%PDF")
    assert not plot(spectrum, blind=True).axes[0].containers


def test_poisson_errors_are_garwood_intervals():
    assert poisson_errors([0, 1]) == pytest.approx(
        np.array([[0, 0.8272], [1.8410, 2.2995]]), abs=1e-4
    )


def test_a_long_scan_gets_only_its_summary(tmp_path):
    results, store = made.mass_scan(made.limit, (5, 6, 7, 8), points=2), ResultStore(tmp_path)
    for result in results:
        store.save(result)
    paths = draw_new(store, results, jobs=1)
    assert [path.name for path in paths] == ["limit_vs_mass.pdf", "limit_vs_mass.png"]
    assert sorted((tmp_path / "plots").iterdir()) == paths


def test_a_plot_takes_a_list_of_one_and_explains_the_wrong_kind_of_result():
    limit = made.limit(points=3)
    assert labels(plots.plot_scan([limit])) == labels(plots.plot_scan(limit))
    with pytest.raises(UsageError, match=r"plot_scan draws results of limits, and .* one of fit"):
        plots.plot_scan(made.fit())
    with pytest.raises(UsageError, match="draws one result, and was given 2"):
        plots.plot_scan(result=[made.limit(), made.limit()])
    with pytest.raises(UsageError, match="of limits or bayes, and was given one of p0"):
        plots.plot_limits(made.mass_scan(made.limit), compare=made.mass_scan(made.p0))
    with pytest.raises(UsageError, match="was given a str"):
        plots.plot_pulls("results/fit/ws.json")


def test_templates_show_their_smallest_background_and_leave_room_for_the_legend():
    backgrounds = {"top": [18, 15], "Z": [0.5, 0.4], "ttZ": [0.04, 0.03]}
    spectrum = Spectrum(
        name="SR", axis=Axis(), edges=[2, 4, 5], backgrounds=backgrounds, signals=[], data=[19, 12]
    )
    figure = plots.plot_templates(spectrum)
    rendered(figure, "png")
    (axes,) = figure.axes
    assert axes.get_ylim()[0] < 0.02
    top_of_bar = axes.transData.transform((4.5, 12 + poisson_errors(12)[1]))[1]
    assert axes.get_legend().get_window_extent().y0 > top_of_bar
