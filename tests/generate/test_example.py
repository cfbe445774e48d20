"""The sampled example: its yields, its randomness, and the committed files."""

import json
import tracemalloc
from pathlib import Path

import numpy as np
import pyhf
import pytest
from scipy import integrate, special, stats

from sdsearch.api.build import build_workspaces
from sdsearch.generate.lineshapes import Lineshape, tabulate
from sdsearch.generate.readers.sampling import sample, stream
from sdsearch.manifest import read_manifest
from sdsearch.templates import read_templates

COMMITTED = Path(__file__).parents[2] / "workspaces"


def crystal_ball(m):
    t, a, n = (m - 91.5) / 10, 2.5, 0.9
    if t < a:
        return np.exp(-(t**2) / 2)
    return (n / a) ** n * np.exp(-(a**2) / 2) * (n / a - a + t) ** -n


DENSITIES = {
    "A": (900, crystal_ball),
    "B": (50, lambda m: special.erfc((m - 150) / (np.sqrt(2) * 50))),
    "C": (50, lambda m: np.exp(-0.005 * m)),
}


def integral(density, low, high):
    points = [p for p in (91.5, 116.5, 300, 600) if low < p < high]
    return integrate.quad(density, low, high, points=points or None)[0]


@pytest.fixture(scope="module")
def example(tmp_path_factory):
    return build_workspaces(output_dir=tmp_path_factory.mktemp("example"))


def test_the_committed_files_are_what_the_default_config_builds(example):
    assert len(example.workspaces) == 22
    for path in example.directory.iterdir():
        assert path.read_text("utf-8") == (COMMITTED / path.name).read_text("utf-8"), path.name


def test_yields_and_errors_agree_with_integration(example):
    for path in example.workspaces:
        mass = example.manifest.workspaces[path.name].mass
        window = 100 if mass < 1000 else 200 if mass < 1600 else 300 if mass < 2000 else 400
        spans = {"CR": (60, 120), "SR": (mass - window, 3000)}
        peak = stats.norm(mass, 0.05 * mass)
        for channel in json.loads(path.read_text())["channels"]:
            low, high = spans[channel["name"]]
            for found in channel["samples"]:
                if found["name"] == "signal":
                    total, events = 10, 1e6
                    share = (peak.cdf(high) - peak.cdf(low)) / peak.cdf(3000)
                else:
                    (total, density), events = DENSITIES[found["name"]], 1e7
                    share = integral(density, low, high) / integral(density, 50, 3000)
                count = round(found["data"][0] / total * events)
                least, most = stats.binom.interval(1 - 1e-6, events, share)
                assert least - 1 <= count <= most + 1, (mass, channel["name"], found["name"])
                error = found["modifiers"][-1]["data"][0]
                assert error == pytest.approx(np.sqrt(count) * total / events, rel=1e-6)


def test_every_workspace_has_the_same_structure_and_one_data_set(example):
    specs = [json.loads(path.read_text()) for path in example.workspaces]
    models = [pyhf.Workspace(spec).model() for spec in specs]
    assert len({tuple(model.config.par_order) for model in models}) == 1
    kinds = {kind for _, kind in models[0].config.modifiers}
    assert kinds == {"normsys", "histosys", "shapesys", "staterror", "lumi", "normfactor"}
    control, signal = np.array([[o["data"][0] for o in s["observations"]] for s in specs]).T
    assert len(set(control)) == 1
    assert (np.diff(signal) <= 0).all()
    data = pyhf.Workspace(specs[5]).data(models[5])
    assert 0 < pyhf.infer.hypotest(1.0, data, models[5]) < 1


def test_stored_spectra_hold_the_whole_sample(example):
    (spectrum,) = read_templates(example.directory).spectra
    for name, (total, density) in DENSITIES.items():
        assert sum(spectrum.backgrounds[name]) == pytest.approx(total, rel=1e-4)
        curve = spectrum.background_curves[name]
        exact = np.array([density(x) for x in curve.x]) * total / integral(density, 50, 3000)
        assert curve.y == pytest.approx(exact, rel=1e-3, abs=1e-9)
    assert abs(sum(spectrum.data) - 1000) < 5 * np.sqrt(1000)
    assert len(spectrum.signals) == len(spectrum.signal_curves) == 22
    regions = read_manifest(example.directory).workspaces["mass_1000.json"].regions
    assert [(r.name, r.role, r.edges) for r in regions] == [
        ("CR", "control", [60, 120]),
        ("SR", "signal", [800, 3000]),
    ]


@pytest.mark.parametrize(
    ("shape", "exact"),
    [
        ({"type": "gaussian", "mean": 700, "sigma": 1e-3}, stats.norm(700, 1e-3)),
        ({"type": "exponential", "slope": -30}, stats.expon(50, 1 / 30)),
        ({"type": "power_law", "power": -5}, stats.pareto(4, scale=50)),
        ({"type": "flat"}, stats.uniform(50, 2950)),
        (
            {"type": "crystal_ball", "mean": 900, "sigma": 2, "alpha": 1.5, "n": 6},
            stats.crystalball(1.5, 6, 900, 2),
        ),
    ],
)
def test_shapes_agree_with_scipy(shape, exact):
    density = tabulate(Lineshape(**shape), 50, 3000)
    levels = np.linspace(0.05, 0.95, 19)
    edges = exact.ppf(levels)
    assert np.interp(edges, density.x, density.cdf) == pytest.approx(levels, abs=1e-6)
    counts = sample(density, 200_000, stream(1, "test"), edges)
    assert stats.chisquare(counts).pvalue > 1e-4


def test_memory_does_not_grow_with_the_events():
    density = tabulate(Lineshape(type="flat"), 0, 1)
    tracemalloc.start()
    counts = sample(density, 10**7, stream(1), np.array([0, 0.5]))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert counts.sum() == 10**7
    assert peak < 10e6


def test_the_seed_alone_decides_the_numbers(build, small):
    first = build(small)
    assert build(small.replace("[500, 1000, 2000]", "[750, 1000]"))[1000] == first[1000]
    assert build(small, seed=2)[1000]["channels"] != first[1000]["channels"]
    assert build(small) == first


def test_many_moving_edges_change_no_number(build, small):
    edges = ", ".join(f'"M + {i * 0.37:.2f}"' for i in range(1500))
    text = small.replace('["M - 100", 3000]', f"[{edges}]")
    together = build(text.replace("[500, 1000, 2000]", "[500, 600, 700]"))
    assert together[600] == build(text.replace("[500, 1000, 2000]", "[600]"))[600]


def test_separate_spectra_have_independent_poisson_data(build):
    regions = "".join(f'regions.R{i} = {{role = "signal", edges = [0, 1]}}\n' for i in range(150))
    own = ", ".join(f"R{i}.yield = {100 + i * 1e-6}" for i in range(150))
    shape = 'shape.type = "flat", yield = 1, events = 10'
    text = f"observable.range = [0, 1]\n{regions}signal = {{{shape}}}\n"
    spec = build(f"{text}backgrounds.b = {{{shape}, per_region = {{{own}}}}}")[None]
    counts = np.array([o["data"][0] for o in spec["observations"]])
    assert 1e-4 < stats.chi2.sf(np.sum((counts - 100) ** 2 / 100), 150) < 1 - 1e-4


def test_a_blind_build_stores_no_signal_region_data(build, small, tmp_path):
    seen, blind = build(small), build(small, asimov=True)
    for mass, spec in blind.items():
        expected = sum(s["data"][0] for s in spec["channels"][1]["samples"][:3])
        assert spec["observations"][1]["data"] == pytest.approx([expected], rel=1e-11)
        assert spec["observations"][0] == seen[mass]["observations"][0]
    (spectrum,) = read_templates(tmp_path / "out").spectra
    shown = [i for i, count in enumerate(spectrum.data) if count is not None]
    assert spectrum.edges[shown[0]] >= 60
    assert spectrum.edges[shown[-1] + 1] <= 120
    assert read_manifest(tmp_path / "out").blind
    assert build(small.replace("blind = false", "blind = true")) == blind
