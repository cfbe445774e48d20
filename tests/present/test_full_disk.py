from pathlib import Path

import numpy as np
import pytest
from builders import EXAMPLE
from click.testing import CliRunner
from present import made

from sdsearch.bayesian.netcdf import store_chain
from sdsearch.cli.main import cli

SAMPLES = np.random.default_rng(1).normal(size=(50, 4, 1))


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def fill_the_disk(monkeypatch):
    def refuse(path, content):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", refuse)


def test_each_question_keeps_its_chain_and_a_failed_write_leaves_no_old_one(monkeypatch):
    chains = Path("results/chains")
    results = [made.bayes(inputs=[made.source(Path(folder, "ws.json"))]) for folder in "ab"]
    assert [store_chain(chains, result, SAMPLES, ["mu"]) for result in results] == results
    assert sorted(path.name for path in chains.iterdir()) == ["ws.in-a.nc", "ws.in-b.nc"]
    fill_the_disk(monkeypatch)
    assert "No space left" in store_chain(chains, results[0], 2 * SAMPLES, ["mu"]).notes[0]
    assert [path.name for path in chains.iterdir()] == ["ws.in-b.nc"]


def test_a_limit_that_cannot_be_stored_is_still_printed(monkeypatch):
    fill_the_disk(monkeypatch)
    outcome = CliRunner().invoke(cli, ["limits", str(EXAMPLE), "--calctype", "asymptotics"])
    assert outcome.exit_code == 1
    assert "Exp. median" in outcome.stdout
    assert "No space left" in outcome.stderr
