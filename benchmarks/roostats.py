"""CLs and its speed beside RooStats' FrequentistCalculator.

ROOT_PREFIX names an environment that has conda-forge's root_base.
"""

import json
import os
import tempfile
from pathlib import Path
from typing import Any

import sdsearch
from benchmarks.harness import COUNTING, measure, present, program, read, table

TOYS = {"dilepton_3sr": 3000}
"""Per hypothesis, where not 30,000."""


def _row(path: Path) -> list[Any]:
    count = TOYS.get(path.stem, 30_000)
    programs = Path(os.environ["ROOT_PREFIX"]) / "bin"
    with tempfile.TemporaryDirectory() as folder:
        program("pyhf", "json2xml", path, "--output-dir", ".", cwd=folder)
        program(programs / "hist2workspace", "FitConfig.xml", cwd=folder)
        (model,) = Path(folder).glob(
            f"**/*combined_{read(path)['measurements'][0]['name']}_model.root"
        )
        script = Path(__file__).with_name("roostats_toys.py")
        theirs = json.loads(
            program(programs / "python", script, model, count).value.splitlines()[-1]
        )
    toys = 2_000_000
    cost = measure(lambda: sdsearch.cls(path, toys=toys, jobs=1), 3)
    ours, rates = cost.value, [2 * toys / cost.cpu, 2 * count / theirs["seconds"]]
    pull = (ours.CLs_obs - theirs["CLs"]) / (ours.CLs_obs_error**2 + theirs["error"] ** 2) ** 0.5
    return [
        path.stem,
        f"{ours.CLs_obs:.4f} ± {ours.CLs_obs_error:.4f}",
        f"{theirs['CLs']:.4f} ± {theirs['error']:.4f}",
        f"{pull:+.1f}σ",
        *rates,
        rates[0] / rates[1],
    ]


def main() -> None:
    if "ROOT_PREFIX" not in os.environ:
        raise SystemExit(__doc__)
    header = [
        "Workspace",
        "Our CLs",
        "RooStats' CLs",
        "Difference",
        "Our toys/s",
        "Its toys/s",
        "Ratio",
    ]
    table(
        "RooStats at POI = 1",
        header,
        map(_row, [COUNTING, *present("counting_2500", "dilepton_3sr")]),
    )
