import json
import subprocess
import sys

import pytest
from builders import EXAMPLE, WORKSPACES, counting, run, save
from click.testing import CliRunner

from sdsearch.cli.main import COMMANDS, cli


@pytest.fixture
def invoke(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda *words, **options: CliRunner().invoke(
        cli, list(map(str, words)), catch_exceptions=False, **options
    )


def results(outcome):
    document = json.loads(outcome.stdout, parse_constant=pytest.fail)
    assert document["schema_version"] == 1
    return document["results"]


def imported(*arguments, cwd):
    line = [sys.executable, "-X", "importtime", "-m", "sdsearch", *map(str, arguments)]
    lines = subprocess.run(
        line, capture_output=True, text=True, cwd=cwd, check=True
    ).stderr.splitlines()
    return {line.rpartition("|")[2].strip() for line in lines}


def test_help_and_limits_import_only_what_they_need(tmp_path):
    assert not imported("--help", cwd=tmp_path) & {"pyhf", "numba", "numpy", "matplotlib"}
    modules = imported("limits", EXAMPLE, "--precision", 0.05, cwd=tmp_path)
    assert "numba" in modules
    assert not modules & {"pyhf", "scipy.stats", "emcee", "uproot", "distributed"}


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_has_help(invoke, name):
    assert f" {name} " in invoke(name, "--help").stdout


@pytest.mark.parametrize(
    ("words", "fields"),
    [
        (["limits"], "observed expected observed_error expected_error observed_events"),
        (["cls", "--test-poi", 0.5], "CLs_obs CLs_exp CLsb CLb CLs_obs_error"),
        (["p0"], "p0 p0_error significance"),
        (["bayes"], "observed expected observed_error expected_error"),
        (["interval"], "lower upper"),
        (["fit"], "parameters impacts goodness_of_fit"),
    ],
)
def test_json_has_the_documented_fields_and_is_stored(invoke, tmp_path, words, fields):
    outcome = invoke(
        *words, "--mass", 2300, "--workspace-dir", WORKSPACES, "--toys", "2e3", "--json"
    )
    (entry,) = results(outcome)
    assert (outcome.exit_code, entry["name"], entry["mass"]) == (0, "mass_2300", 2300)
    assert all(entry[field] is not None for field in [*fields.split(), "toys", "failed_toys"])
    assert {"workspace_digest", "settings", "seed", "versions"} <= entry["provenance"].keys()
    (stored,) = (tmp_path / "results" / words[0]).glob("*.json")
    assert (
        json.loads(stored.read_text())["results"][0][fields.split()[0]] == entry[fields.split()[0]]
    )


def test_all_masses_give_a_table_and_the_limit_plot(invoke, tmp_path):
    outcome = invoke("limits", "--workspace-dir", WORKSPACES, "--calctype", "asymptotics")
    assert all(str(mass) in outcome.stdout for mass in range(500, 2700, 100))
    assert {path.suffix for path in (tmp_path / "results/plots").iterdir()} == {".pdf", ".png"}


def test_one_bad_file_does_not_lose_the_others(invoke, tmp_path):
    (tmp_path / "bad.json").write_text("{")
    save(tmp_path / "deficit.json", counting(60, 0))
    arguments = ["bad.json", "deficit.json", "-", "--toys", 3000, "--json", "--no-plots"]
    outcome = invoke("limits", *arguments, input=json.dumps(counting(3, 3)))
    assert (outcome.exit_code, len(results(outcome))) == (1, 1)
    assert "bad.json" in outcome.stderr
    assert "deficit.json" in outcome.stderr


@pytest.mark.parametrize(
    "words",
    [
        "limits --cl 95", "limits --cl nan", "limits --precision 0", "limits --toys 0",
        "limits --toys 1.5", "limits --jobs 0", "limits --seed -1", "limits --scan 0:1",
        "limits --scan 1,nan,2", "limits --scan 2", "limits --scan=", "limits --shard 1/2 --toys 9",
        "limits --mass 1000", "limits --inject -1", "limits --toys-b 0", "cls --test-poi -1",
        "cls --test-poi inf", "cls --shard 3/2 --toys 9", "p0 --global", "fit --group jets",
        "bayes --prior-min 1", "bayes --max-minutes 0", "coverage --true-poi -1",
    ],
)  # fmt: skip
def test_wrong_usage_exits_with_2(invoke, words):
    outcome = invoke(*words.split(), EXAMPLE)
    assert (outcome.exit_code, outcome.stdout) == (2, "")
    assert "Error" in outcome.stderr


def test_an_unwritable_output_is_an_error_without_a_traceback(tmp_path):
    (tmp_path / "file").write_text("")
    outcome = run("cls", EXAMPLE, "--toys", 100, "--output-dir", tmp_path / "file/results")
    assert outcome.returncode == 1
    assert "cannot write" in outcome.stderr
    assert "Traceback" not in outcome.stderr


def test_no_store_keeps_no_toys(invoke, tmp_path):
    assert invoke("cls", EXAMPLE, "--toys", 100, "--no-store", "--no-plots").exit_code == 0
    assert [path.name for path in (tmp_path / "results").glob("[!.]*")] == ["cls"]
