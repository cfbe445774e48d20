"""CLs by toys, asymptotic CLs and the Bayesian limit, on the published likelihoods.

python -m benchmarks.three_limits [PRECISION [NAME...]]
"""

import sys
from collections.abc import Iterator
from functools import partial

import sdsearch
from benchmarks.harness import measure, table
from benchmarks.limits import published


def _rows(precision: float, names: tuple[str, ...]) -> Iterator[list[object]]:
    methods = {
        "CLs by toys": partial(sdsearch.limits, precision=precision),
        "Asymptotic CLs": partial(sdsearch.limits, calctype="asymptotics"),
        "Bayesian": partial(sdsearch.bayes, precision=precision),
    }
    for name, model in published().items():
        for method, analysis in methods.items() if name in names or not names else ():
            cost = measure(partial(analysis, model, jobs=1))
            limits = [cost.value.observed, *(cost.value.expected or [None] * 5)]
            yield [name, method, *limits, cost.value.toys or None, cost.cpu]


def main(precision: float = 0.01, *names: str) -> None:
    table(
        f"95 % limits on the POI, at a precision of {precision}",
        ["Likelihood", "Method", "Observed", "−2σ", "−1σ", "Median", "+1σ", "+2σ", "Toys", "CPU-s"],
        _rows(float(precision), names),
    )


if __name__ == "__main__":
    main(*sys.argv[1:])  # type: ignore[arg-type]
