"""Poisson MC-statistics terms and uniform systematics, and what is published of a build."""

import io
import json
import shlex
import tarfile
import tomllib

import numpy as np
import pyhf
import pytest
from builders import counting
from click.testing import CliRunner
from pyhf.cli import cli

import sdsearch
from sdsearch.present import likelihoods

CONFIG = """
masses = [500]
[observable]
range = [200, 800]
[regions.CR]
role = "control"
edges = [200, 300]
[regions.VR]
role = "validation"
edges = [300, 500]
[regions.SR]
role = "signal"
edges = [400, 500, 800]
[backgrounds.b]
shape = {type="exponential", slope=-0.005}
yield = 100
events = 400
normfactor = "k"
[signal]
shape = {type="gaussian", mean="M", sigma=80}
yield = 10
events = 500
"""
SYSTEMATIC = {
    "modifier": "normsys",
    "effects": [{"samples": ["b"], "regions": ["SR"], "up": "+30%", "down": "-30%"}],
}


def build(folder, *, systematic=False, **options):
    config = tomllib.loads(CONFIG) | {"systematics": {"x": SYSTEMATIC} if systematic else {}}
    sdsearch.build_workspaces(config, folder, **options)
    return folder / "mass_500.json"


def test_a_poisson_term_has_the_prefit_errors_of_a_gaussian_one(tmp_path):
    poisson, gaussian = (
        sdsearch.fit(build(tmp_path / kind, mc_stat=kind), toys=0)
        for kind in ("poisson", "staterror")
    )
    for name in ("SR", "VR"):
        expected = gaussian.channels[name].prefit.background_error
        assert poisson.channels[name].prefit.background_error == pytest.approx(expected, 1e-4)
    factor = poisson.parameters["mcstat_SR[0]"]
    assert abs(factor.pull) < 2 and 0.5 < factor.constraint < 1.1
    assert "mcstat_SR[0]" in poisson.group_impacts["MC statistics"].parameters


def test_a_uniform_systematic_is_a_part_of_its_sample(tmp_path):
    plain, uniform = (
        sdsearch.fit(path, background_only=True, toys=0).channels["SR"]
        for path in (build(tmp_path / "a"), build(tmp_path / "b", systematic=True, uniform=["x"]))
    )
    for yields in (uniform.prefit, uniform.postfit):
        assert yields.samples.keys() == {"b", "signal"}
        assert yields.samples["b"] == pytest.approx(yields.background)
        assert yields.sample_errors["b"] == pytest.approx(yields.background_error)
    events = plain.prefit.summed.background
    expected = np.hypot(events.error, 0.3 * events.value)
    assert uniform.prefit.summed.background.error == pytest.approx(expected, 1e-4)


@pytest.mark.parametrize("mc_stat", ["staterror", "poisson"])
def test_the_command_in_the_published_readme_gives_the_result(mc_stat, tmp_path, monkeypatch):
    result = sdsearch.cls(build(tmp_path / "w", mc_stat=mc_stat), calctype="asymptotics")
    packed = likelihoods.archive([result], likelihoods.PYHF_ROLES)
    with tarfile.open(fileobj=io.BytesIO(packed)) as archive:
        readme = archive.extractfile("README.md").read().decode()
    assert "do not fit VR" in readme
    monkeypatch.chdir(tmp_path / "w")
    backend, piped = pyhf.get_backend(), None
    for command in readme.splitlines()[-1].split("|"):
        piped = CliRunner().invoke(cli, shlex.split(command)[1:], input=piped).stdout
    pyhf.set_backend(*backend)
    assert json.loads(piped)["CLs_exp"] == pytest.approx(result.CLs_exp, 2e-3)


def test_discovery_counts_negative_bins_from_the_end(tmp_path):
    path = build(tmp_path)
    regions = ["SR[1]", "SR[-1]", "SR[0]", "SR[:-1]"]
    found = [
        r.background for r in sdsearch.discovery(path, regions=regions, calctype="asymptotics")
    ]
    assert found[::2] == pytest.approx(found[1::2]) and found[0] != pytest.approx(found[2])


@pytest.mark.parametrize("blind", [False, True])
def test_poisson_terms_stay_constraints_in_a_combination(blind, tmp_path):
    path, options = build(tmp_path, mc_stat="poisson"), {"background_only": True, "toys": 0}
    both = sdsearch.combine([path, counting(10.0, 10, signal=3)]).workspace
    assert "mcstat_VR" not in [channel["name"] for channel in both["channels"]]
    joined = sdsearch.fit(both, fit_regions="CR", blind=blind, **options)
    alone = sdsearch.fit(path, **options).channels["SR"]
    region = joined.channels["mass_500_SR"]
    assert region.postfit.background_error == pytest.approx(alone.postfit.background_error, 1e-3)
    assert region.prefit.background_error == pytest.approx(alone.prefit.background_error)
