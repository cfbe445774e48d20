"""Our test statistics beside those of a slow multi-start fitter, on families of random models.

`python -m benchmarks.differential [MODELS [FAMILY ...]]` compares q-tilde and q0 for 1,000 toys of
each small model and 250 of each large one. They are fitted in a batch large enough for every
shortcut. The slow fitter is in tests/differential.
"""

import sys
from typing import Any

import numpy as np

from benchmarks.harness import ROOT, table

sys.path.insert(0, str(ROOT / "tests"))

from differential.compare import FAMILIES, LARGE_FAMILIES, Trial

TOYS, LARGE_TOYS = 1000, 250


def _row(family: str, models: int) -> list[Any]:
    toys = LARGE_TOYS if family in LARGE_FAMILIES else TOYS
    counts = [Trial(family, seed).disagreements(toys) for seed in range(models)]
    return [family, models, models * toys, *np.sum(counts, axis=0).tolist()]


def main(models: int = 40, *families: str) -> None:
    header = ["Family", "Models", "Toys", "Failed", "Differ by 0.001"]
    rows = (_row(family, int(models)) for family in families or FAMILIES)
    table("Toy by toy, against the slow fitter", header, rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
