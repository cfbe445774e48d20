"""Elapsed time and peak memory of whole commands, on every core, with an empty toy store."""

import json
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks import synthetic
from benchmarks.harness import SHARED, program, table

EXAMPLE = """\
--help
build-workspaces
check
limits --mass 1000
limits --mass 1000 --precision 0.003
limits
limits --calctype asymptotics
cls --mass 1000
p0 --mass 2300
p0 --mass 2300 --toys 1e8
p0 --global
interval --mass 2300
bayes --mass 1000
bayes --mass 1000 --toys 125000
fit --mass 1000
coverage --mass 1000
plot --mass 1000
report
export
check large.json
cls large.json --calctype asymptotics --test-poi 0.1
fit large.json --toys 0"""
PUBLISHED = """\
check compressed_bkg.json
fit ttbar_ljets.json
limits 1lbb_700_250.json --calctype asymptotics
limits 1lbb_700_250.json --precision 0.05
limits dilepton_3sr.json
limits sbottom_A_bkg.json --patchset sbottom_A.patchset.json --poi mu_Sig --calctype asymptotics"""


def _rows(folder: Path) -> Iterator[list[Any]]:
    (folder / "large.json").write_text(json.dumps(synthetic.workspace(500, 100)))
    lines = EXAMPLE.splitlines()
    if SHARED.is_dir():
        shutil.copytree(SHARED, folder, dirs_exist_ok=True, copy_function=shutil.copyfile)
        folder.chmod(0o700)
        lines += PUBLISHED.splitlines()
    fresh = os.environ | {"NUMBA_CACHE_DIR": str(folder / "cache")}
    for line in lines:
        for first in (True, False) if line == "limits --mass 1000" else (False,):
            shutil.rmtree(folder / "results/toys", ignore_errors=True)
            cost = program("sdsearch", *line.split(), cwd=folder, env=fresh if first else None)
            yield [f"`{line}`" + first * ", compiling", cost.wall, round(cost.megabytes)]


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        table("Commands", ["`sdsearch …`", "Seconds", "MB"], _rows(Path(folder)))
