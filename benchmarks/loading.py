"""Parsing, checking and building models, beside the asymptotic limits that follow."""

from typing import Any

import pyhf

import sdsearch
from benchmarks.harness import measure, present, read, table
from sdsearch.api.sources import problem_of

SCANS = {"1lbb": {}, "sbottom_A": {"poi": "mu_Sig"}}


def _poi(model: Any, **_: Any) -> int:
    return problem_of(model, {}).poi


def _row(name: str) -> list[Any]:
    background, patchset = present(f"{name}_bkg", f"{name}.patchset")
    options = {"patchset": patchset, **SCANS[name]}
    load = measure(lambda: list(sdsearch.each(_poi, background, **options)), 3)
    scan = measure(
        lambda: list(sdsearch.each(sdsearch.limits, background, calctype="asymptotics", **options))
    )
    patches, spec = pyhf.PatchSet(read(patchset)), read(background)
    one = measure(lambda: patches.apply(spec, patches.patches[0].name).model(poi_name=None))
    points = len(load.value)
    return [
        name,
        points,
        load.cpu / points,
        one.cpu,
        scan.cpu / points,
        f"{load.cpu / scan.cpu:.0%}",
    ]


def main() -> None:
    header = [
        "Patchset",
        "Points",
        "Loading",
        "Loading in pyhf",
        "Asymptotic limits",
        "Loading's share",
    ]
    table("CPU-seconds per signal point", header, (_row(n) for n in SCANS if present(f"{n}_bkg")))
