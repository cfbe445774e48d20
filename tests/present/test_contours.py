import csv
import itertools
import tarfile
from pathlib import Path

import numpy as np
import pytest
import yaml
from builders import counting
from present import made
from scipy.stats import norm

import sdsearch
from sdsearch.errors import UsageError
from sdsearch.present import catalogue, plots, publish
from sdsearch.present.contours import boundary_line, surface
from sdsearch.present.cross_sections import CrossSections
from sdsearch.present.options import PublishOptions
from sdsearch.results import store
from sdsearch.results.frequentist import CLsValues

STEP = 100
GRID = list(itertools.product(range(200, 1301, STEP), range(0, 701, STEP)))
SLOPE = 150
"""The limit grows by a factor of e over this distance."""


def radius(x, y):
    """The median limit is 1 on the ellipse where this is 900."""
    return np.hypot(x, 1.5 * y)


def scan(make, pull=0.0, **fields):
    return [
        make(
            width=np.exp((radius(x, y) - 900) / SLOPE) / norm.isf(0.025),
            pull=pull,
            name=f"p_{x}_{y}",
            point={"m1": x, "m2": y},
            **fields,
        )
        for x, y in GRID
    ]


def true_radius(pull, factor=1):
    return 900 - SLOPE * np.log(made.limit_at(1 / norm.isf(0.025), pull) / factor)


def assert_on_ellipse(plane, row, expected, within):
    (piece,) = plane.lines(row)
    assert radius(*piece.T) == pytest.approx(expected, abs=within)


@pytest.mark.parametrize(("make", "fields"), [(made.limit, {}), (made.cls, {"toys": 0})])
def test_a_curved_contour_is_found_to_a_tenth_of_the_spacing(make, fields):
    plane = surface(scan(make, pull=1, cross_section_uncertainty=0.2, **fields))
    for row, pull in zip(plane.limits, (1, -2, -1, 0, 1, 2), strict=True):
        assert_on_ellipse(plane, row, true_radius(pull), STEP / 10)
    for row, factor in zip(plane.theory, (0.8, 1.2), strict=True):
        assert_on_ellipse(plane, row, true_radius(1, factor), STEP / 10)


def test_toys_that_saturate_put_no_steps_in_the_contour():
    """With 1,000 toys no tail under 0.003 is seen, and above the signal CLs is 1."""

    def as_toys(result):
        exact = CLsValues.model_validate(result, from_attributes=True)
        bound = result.CLsb < 0.003
        seen = 0.003 / result.CLb if bound else 1.0 if result.q_obs == 0 else result.CLs_obs
        least = 0.003 / norm.cdf(range(-2, 3))
        band = np.minimum.accumulate(np.maximum(result.CLs_exp, least)[::-1])[::-1].tolist()
        changes = {"CLs_obs": seen, "upper_bound": bound, "CLs_exp": band, "asymptotic": exact}
        flags = {"CLs_exp_bound": (result.CLs_exp < least).tolist()}
        return result.model_copy(update=changes | flags)

    plane = surface([as_toys(result) for result in scan(made.cls, pull=1, toys=2000)])
    for row, pull in zip(plane.limits, (1, -2, -1, 0, 1, 2), strict=True):
        assert_on_ellipse(plane, row, true_radius(pull), STEP / 10)
    assert (np.diff(plane.limits[1:], axis=0) >= 0).all()


def test_an_expected_cls_with_an_empty_tail_is_shown_as_a_bound():
    spec = counting(10.0, 10, signal=60)
    table = sdsearch.cls(spec, toys=100, sampling="plain", jobs=1).tables()["cls"]
    assert table["Exp. median bound"] == table["Exp. +2 sigma bound"] == ["upper"]


def test_a_mass_difference_serves_as_an_axis():
    results = scan(made.limit)
    plane = surface(results, ["m1", "m1-m2"])
    ((x, gap),) = (piece.T for piece in plane.lines(plane.limits[0]))
    assert radius(x, x - gap) == pytest.approx(900, abs=STEP / 4)
    (entry,) = catalogue.of_scans(results, PublishOptions(axes=["m1", "m1-m2"], unit="GeV"))
    assert entry.name == "contour_limit_vs_m1_m1-m2"
    assert entry.draw().axes[0].get_ylabel() == "m1 − m2 [GeV]"
    with pytest.raises(UsageError, match="grids are over: m1 and m2"):
        catalogue.of_scans(results, PublishOptions(axes=["m1", "m3"]))


@pytest.mark.parametrize("equation", ["m2 = m1 - 125", "m1-m2=125", "2*m1 > 2 m2 + 2.5e2"])
def test_a_boundary_follows_the_axes(equation):
    results = scan(made.limit)
    a, b, c = boundary_line(equation, results, surface(results, ["m1", "m1-m2"]).mesh)
    assert (a / b, -c / b) == pytest.approx((0, 125), abs=1e-9)
    x, y = plots.plot_contour(results, boundary=equation).axes[0].lines[-1].get_xydata().T
    assert (x - y)[~np.isnan(y)] == pytest.approx(125)


@pytest.mark.parametrize(
    "equation", ["m2", "m2 = m3", "m1 m2 = 3", "m1 = m1", "m1 = ", "m1 = 2 = m2"]
)
def test_a_bad_boundary_is_explained(equation):
    with pytest.raises(UsageError, match="linear equation in m1, m2"):
        plots.plot_contour(scan(made.limit), boundary=equation)


def test_a_boundary_parallel_to_the_plane_is_left_out():
    results = made.grid(made.limit, "abc", [(*point, 60) for point in GRID])
    assert boundary_line("c = 50", results, surface(results, "ab").mesh) is None


def test_the_map_shows_the_limit_times_the_cross_section():
    results = scan(made.limit, cross_section=20.0)
    rows = CrossSections(theory=[(200, 40), (1300, 40)], unit="pb")
    for inputs, scale in ((None, 20), (rows, 40)):
        figure = plots.plot_cross_section_map(results, inputs)
        shown = {text.get_position(): float(text.get_text()) for text in figure.axes[0].texts}
        assert shown[900, 0] == scale
    assert figure.axes[1].get_ylabel().endswith("[pb]")


def test_contours_are_exported_with_their_figure(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for result in scan(made.limit, cross_section=20.0, cross_section_uncertainty=0.2):
        store.save(result, "results")
    publish.export(jobs=1)
    with Path("results/export/csv/contour_limit_vs_m1_m2.csv").open() as stream:
        rows = [row for row in csv.DictReader(stream) if row["Curve"] == "Observed +1σ theory"]
    points = np.array([[float(row["m1"]), float(row["m2"])] for row in rows])
    assert radius(*points.T) == pytest.approx(true_radius(0, 1.2), abs=STEP / 10)
    with tarfile.open("results/export/hepdata/submission.tar.gz") as archive:
        table = yaml.safe_load(archive.extractfile("contour_limit_vs_m1_m2_theory+1.yaml"))
        assert {"thumb_contour_limit_vs_m1_m2.png", "cross_section_map_limit_vs_m1_m2.png"} <= set(
            archive.getnames()
        )
    assert [v["value"] for v in table["dependent_variables"][0]["values"]] == pytest.approx(
        points[:, 1], abs=1e-4
    )
