"""Runs the shell blocks of docs/tutorial.md, as a reader would."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from sdsearch.generate.config import packaged_config
from sdsearch.manifest import read_manifest

ROOT = Path(__file__).parents[2]


PARTS = (ROOT / "docs" / "tutorial.md").read_text("utf-8").split("\n## ")[1:]
SEARCHES = dict(zip(("histograms", "grid"), PARTS, strict=True))


def blocks(language, template):
    return re.findall(rf"^```{language}\n(.*?)^```", SEARCHES[template], re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("template", SEARCHES)
def test_the_excerpts_are_from_the_starter_config(template):
    starter = re.sub(r" *#.*", "", packaged_config(template))
    excerpts = [table for block in blocks("toml", template) for table in block.split("\n\n")]
    assert excerpts
    for excerpt in excerpts:
        assert excerpt in starter


@pytest.mark.parametrize("template", SEARCHES)
def test_the_commands_end_in_a_valid_hepdata_submission(tmp_path, template):
    pytest.importorskip("uproot")
    pytest.importorskip("hepdata_lib")
    validator = pytest.importorskip("hepdata_validator.full_submission_validator")
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    run = subprocess.run(
        ["bash", "-exc", "".join(blocks("sh", template))],
        cwd=tmp_path,
        env=os.environ | {"PATH": path},
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert run.returncode == 0, run.stderr
    (folder,) = (path.parent for path in tmp_path.glob("*/search.toml"))
    assert not read_manifest(folder / "workspaces").blind
    submission = folder / "results/export/hepdata/submission.tar.gz"
    checker = validator.FullSubmissionValidator()
    assert checker.validate(archive=str(submission)), checker.get_messages()
