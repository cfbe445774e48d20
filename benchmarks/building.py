"""From ntuples to workspaces, beside cabinetry: python -m benchmarks.building [POINTS [EVENTS]].

The search is the tutorial's, without what cabinetry cannot express: its discovery regions, the
envelope, and the symmetrising, splitting and pruning. cabinetry reads all the signal points in one
config and writes one workspace, which is less work than a workspace for each.
"""

import json
import logging
import re
import runpy
import sys
import tempfile
import tomllib
from contextlib import chdir, redirect_stdout
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.harness import ROOT, measure, program, read, table

INPUTS = runpy.run_path(str(ROOT / "examples" / "make_ntuples.py"))
Config = dict[str, Any]


def _ours() -> Config:
    config = tomllib.loads((files("sdsearch.generate") / "grid.toml").read_text("utf-8"))
    config["blind"] = False
    config["regions"] = {n: r for n, r in config["regions"].items() if r["role"] != "discovery"}
    for region in config["regions"].values():
        # cabinetry drops the overflow, and needs edges.
        region |= {"edges": [*region.get("edges", [0, 1])[:-1], 1e5], "overflow": False}
    systematics = config["systematics"]
    systematics["ttbar_scale"] = systematics["wjets_scale"] | {"samples": "ttbar"}
    for systematic in systematics.values():
        for step in ("symmetrise", "split", "prune"):
            systematic.pop(step, None)
    return config


def _filter(cuts: str) -> str:
    """The same cuts as a NumPy expression."""
    cuts = re.sub(r"(\d+ <=? (\w+)) (<=? \d+)", r"\1 and \2 \3", cuts)
    return (
        re.sub(r"\w+ [<>=]=? \w+", r"(\g<0>)", cuts).replace(" and ", " & ").replace(" or ", " | ")
    )


def _theirs(ours: Config) -> Config:
    scales = dict.fromkeys(ours["backgrounds"], "140")
    for row in Path("points.csv").read_text().split()[1:]:
        m1, m2, cross_section, _ = row.split(",")
        scales[f"C1N2_{m1}_{m2}"] = f"140 * {cross_section}"
    signals = [name for name in scales if name not in ours["backgrounds"]]
    samples = [
        {"Name": n, "SamplePath": f"{n}/*.root", "Tree": "nominal", "Weight": f"{s} * weight * sf"}
        for n, s in scales.items()
    ]

    def shape(name: str, key: str, value: str, **more: Any) -> Config:
        sides = {side.title(): {key: value.format(side=side)} for side in ("up", "down")}
        return {"Name": name, "Type": "NormPlusShape", **sides, **more}

    def rate(name: str, size: float, on: list[str]) -> Config:
        sides = {"Up": {"Normalization": size}, "Down": {"Normalization": -size}}
        return {"Name": name, "Type": "Normalization", "Samples": on, **sides}

    systematics = [shape(name, "Tree", name + "_{side}") for name in INPUTS["SHIFTS"]]
    for sample, scale in scales.items():
        # A variation replaces the whole weight, so each sample needs an entry of its own.
        weights = {name: f"sf_{name}_{{side}}" for name in INPUTS["SCALE_FACTORS"]}
        weights |= {f"{sample}_scale": "sf * muR_{side}"} if sample in ("ttbar", "wjets") else {}
        for name, weight in weights.items():
            more = {"Samples": sample, "ModifierName": name}
            systematics.append(
                shape(f"{name}_{sample}", "Weight", f"{scale} * weight * {weight}", **more)
            )
    for name, entry in ours["systematics"].items():
        if entry["modifier"] == "normsys":
            on = signals if entry["samples"] == "signal" else [entry["samples"]]
            systematics.append(rate(name, float(entry["up"].rstrip("%")) / 100, on))
    systematics.append(rate("luminosity", 0.017, list(scales)[2:]))
    general = {"InputPath": "ntuples/{SamplePath}", "HistogramFolder": "histograms/"}
    return {
        "General": {"Measurement": "search", "POI": "mu", **general},
        "Regions": [
            {"Name": name, "Variable": "met", "Filter": _filter(r["cuts"]), "Binning": r["edges"]}
            for name, r in ours["regions"].items()
        ],
        "Samples": [
            {"Name": "data", "SamplePath": "data.root", "Tree": "data", "Data": True},
            *samples,
        ],
        "Systematics": systematics,
        "NormFactors": [
            {"Name": "mu", "Samples": signals},
            {"Name": "mu_top", "Samples": "ttbar"},
            {"Name": "mu_W", "Samples": "wjets"},
        ],
    }


def _cabinetry(config: Config) -> Config:
    import cabinetry

    cabinetry.templates.build(config)
    return cabinetry.workspace.build(config)


def _largest_difference(ours: Config, theirs: Config) -> float:
    """Of the backgrounds' nominal yields and their +1 sigma templates, over the nominal yield."""

    def templates(spec: Config) -> dict[tuple[str, ...], Any]:
        found = {}
        for channel in spec["channels"]:
            for sample in channel["samples"]:
                place, modifiers = (channel["name"], sample["name"]), sample["modifiers"]
                factors = {m["name"]: m["data"]["hi"] for m in modifiers if m["type"] == "normsys"}
                found[*place, ""] = np.array(sample["data"])
                found |= {(*place, name): found[*place, ""] * f for name, f in factors.items()}
                for m in (m for m in modifiers if m["type"] == "histosys"):
                    found[*place, m["name"]] = np.array(m["data"]["hi_data"]) * factors.get(
                        m["name"], 1
                    )
        return found

    mine, other = templates(ours), templates(theirs)
    filled = (key for key in mine if mine[*key[:2], ""].all())
    return max(float(np.abs((mine[k] - other[k]) / mine[*k[:2], ""]).max()) for k in filled)


def _row(points: int, events: int) -> list[Any]:
    with tempfile.TemporaryDirectory() as directory, chdir(directory):
        with redirect_stdout(sys.stderr):
            INPUTS["main"](events, INPUTS["POINTS"][:points])
        config = _ours()
        Path("search.json").write_text(json.dumps(config))
        script = "import json, sdsearch; sdsearch.build_workspaces(json.load(open('search.json')))"
        ours = program("python", "-c", script)
        theirs = measure(lambda: _cabinetry(_theirs(config)))
        difference = _largest_difference(read(Path("workspaces/background.json")), theirs.value)
    return [points, events, ours.cpu, theirs.cpu, theirs.cpu / ours.cpu, f"{difference:.0e}"]


def main(points: int = 44, events: int = 20_000) -> None:
    import cabinetry  # noqa: F401  (its import is not timed, though ours is)

    logging.disable(logging.WARNING)
    header = ["Signal points", "Events per background", "sdsearch", "cabinetry", "Ratio"]
    title = "CPU-seconds to build 6 backgrounds in 7 regions with 21 systematics"
    table(title, [*header, "Largest difference"], [_row(points, events)])


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
