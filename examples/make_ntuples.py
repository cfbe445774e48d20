"""Write the invented ntuples of docs/tutorial.md into the current directory.

    python make_ntuples.py [EVENTS]

A search for a chargino and a neutralino in events with one lepton and missing momentum. EVENTS is
the number of simulated events in each background; each signal point has a fifth as many.
"""

import sys
from pathlib import Path

import numpy as np
import uproot

LUMINOSITY = 140
BACKGROUNDS = {
    "ttbar": (2600, 62, 55, 0.70),
    "wjets": (3200, 58, 42, 0.04),
    "singletop": (300, 75, 60, 0.55),
    "diboson": (160, 85, 80, 0.06),
    "zjets": (200, 60, 50, 0.05),
    "ttV": (25, 100, 110, 0.70),
}
"""The expected events, the tails of met and mt in GeV, and the chance that a jet is b-tagged."""
TRUE_FACTORS = {"ttbar": 0.9, "wjets": 1.15}
"""The data differ from the simulation by these, for the control regions to find."""
POINTS = [(m1, m2) for m1 in range(300, 1101, 100) for m2 in range(0, min(m1 - 199, 501), 100)]
SIGNAL_EFFICIENCY = 0.07
SHIFTS = {"JES_1": 0.02, "JES_2": 0.01, "JES_3": 0.005, "JER": 0.01, "MET": 0.015, "lepton": 0.002}
"""The relative shifts of met and mt, each with an up and a down tree."""
SCALE_FACTORS = {
    "btag_b": ("nb", 0.025),
    "btag_c": ("nb", 0.008),
    "btag_light": ("njet", 0.003),
    "pileup": ("njet", 0.005),
    "jvt": ("njet", 0.002),
    "lepton_id": ("mt", 5e-5),
    "trigger": ("met", 2e-5),
}
"""The column on which each weight variation depends, and its slope."""


def draw(rng, count, met_tail, mt_tail, tagged):
    return {
        "met": 200 + rng.exponential(met_tail, count),
        "mt": 50 + rng.exponential(mt_tail, count),
        "njet": 2 + rng.poisson(1.2, count),
        "nb": rng.binomial(2, tagged, count),
    }


def write(path, trees):
    path.parent.mkdir(parents=True, exist_ok=True)
    with uproot.recreate(path) as file:
        for name, columns in trees.items():
            stored = {
                k: v.astype("i4" if v.dtype.kind == "i" else "f4") for k, v in columns.items()
            }
            file.mktree(name, {key: column.dtype for key, column in stored.items()}).extend(stored)


def simulate(path, rng, count, total, met_tail, mt_tail, tagged):
    """Tails are drawn too long and weighted down, as real samples are enriched at high energy."""
    events = draw(rng, count, 2 * met_tail, 2 * mt_tail, tagged)
    excess = (events["met"] - 200) / met_tail + (events["mt"] - 50) / mt_tail
    events["weight"] = 4 * np.exp(-excess / 2) * total / count
    events["sf"] = rng.normal(0.98, 0.02, count)
    trees = {"nominal": dict(events)}
    for sign, side in ((1, "up"), (-1, "down")):
        for name, (column, slope) in SCALE_FACTORS.items():
            trees["nominal"][f"sf_{name}_{side}"] = events["sf"] + sign * slope * events[column]
        trees["nominal"][f"muR_{side}"] = (events["met"] / 250) ** (0.12 * sign)
        trees["nominal"][f"muF_{side}"] = (events["mt"] / 100) ** (0.08 * sign)
        for name, size in SHIFTS.items():
            shifted = {key: events[key] * (1 + sign * size) for key in ("met", "mt")}
            trees[f"{name}_{side}"] = events | shifted
    write(path, trees)


def main(events=10_000, points=POINTS):
    rng, folder, observed = np.random.default_rng(1), Path("ntuples"), []
    for name, (expected, *form) in BACKGROUNDS.items():
        observed.append(draw(rng, rng.poisson(expected * TRUE_FACTORS.get(name, 1)), *form))
    write(
        folder / "data.root",
        {"data": {k: np.concatenate([o[k] for o in observed]) for k in observed[0]}},
    )
    for name, (expected, *form) in BACKGROUNDS.items():
        for part in ("a", "b"):
            simulate(
                folder / name / f"{part}.root", rng, events // 2, expected / 2 / LUMINOSITY, *form
            )
    rows = ["m1,m2,cross_section,cross_section_uncertainty"]
    for m1, m2 in points:
        tail = 0.25 * (m1**2 - m2**2) / m1
        path = folder / f"C1N2_{m1}_{m2}" / "a.root"
        simulate(path, rng, events // 5, SIGNAL_EFFICIENCY, tail, tail, 0.75)
        rows.append(f"{m1},{m2},{390 * (300 / m1) ** 4.5:.3g},{5 + m1 / 200:g}%")
    Path("points.csv").write_text("\n".join(rows) + "\n")
    print(f"Wrote ntuples/ and points.csv, with {len(points)} signal points")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:2]))
