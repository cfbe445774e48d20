"""Compares the limits that `make paper` stored: python paper_claims.py results/paper"""

import sys
from pathlib import Path

import numpy as np

from sdsearch.results import store


def limits(folder: Path, command: str) -> dict[float, np.ndarray]:
    """By mass: the observed limit and the five expected ones, in signal events."""
    results = [result for result in store.load(folder).current if result.command == command]
    return {r.mass: np.array([r.observed_events, *r.expected_events]) for r in results}


def main(folder: Path) -> None:
    cls, bayes = limits(folder, "limits"), limits(folder, "bayes")
    uniform = limits(folder / "uniform", "limits")
    print(
        "| Mass (GeV) | CLs observed | CLs median | Bayesian / CLs: observed | ±1σ width | ", end=""
    )
    print("±2σ width | Uniform / Gaussian: observed | median |\n" + "|---" * 8 + "|")
    for mass in sorted(cls):
        c, b, u = cls[mass], bayes[mass], uniform[mass]
        widths = (b[4] - b[2]) / (c[4] - c[2]), (b[5] - b[1]) / (c[5] - c[1])
        ratios = " | ".join(f"{x:.2f}" for x in (b[0] / c[0], *widths, u[0] / c[0], u[3] / c[3]))
        print(f"| {mass:g} | {c[0]:.1f} | {c[3]:.1f} | {ratios} |")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
