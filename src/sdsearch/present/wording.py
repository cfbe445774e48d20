"""The words that tables and figures share."""

from collections.abc import Sequence

from sdsearch.present.built import built
from sdsearch.results.base import Result
from sdsearch.results.bayes import BayesResult
from sdsearch.results.diagnostics import FitResult
from sdsearch.results.frequentist import CLsResult
from sdsearch.results.identity import identity
from sdsearch.settings import Settings

MASS = "Mass"
BAND = ("−2σ", "−1σ", "median", "+1σ", "+2σ")
DATA = {
    "observed": "Observed",
    "built-blind": "Blind pseudo-data",
    "sampled": "Pseudo-data",
    "patched": "Patched data",
    "asimov": "Asimov",
}
"""What a value is called that comes from each kind of data."""
MIXED = "Given data"
DATA_PHRASES = {
    "built-blind": "pseudo-data of a blind build",
    "sampled": "sampled pseudo-data",
    "patched": "counts changed by a patch",
}
_MEDIAN_COMMANDS = ("limits", "bayes", "cls", "p0", "global-p0", "interval", "discovery")
"""With toys, a blind result of these is the median over toys."""


def data_kind(result: Result) -> str:
    settings = result.provenance.settings
    if settings.asimov or settings.inject:
        return "asimov"
    if result.provenance.observations == "built-blind" and isinstance(result, FitResult):
        # A background-only fit of a blind build shows only the regions that hold data.
        known = built(result)
        shown = [known.regions.get(c.name) for c in result.channels if c.data is not None]
        if all(region and not region.blind for region in shown):
            return "sampled" if known.sampled else "observed"
    return result.provenance.observations


def is_blind(result: Result) -> bool:
    """Whether the result left the counts in its workspace unseen."""
    return data_kind(result) == "asimov"


def withholds_counts(result: Result) -> bool:
    """Whether its workspace holds counts that the user has chosen not to see."""
    hidden = isinstance(result, FitResult) and any(c.data is None for c in result.channels)
    return is_blind(result) or (hidden and result.provenance.observations != "built-blind")


def is_median(result: Result) -> bool:
    """Whether the value in place of the observed one is the median over toys.

    Release 0.1.0 computed it on the Asimov counts themselves.
    """
    provenance = result.provenance
    from_toys = provenance.settings.calctype == "toybased" and result.command in _MEDIAN_COMMANDS
    return is_blind(result) and from_toys and not provenance.from_first_release


def data_label(*results: Result) -> str:
    """'Observed' if all the results are on real data, and otherwise what they are on."""
    kinds = set(map(data_kind, results))
    return DATA[kinds.pop()] if len(kinds) == 1 else MIXED


def points_label(result: Result) -> str:
    """The name of the counts themselves, in a legend."""
    return {"Observed": "Data", "Asimov": "Asimov data"}.get(label := data_label(result), label)


def level(result: Result) -> str:
    """Such as '95% CL'."""
    kind = "credibility" if isinstance(result, BayesResult) else "CL"
    return f"{100 * result.provenance.settings.cl:.10g}% {kind}"


def limit_kind(result: Result) -> str:
    return "Bayesian" if isinstance(result, BayesResult) else "CLs"


def poi(results: Sequence[Result]) -> str:
    names = {result.poi for result in results}
    return names.pop() if len(names) == 1 else "POI"


def method(results: Sequence[Result]) -> str:
    """All that a table's or curve's results share, such as 'toys, with what_if, from other/'."""
    each = [[*_calculation(result), *identity(result).series.phrases] for result in results]
    return ", ".join(phrase for phrase in each[0] if all(phrase in other for other in each))


def about(result: Result) -> str:
    """All that sets one result apart from others of its name, but for its confidence level."""
    return ", ".join([*_calculation(result), *identity(result).own.phrases])


def in_full(result: Result) -> str:
    """`about`, and the confidence level if it is not the default."""
    usual = result.provenance.settings.cl == Settings.model_fields["cl"].default
    return about(result) if usual else f"{about(result)}, {level(result)}"


def name(result: Result) -> str:
    return identity(result).name


def _calculation(result: Result) -> list[str]:
    settings, kind = result.provenance.settings, data_kind(result)
    toys = settings.calctype == "toybased"
    parts = ["toys" if toys else "asymptotic formulae"]
    if isinstance(result, BayesResult):
        parts = [f"{result.prior} prior"]
        parts += [f"prior from {result.prior_min:g}"] if result.prior_min else []
    elif isinstance(result, FitResult):
        parts = ["background-only fit" if result.background_only else "maximum likelihood"]
    if isinstance(result, CLsResult):
        parts.append(f"tested at {result.test_poi:g}")
    if kind == "asimov":
        parts.append("blind: the median over toys" if is_median(result) else "Asimov data")
    elif kind in DATA_PHRASES:
        parts.append(DATA_PHRASES[kind])
    return parts


def unit_of(label: str, unit: str | None, result: Result) -> str:
    """The unit of a coordinate. A patchset's labels have none unless the user names one."""
    if unit is not None:
        return unit
    units = {axis.unit for name, axis in built(result).coordinates.items() if name in label}
    return "GeV" if label == MASS else units.pop() if len(units) == 1 else ""


def with_unit(label: str, unit: str) -> str:
    return f"{label} [{unit}]" if unit else label
