"""Checks that edits have kept a build's uniform and Poisson constraints in step.

The manifest says which samples are companions and which channels hold a Poisson term. Nothing is
inferred from a name, so a workspace that we did not build is never checked here.
"""

import math
from collections.abc import Iterator, Sequence

from sdsearch.formats.problems import Findings
from sdsearch.formats.workspace.checks import Checked
from sdsearch.formats.workspace.modifiers import each_sample, place_of
from sdsearch.formats.workspace.reading import MODIFIER_TYPES
from sdsearch.formats.workspace.samples import CheckedSample
from sdsearch.formats.workspace.spec import config_of
from sdsearch.manifest import Companion

TOLERANCE = 1e-3
"""Relative; it leaves room for values typed with four digits."""


def check_companions(checked: Checked, companions: Sequence[Companion], findings: Findings) -> None:
    samples = {(channel, sample.name): sample for channel, sample in each_sample(checked.channels)}
    present: dict[str, set[str]] = {}
    orphans = []
    for each in companions:
        sample, parent = (samples.get((each.channel, name)) for name in (each.sample, each.parent))
        if sample and parent:
            present.setdefault(each.channel, set()).add(sample.name)
            for fault in _differences(parent, sample, each.systematic):
                place = place_of(each.channel, sample)
                findings.problem(place, f"out of step with its parent {parent.name!r}: {fault}")
        elif sample:
            orphans.append(
                f"{sample.name!r} in channel {each.channel!r} is a companion, but there is no "
                f"sample {each.parent!r}. If you deleted or renamed that, do the same here."
            )
    findings.note_first(orphans)
    pinned = {entry["name"]: entry.get("sigmas") for entry in config_of(checked.spec)["parameters"]}
    for channel, names in present.items():
        _check_widths(channel, checked.channels[channel], names, pinned, findings)


def _differences(parent: CheckedSample, companion: CheckedSample, source: str) -> Iterator[str]:
    for kind in MODIFIER_TYPES:
        theirs, own = parent.modifiers[kind], companion.modifiers[kind]
        for name in dict.fromkeys([*theirs, *own]):
            which = f"{kind} {name!r}"
            if kind == "shapesys":
                yield f"the {which} cannot be on both. Use a staterror."
            elif name not in own:
                zeros = ", with zeros as its data" * (kind == "staterror")
                yield f"it lacks the {which}. Give it that too{zeros}."
            elif name not in theirs:
                if name != source:
                    yield f"only it has the {which}. Delete that, or give it to the parent."
            elif kind == "normsys" and not _close([*own[name].values()], [*theirs[name].values()]):
                yield f"the {which} has other factors. Give it the parent's hi and lo."
            elif kind == "staterror" and any(own[name]):
                yield f"the {which} would count its uncertainty twice. Set its data to zeros."
            elif kind == "histosys":
                for side, varied in theirs[name].items():
                    rows = zip(companion.yields, varied, parent.yields, strict=True)
                    wanted = [mine * (v / nominal if nominal else 1) for mine, v, nominal in rows]
                    if not _close(own[name][side], wanted):
                        yield (
                            f"the {which} varies it by another ratio. If the parent and this "
                            f"sample's yield are right, set its {side} to {_shown(wanted)}."
                        )


def _check_widths(
    channel: str,
    samples: list[CheckedSample],
    companions: set[str],
    pinned: dict[str, list[float] | None],
    findings: Findings,
) -> None:
    """Check a staterror's pinned widths. Without them, pyhf would count the companions too."""
    names = {name for s in samples if s.name in companions for name in s.modifiers["staterror"]}
    for name in sorted(names):
        parents = [
            s for s in samples if name in s.modifiers["staterror"] and s.name not in companions
        ]
        totals = map(sum, zip(*(s.yields for s in parents), strict=True))
        errors = zip(*(s.modifiers["staterror"][name] for s in parents), strict=True)
        bins = zip(errors, totals, strict=True)
        wanted = [math.hypot(*e) / total if any(e) and total > 0 else 1.0 for e, total in bins]
        given = pinned.get(name)
        if given and len(given) != len(wanted):
            continue  # An edit has shared it between channels.
        if parents and not (given and _close(given, wanted)):
            findings.problem(
                f"channel {channel!r}, modifier {name!r}",
                "companions carry this staterror, so the measurement has to pin its widths, and "
                f'they do not match the yields and uncertainties. Set "sigmas": {_shown(wanted)} '
                f"for the parameter {name!r}.",
            )


def poisson_term_notes(checked: Checked, auxiliary: Sequence[str], blind: bool) -> Iterator[str]:
    """Each `auxiliary` channel constrains the shapefactor that has its name."""
    factors = {n for _, s in each_sample(checked.channels) for n in s.modifiers["shapefactor"]}
    observed = {entry["name"]: entry["data"] for entry in checked.spec["observations"]}
    for name in filter(factors.__contains__, auxiliary):
        if name not in checked.channels:
            yield (
                f"The shapefactor {name!r} is free. It was built as an MC-statistics term: restore "
                "the channel of that name, which constrains it."
            )
        elif not blind and not _close(observed[name], checked.channels[name][0].yields):
            yield (
                f"The yields and the observation of the MC-statistics channel {name!r} "
                "differ, which shifts the samples that it constrains. Set both to "
                "(yield / uncertainty)^2."
            )


def _close(given: list[float], wanted: list[float]) -> bool:
    floor = 1e-9 * max(map(abs, wanted))
    pairs = zip(given, wanted, strict=True)
    return all(math.isclose(a, b, rel_tol=TOLERANCE, abs_tol=floor) for a, b in pairs)


def _shown(values: list[float]) -> str:
    return f"[{', '.join(f'{value:.6g}' for value in values)}]"
