"""Datacards: the results beside Combine's own, and the speed beside a pyhf workspace's.

python -m benchmarks.datacards [results | toys | speed] [CARD...]
"""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

import sdsearch
from benchmarks.harness import SHARED, measure, read, table
from sdsearch.model.channels import Channel, Sample
from sdsearch.model.effects import BinFactors, BinShifts, Factors, Morphing, Normalisation
from sdsearch.model.model import Model

CARDS = SHARED.parent / "datacards"
HYBRID_NEW = {
    "realistic": (1.9, 0.0462, 0.0027),
    "cat2": (0.33, 0.0603, 0.0025),
    "syn-mc10": (1.4, 0.0812, 0.0021),
    "syn-shapeN": (1.3, 0.0675, 0.0015),
    "syn-counting": (3, 0.0046, 0.0006),
}
"""The tested r, and Combine's CLs from toys with its error."""
TIMED = {"realistic": 200_000, "cat2": 10_000, "longex3": 4000, "ci-nomcstats": 2000}
TIMED |= {"ci-shape": 1000, "htt8": 1000}
"""Plain toys per hypothesis."""


def _card(name: str) -> tuple[Any, dict[str, Any]]:
    reference = read(CARDS / f"reference/{name}.json")
    return sdsearch.load(CARDS / reference["card"], mass=reference["mass"]), reference


def _results(name: str) -> list[Any]:
    card, theirs = _card(name)
    nll = [
        card.nll(point["values"]) - card.nll() - point["delta_nll"] for point in theirs["points"]
    ]
    row = [name, len(theirs["parameters"]), f"{np.abs(nll).max():.0e}", *[None] * 4]
    if found := theirs.get("asymptotic_limits"):
        limits = sdsearch.limits(card, calctype="asymptotics")
        row[3] = f"{limits.observed / found['observed'] - 1:+.2%}"
        row[4] = f"{limits.expected[2] / found['expected'][2] - 1:+.2%}"
    if "significance" in theirs:
        ours = sdsearch.p0(card, calctype="asymptotics").significance
        row[5] = f"{ours - theirs['significance']:+.3f}"
    if found := theirs.get("fit"):
        r = sdsearch.fit(card, toys=0, jobs=1).parameters["r"]
        differences = r.value - found["r"], r.error_up - found["up"], r.error_down + found["down"]
        row[6] = f"{np.abs(differences).max() / found['up']:.1%}"
    return row


def _toys(name: str) -> list[Any]:
    (card, _), (r, theirs, error) = _card(name), HYBRID_NEW[name]
    row = [name, r, f"{theirs} ± {error}"]
    for options in ({}, {"toys": 100_000}):
        ours = sdsearch.cls(card, test_poi=r, jobs=1, **options)
        row.append(f"{ours.CLs_obs:.4f} ± {ours.CLs_obs_error:.4f}")
    return row


def _modifiers(model: Model, channel: Channel, index: int, sample: Sample) -> list[tuple[Any, ...]]:
    """The nearest pyhf modifiers, as name, type and data."""
    names, nominal, found = np.array(model.names), sample.nominal.clip(0), list[Any]()
    own, pooled = np.zeros((2, len(nominal)))
    for effect in sample.effects:
        match effect:
            case Morphing(parameters, up, down):
                varied = zip((nominal + up).tolist(), (nominal + down).tolist(), strict=True)
                data = [{"hi_data": hi, "lo_data": lo} for hi, lo in varied]
                found += zip(names[parameters], ["histosys"] * len(data), data, strict=True)
            case Normalisation(parameters, up, down):
                data = [{"hi": hi, "lo": lo} for hi, lo in zip(up, down, strict=True)]
                found += zip(names[parameters], ["normsys"] * len(data), data, strict=True)
            case Factors(parameters):
                found += [(name, "normfactor", None) for name in names[parameters[:, 0]]]
            case BinFactors(bins, _, events):
                own[bins] = nominal[bins] / events**0.5
            case BinShifts(bins, _, errors):
                own[bins] = errors
    if own.any():
        found.append((f"own_{channel.name}_{sample.name}", "shapesys", own.tolist()))
    if channel.pooled:
        pooled[channel.pooled.bins] = channel.pooled.errors[index]
        found.append((f"pooled_{channel.name}", "staterror", pooled.tolist()))
    return found


def similar_workspace(model: Model) -> dict[str, Any]:
    """A pyhf workspace of the same size. A gmN becomes a free factor held at its start."""
    keys, parameters = ("name", "type", "data"), model.parameters
    channels = [
        {
            "name": channel.name,
            "samples": [
                {
                    "name": sample.name,
                    "data": sample.nominal.clip(0).tolist(),
                    "modifiers": [
                        dict(zip(keys, each, strict=True))
                        for each in _modifiers(model, channel, index, sample)
                    ],
                }
                for index, sample in enumerate(channel.samples)
            ],
        }
        for channel in model.channels
    ]
    settings = [
        {"name": name, "inits": [start], "fixed": kind == "gmN"}
        | ({"bounds": [bounds.tolist()]} if np.isfinite(bounds).all() else {})
        for name, start, bounds, kind in zip(
            model.names, parameters.start, parameters.bounds, parameters.descriptions, strict=True
        )
        if kind in ("gmN", "rateParam")
    ]
    return {
        "channels": channels,
        "observations": [{"name": c.name, "data": c.observed.tolist()} for c in model.channels],
        "measurements": [{"name": "m", "config": {"poi": "r", "parameters": settings}}],
        "version": "1.0.0",
    }


def _speed(name: str) -> list[Any]:
    card, toys = (loading := measure(lambda: _card(name)[0], 3)).value, TIMED[name]

    def costs(source: Any) -> tuple[float, float]:
        r = sdsearch.limits(source, calctype="asymptotics").expected[2]
        start, plain = (
            measure(lambda n=n: sdsearch.cls(source, test_poi=r, toys=n, jobs=1)).cpu
            for n in (64, toys + 64)
        )
        return 2 * toys / (plain - start), measure(lambda: sdsearch.limits(source, jobs=1)).cpu

    rates, limits = zip(
        costs(card), costs(sdsearch.load(similar_workspace(card.model))), strict=True
    )
    return [name, len(card.model.names), loading.cpu, *rates, rates[1] / rates[0], *limits]


def main(parts: Sequence[str] = ("results", "toys", "speed"), names: Sequence[str] = ()) -> None:
    if "results" in parts:
        header = ["Card", "Parameters", "NLL", "Observed limit", "Median limit", "Significance"]
        every = sorted(path.stem for path in CARDS.glob("reference/*.json"))
        rows = map(_results, names or every)
        table("Differences from Combine", [*header, "Fit of r, over its error"], rows)
    if "toys" in parts and CARDS.is_dir():
        header = ["Card", "r", "HybridNew", "Weighted toys", "100,000 plain toys"]
        table("CLs from toys", header, map(_toys, names or HYBRID_NEW))
    if "speed" in parts and CARDS.is_dir():
        header = ["Card", "Parameters", "Reading, s", "Toys/s", "Workspace's toys/s", "Cost ratio"]
        header += ["1 % limit, s", "Workspace's limit, s"]
        table("Cards beside similar workspaces, in CPU time", header, map(_speed, names or TIMED))


if __name__ == "__main__":
    main(sys.argv[1:2], sys.argv[2:]) if sys.argv[1:] else main()
