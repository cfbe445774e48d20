"""A rebuild can change what a result means without changing a byte of its workspace."""

import csv
from pathlib import Path

import pytest
from click.testing import CliRunner

from sdsearch.cli.main import cli
from sdsearch.results import store

QUICK = ("--calctype", "asymptotics", "--no-plots", "--jobs", "1")
CONFIG = """
[grid]
points = [{m=500, cross_section=2.0}, {m=600, cross_section=1.5}, {m=700, cross_section=1.0}]
coordinates = ["m"]
cross_section_unit = "fb"
[observable]
range = [200, 3000]
label = "Mass"
[regions.CR]
role = "control"
edges = [200, 300]
[regions.SR]
role = "signal"
edges = [400, 600, 800]
[backgrounds.b]
shape = {type="exponential", slope=-0.01}
yield = 60
events = 2000
normfactor = "k"
[signal]
shape = {type="gaussian", mean="M", sigma=80}
yield = 10
events = 500
"""


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    build(CONFIG)


def run(*words):
    outcome = CliRunner().invoke(cli, words, catch_exceptions=False)
    assert outcome.exit_code == 0, outcome.output
    return outcome.output


def build(config):
    Path("search.toml").write_text(config)
    run("build-workspaces", "--config", "search.toml")


def test_a_new_label_makes_nothing_stale():
    run("limits", *QUICK)
    build(CONFIG.replace('"Mass"', '"Energy"'))
    assert len(store.load("results").current) == 3


def test_a_corrected_cross_section_makes_its_result_stale():
    run("limits", *QUICK)
    build(CONFIG.replace("2.0", "20.0"))
    (stale,) = store.load("results").stale
    assert stale.result.mass == 500 and "manifest.json describes the signal" in stale.reason
    run("limits", *QUICK)
    assert sorted(r.cross_section for r in store.load("results").current) == [1, 1.5, 20]


def test_another_role_makes_every_result_stale():
    run("limits", *QUICK)
    build(CONFIG.replace('"control"', '"signal"'))
    assert len(store.load("results").stale) == 3


def test_a_scan_that_gains_a_point_loses_the_outputs_without_it():
    run("limits", "--mass", "500", "--mass", "600", *QUICK)
    run("export", "--format", "csv")
    tables = sorted(Path("results/export/csv").iterdir())
    assert "Deleted" not in run("limits", "--mass", "700", "--cl", "0.9", *QUICK)
    assert "Deleted" in run("limits", "--mass", "700", *QUICK)
    assert tables and not any(path.exists() for path in tables)
    run("export", "--format", "csv")
    rows = csv.DictReader(
        Path("results/export/csv/limits.asymptotics.csv").read_text().splitlines()
    )
    assert len(list(rows)) == 3


def test_the_drawn_control_counts_of_a_blind_build_are_not_called_observed():
    run("build-workspaces", "--config", "search.toml", "--asimov")
    shown = run("fit", "--mass", "500", "--background-only", "--toys", "0", *QUICK[2:])
    assert "Pseudo-data" in shown and "Observed" not in shown
    assert store.load("results").current[0].provenance.observations == "sampled"
