"""Checks that an edit has kept the uniform and Poisson constructions in step.

A companion is the sample <parent>_<source> with a normfactor <source> in [0, 1] or [-1, 1].
A Poisson term is a channel of one sample, mc_events, with a shapefactor named like the channel.
"""

import math
from collections.abc import Iterator

from sdsearch.formats.problems import Findings
from sdsearch.formats.workspace.parameters import Channels, each_sample, place_of
from sdsearch.formats.workspace.reading import MODIFIER_TYPES, Spec
from sdsearch.formats.workspace.samples import Sample

TOLERANCE = 1e-3
"""Relative; it leaves room for values typed with four digits."""


def check_companions(channels: Channels, settings: list[Spec], findings: Findings) -> None:
    uniform = {s["name"] for s in settings if s.get("bounds") in ([[0, 1]], [[-1, 1]])}
    pinned = {s["name"]: s.get("sigmas") for s in settings}
    orphans = []
    for channel, samples in channels.items() if uniform else ():
        by_name, companions = {sample.name: sample for sample in samples}, set()
        for sample in samples:
            for source in sorted(sample.modifiers["normfactor"].keys() & uniform):
                if (name := sample.name.removesuffix(f"_{source}")) == sample.name:
                    continue
                if name not in by_name:
                    orphans.append(
                        f"{sample.name!r} in channel {channel!r} looks like a companion, but there "
                        f"is no sample {name!r}. If you deleted or renamed that, do the same here."
                    )
                    continue
                companions.add(sample.name)
                for fault in _differences(by_name[name], sample, source):
                    place = place_of(channel, sample)
                    findings.problem(place, f"out of step with its parent {name!r}: {fault}")
        _check_widths(channel, samples, companions, pinned, findings)
    findings.note_first(orphans)


def _differences(parent: Sample, companion: Sample, source: str) -> Iterator[str]:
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
    samples: list[Sample],
    companions: set[str],
    pinned: dict[str, list[float] | None],
    findings: Findings,
) -> None:
    """pyhf counts companions in a staterror's total yield, so its widths have to be pinned."""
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
            continue  # it spans several channels, which nothing that we build does
        if parents and not (given and _close(given, wanted)):
            findings.problem(
                f"channel {channel!r}, modifier {name!r}",
                "companions carry this staterror, so the measurement has to pin its widths, and "
                f'they do not match the yields and uncertainties. Set "sigmas": {_shown(wanted)} '
                f"for the parameter {name!r}.",
            )


def poisson_term_notes(channels: Channels, observed: dict[str, Spec]) -> Iterator[str]:
    """`observed` holds the channels that are not blinded."""
    factors = dict.fromkeys(n for _, s in each_sample(channels) for n in s.modifiers["shapefactor"])
    for name in factors:
        samples = channels.get(name, [])
        if not samples and name.startswith(("mcstat_", "stat_")):
            yield (
                f"The shapefactor {name!r} is free. If it is an MC-statistics term, restore the "
                "channel of that name, which constrains it."
            )
        is_term = [sample.name for sample in samples] == ["mc_events"] and name in observed
        if is_term and not _close(observed[name]["data"], samples[0].yields):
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
