"""from_0_1_0/ is what release 0.1.0 stored, but for a shortened sample in the Bayesian result."""

import json
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner
from present import made

from sdsearch.cli.main import cli
from sdsearch.execution.store import ToyStore
from sdsearch.present import catalogue, wording
from sdsearch.results import store

QUICK = ("--calctype", "asymptotics", "--no-plots", "--jobs", "1")


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    shutil.copytree(Path(__file__).with_name("from_0_1_0"), tmp_path / "project")
    monkeypatch.chdir(tmp_path / "project")


def run(*words):
    outcome = CliRunner().invoke(cli, [*words, "--output-dir", "out"], catch_exceptions=False)
    assert outcome.exit_code == 0, outcome.output
    return outcome.output


def is_within(old, new):
    if isinstance(old, dict):
        return all(is_within(value, new[key]) for key, value in old.items())
    if isinstance(old, list):
        return len(old) == len(new) and all(map(is_within, old, new))
    return old == new


def test_every_result_opens_whole_and_can_be_shown():
    paths = list(Path("out").glob("*/*.json"))
    for path in paths:
        (result,) = store.read(path)
        assert is_within(json.loads(path.read_text())["results"][0], result.model_dump(mode="json"))
        assert result.provenance.settings.sampling == "plain"
        assert repr(result) and result.tables()
    stored = store.load("out")
    assert (len(stored.current), stored.stale, stored.skipped) == (len(paths), [], [])
    assert {result.command for result in stored.current} >= store.result_types().keys() - {
        "discovery"
    }
    (fit,) = (result for result in stored.current if result.command == "fit")
    assert all(entry.draw().axes for entry in catalogue.of_result(fit))


def test_a_blind_build_is_recognised_by_its_note():
    path = Path("out/cls/ws.json")
    note = '"notes": ["It was built blind: its signal regions hold the expected background."'
    content = json.loads(path.read_text())
    content["results"][0] |= json.loads("{" + note + "]}")
    path.write_text(json.dumps(content))
    assert wording.data_label(*store.read(path)) == "Blind pseudo-data"


def test_new_runs_lose_nothing_of_the_old_ones():
    Path("out/plots").mkdir()
    Path("out/plots/cls_scan_ws.asymptotics.png").write_text("perhaps edited")
    before = {path: path.read_bytes() for path in Path("out").glob("*/*.*")}
    for workspace in ("ws.json", "a/ws.json"):
        run("limits", workspace, *QUICK)
    run("limits", "ws.json", "--calctype", "asymptotics")
    for path, content in before.items():
        copy = Path("out/from-0.1.0", path.relative_to("out"))
        assert (copy if copy.exists() else path).read_bytes() == content
    assert Path("out/plots/cls_scan_ws.asymptotics.png").read_bytes().startswith(b"\x89PNG")
    limits = [result for result in store.load("out").current if result.command == "limits"]
    assert [result.provenance.from_first_release for result in limits] == [False, False]
    assert not store.load("out").skipped


def test_a_renewed_result_takes_its_old_figures_and_no_others_with_it():
    Path("out/plots").mkdir()
    shown = ["cls_scan_ws.asymptotics.png", "cross_section_limit_vs_mass.asymptotics.png"]
    others = ["cls_test_statistic_ws.png", "pulls_ws.png", "templates.png"]
    for name in shown + others:
        Path("out/plots", name).write_text(name)
    assert "Deleted" in run("limits", "ws.json", *QUICK)
    assert sorted(path.name for path in Path("out/plots").iterdir()) == others
    assert sorted(path.name for path in Path("out/from-0.1.0/plots").iterdir()) == shown


@pytest.mark.parametrize("role", ["patch", "patchset"])
@pytest.mark.parametrize(
    ("place", "label"),
    [("/observations/0/data", "Patched data"), ("/channels/0/samples/0/data", "Observed")],
)
def test_counts_that_a_patch_changed_are_not_called_observed(role, place, label):
    patch = [{"op": "replace", "path": place, "value": [30]}]
    if role == "patchset":
        patch = {"patches": [{"metadata": {"name": "ws"}, "patch": patch}]}
    digest = made.source(Path("p.json"), json.dumps(patch)).sha256
    content = json.loads(Path("out/cls/ws.json").read_text())
    inputs = content["results"][0]["provenance"]["inputs"]
    inputs.append({"role": role, "path": "../p.json", "sha256": digest})
    Path("out/cls/ws.json").write_text(json.dumps(content))
    (result,) = store.ResultStore("out").load(["cls"]).current
    assert wording.data_label(result) == label


def test_an_old_export_is_replaced_but_for_its_edited_tables():
    Path("out/export/csv/limits.asymptotics.csv").write_text("mine")
    outcome = CliRunner().invoke(cli, ["export", "--format", "csv", "--output-dir", "out"])
    assert outcome.exit_code == 1
    assert "run: export/csv/limits.asymptotics.csv. Move" in outcome.output


def test_the_toy_store_is_counted_merged_and_cleared():
    assert "2 chunks" in run("store", "info")
    assert ToyStore(Path("merged")).merge(ToyStore(Path("out"))) == 2
    chunk = ToyStore(Path("merged")).get("99d046dae9b98197b40f70c5a06015f2")
    assert chunk.values.shape == (300,) and (chunk.values >= 0).all()
    run("store", "clear")
    assert not Path("out/toys").exists()
