"""What a build tells its user: what it changed, what it hid, and what looks like a mistake."""

from collections.abc import Iterator

import numpy as np

from sdsearch.generate.filled import FilledPoint
from sdsearch.generate.overlaps import is_withheld
from sdsearch.generate.schema import Config
from sdsearch.generate.variations import Adjustment
from sdsearch.manifest import SIGNAL
from sdsearch.spelling import counted

MOST_BINS_NAMED = 3
_WORDING = {
    "envelope": "took the envelope in {count}; it reaches {size}",
    "smoothed": "smoothed {count}; a bin moved by up to {size}",
    "symmetrised": "symmetrised {count}; a bin moved by up to {size}",
    "split": "split the normalisation from {count}; it reaches {size}",
    "not split": "left {count} whole, since a total is empty or changes its sign; up to {size}",
    "normalisation dropped": "dropped the normalisation of {count}; it reached {size}",
    "normalisation pruned": "pruned the normalisation of {count}; it reached {size}",
    "shape pruned": "pruned the shape of {count}; it reached {size}",
    "pruned": "pruned {count}; the effect reached {size}",
}


def notes(config: Config, points: list[FilledPoint], adjustments: list[Adjustment]) -> list[str]:
    found = [*_adjusted(adjustments), *_suspicious(config, points), *_hidden(config, points)]
    return list(dict.fromkeys(found))


def _adjusted(adjustments: list[Adjustment]) -> Iterator[str]:
    by_systematic: dict[str, dict[str, list[Adjustment]]] = {}
    for entry in adjustments:
        by_systematic.setdefault(entry.systematic, {}).setdefault(entry.step, []).append(entry)
    for name, steps in by_systematic.items():
        for step in (step for step in _WORDING if step in steps):
            largest = max(steps[step], key=lambda entry: entry.size)
            sample = largest.point if largest.point and largest.sample == SIGNAL else largest.sample
            count = counted(len(steps[step]), "template")
            size = f"{largest.size:.2%} ({sample} in {largest.region})"
            yield f"{name}: {_WORDING[step].format(count=count, size=size)}."


def _suspicious(config: Config, points: list[FilledPoint]) -> Iterator[str]:
    channels = [channel for point in points for channel in point.channels]
    for name, systematic in config.systematics.items():
        if systematic.constraint == "uniform" and systematic.is_two_sided:
            yield f"{name} has down variations: it is uniform on [-1, 1], with (up - down) / 2."
    for name in config.backgrounds:
        if not any(c.templates[name].values.any() for c in channels if name in c.templates):
            yield f"{name} has no events in any region. Check its input, the cuts and the units."
    if not any(channel.observed.any() for channel in channels):
        yield "There are no data events in any region. Check the input, the cuts and the units."
    for region, templates, observed, _ in channels:
        background = sum(t.values for name, t in templates.items() if name != SIGNAL)
        for index in np.flatnonzero((background == 0) & (observed > 0))[:MOST_BINS_NAMED]:
            yield f"Bin {index + 1} of {region.name} has data but no background. Merge that bin."


def _hidden(config: Config, points: list[FilledPoint]) -> Iterator[str]:
    names = dict.fromkeys(c.region.name for p in points for c in p.channels if c.hidden.any())
    regions = config.regions
    waiting = [n for n in names if regions[n].role == "validation" and regions[n].blind is None]
    if waiting and config.blind is True:
        yield f'Also blind: {", ".join(waiting)}. To open validation regions, set blind = "signal".'
    for name in names:
        if config.data is None and not is_withheld(config, name):
            yield f"{name} holds the expected background, in some or all bins, in place of data."
        elif not is_withheld(config, name):
            yield (
                f"Bins of {name} that may share events with a signal region, at any mass, hold "
                "the expected background in place of their data."
            )
