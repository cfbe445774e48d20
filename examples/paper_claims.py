"""Compares the limits that `make paper` stored: python paper_claims.py results/paper"""

import sys
from pathlib import Path
from typing import NamedTuple

from sdsearch.results import store


class Limit(NamedTuple):
    """In signal events."""

    observed: float
    down2: float
    down1: float
    median: float
    up1: float
    up2: float

    @property
    def gap(self) -> float:
        return self.observed - self.median

    @property
    def pull(self) -> float:
        """The gap in units of the 1 sigma band on its side."""
        return self.gap / (self.up1 - self.median if self.gap > 0 else self.median - self.down1)


def limits(folder: Path, command: str) -> dict[float, Limit]:
    results = [result for result in store.load(folder).current if result.command == command]
    return {r.mass: Limit(r.observed_events, *r.expected_events) for r in results}


def columns(cls: Limit, bayes: Limit, uniform: Limit) -> dict[str, float]:
    return {
        "CLs observed": cls.observed,
        "CLs median": cls.median,
        "Bayesian / CLs: observed": bayes.observed / cls.observed,
        "±1σ width": (bayes.up1 - bayes.down1) / (cls.up1 - cls.down1),
        "±2σ width": (bayes.up2 - bayes.down2) / (cls.up2 - cls.down2),
        "Uniform / Gaussian: observed": uniform.observed / cls.observed,
        "median": uniform.median / cls.median,
        "Pull: CLs": cls.pull,
        "Bayesian": bayes.pull,
        "uniform": uniform.pull,
    }


def main(folder: Path) -> None:
    cls, bayes = limits(folder, "limits"), limits(folder, "bayes")
    uniform = limits(folder / "uniform", "limits")
    rows = {mass: columns(cls[mass], bayes[mass], uniform[mass]) for mass in sorted(cls)}
    names = ["Mass (GeV)", *rows[min(rows)]]
    print(f"| {' | '.join(names)} |\n|{'---|' * len(names)}")
    for mass, row in rows.items():
        print(f"| {mass:g} | {' | '.join(f'{value:.2f}' for value in row.values())} |")
    print()
    for name, curve in {"CLs": cls, "Bayesian": bayes, "Uniform": uniform}.items():
        inside = sum(abs(limit.pull) <= 1 for limit in curve.values())
        gap = sum(abs(limit.gap) for limit in curve.values()) / len(curve)
        print(
            f"{name}: inside the 1σ band at {inside} of {len(curve)} masses, and on average "
            f"{gap:.2f} events from the median."
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
