"""The words that tables and figures share."""

from collections.abc import Sequence

from sdsearch.results.base import Result
from sdsearch.results.bayes import BayesResult
from sdsearch.results.frequentist import CLsResult

MASS = "Mass"
BAND = ("−2σ", "−1σ", "median", "+1σ", "+2σ")


def is_blind(result: Result) -> bool:
    settings = result.provenance.settings
    return settings.asimov or settings.inject > 0


def observed(result: Result) -> str:
    return "Asimov" if is_blind(result) else "Observed"


def level(result: Result) -> str:
    """Such as '95% CL'."""
    kind = "credibility" if isinstance(result, BayesResult) else "CL"
    return f"{100 * result.provenance.settings.cl:.10g}% {kind}"


def poi(results: Sequence[Result]) -> str:
    names = {result.poi for result in results}
    return names.pop() if len(names) == 1 else "POI"


def method(result: Result) -> str:
    """How the result was obtained, such as 'toys, Asimov data'."""
    settings = result.provenance.settings
    parts = ["toys" if settings.calctype == "toybased" else "asymptotic formulae"]
    if isinstance(result, BayesResult):
        parts = [
            f"{result.prior} prior" + (f" from {result.prior_min:g}" if result.prior_min else "")
        ]
    elif result.command == "fit":
        parts = ["maximum likelihood"]
    if isinstance(result, CLsResult):
        parts.append(f"tested at {result.test_poi:g}")
    if settings.engine != "compiled":
        parts.append(f"{settings.engine} engine")
    if is_blind(result):
        parts.append("Asimov data")
    if settings.inject:
        parts.append(f"injected signal {settings.inject:g}")
    return ", ".join(parts)


def unit_of(label: str, unit: str | None) -> str:
    """The unit of a coordinate. A patchset's labels have none unless the user names one."""
    if unit is None:
        return "GeV" if label == MASS else ""
    return unit


def with_unit(label: str, unit: str) -> str:
    return f"{label} [{unit}]" if unit else label
