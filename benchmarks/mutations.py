"""Breaks each central statistical rule on purpose, and checks that a test then fails.

Each change is made in a copy of the source. The tests named beside it run until the first failure.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from benchmarks.harness import ROOT, table


class Mutation(NamedTuple):
    rule: str
    file: str
    old: str
    new: str
    tests: str
    """An expression for pytest's -k."""


MUTATIONS = [
    Mutation(
        "Toys are drawn at the conditional fit",
        "engines/profile.py",
        "return self.at(fit.parameters[0], mu)",
        "return self.at(self.model.nominal, mu)",
        "limits_with_a_nuisance and constrained",
    ),
    Mutation(
        "Auxiliary data fluctuate in weighted toys",
        "frequentist/weighted/proposal.py",
        "self.family.widths * stretches",
        "self.family.widths * 1e-9",
        "limits_with_a_nuisance and constrained and weighted",
    ),
    Mutation(
        "Auxiliary data fluctuate in plain toys",
        "engines/sampling.py",
        "means[None], widths[None]",
        "means[None], 1e-9 * widths[None]",
        "limits_with_a_nuisance and constrained and plain",
    ),
    Mutation(
        "Ties count", "frequentist/toys.py", "- 5e-5", "+ 1e-3", "test_cls_of_a_poisson_count"
    ),
    Mutation(
        "q-tilde is zero above the tested value",
        "engines/statistics.py",
        'mu_hat < mu if statistic == "qtilde"',
        'mu_hat != mu if statistic == "qtilde"',
        "exact_poisson_limits or cls_of_a_poisson_count",
    ),
    Mutation(
        "CLs is divided by CLb",
        "frequentist/weighted/estimator.py",
        "value /= tails[BACKGROUND]",
        "pass",
        "test_cls_of_a_poisson_count",
    ),
    Mutation(
        "Weights allow for the chance of being fitted",
        "frequentist/weighted/estimator.py",
        "np.bincount(hosts, shares)[self.strata]",
        "np.bincount(self.strata, weights)[self.strata] / weights.sum()",
        "limits_with_a_nuisance and constrained and weighted",
    ),
    Mutation(
        "The error includes that of the pool",
        "frequentist/weighted/estimator.py",
        "self.inclusion @ pool**2 + ",
        "0.4 * self.inclusion @ pool**2 + ",
        "hundred_seeds and smooth",
    ),
    Mutation(
        "A jump in CLs is located",
        "frequentist/jumps.py",
        "LEAST_SIZE = 0.005",
        "LEAST_SIZE = 1e9",
        "locate_a_jump",
    ),
    Mutation(
        "Expected results are medians over toys",
        "frequentist/weighted/question.py",
        "if settings.asimov and 0 in curves:",
        "if False:",
        "injected_signal",
    ),
    Mutation(
        "Unstated bounds shape no fit",
        "formats/workspace/reading.py",
        "else -np.inf, np.inf",
        "else -5.0, 5.0",
        "a_bound_counts_only",
    ),
    Mutation(
        "Failed toys that matter stop a result",
        "quantiles.py",
        "FAILURE_SHARE = 0.5",
        "FAILURE_SHARE = 1e9",
        "failed_toys_stop",
    ),
    Mutation(
        "Feldman-Cousins orders both sides",
        "frequentist/feldman_cousins.py",
        'problem, session, "two-sided"',
        'problem, session, "q0"',
        "interval_with_a_nuisance and constrained",
    ),
    Mutation(
        "An experiment is judged by CLs, and not by CLs+b",
        "diagnostics/coverage.py",
        "[1, -self.level] @",
        "[1, -3 * self.level] @",
        "coverage_with_a_nuisance and weighted",
    ),
]


def _is_caught(mutation: Mutation, source: Path) -> bool:
    path = source / "sdsearch" / mutation.file
    text = path.read_text()
    if mutation.old not in text:
        raise SystemExit(f"{mutation.file} no longer has {mutation.old!r}. Update the mutation.")
    path.write_text(text.replace(mutation.old, mutation.new))
    line = [sys.executable, "-m", "pytest", "-qx", "tests/frequentist", "-k", mutation.tests]
    environment = os.environ | {"PYTHONPATH": str(source), "PYTHONDONTWRITEBYTECODE": "1"}
    status = subprocess.run(line, cwd=ROOT, env=environment, capture_output=True).returncode
    path.write_text(text)
    return status == 1


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        source = shutil.copytree(ROOT / "src", Path(folder) / "src")
        rows = ([m.rule, "yes" if _is_caught(m, source) else "NO"] for m in MUTATIONS)
        table("Rules broken on purpose", ["Rule", "A test fails"], rows)
