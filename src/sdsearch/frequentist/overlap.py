"""Which events the bins of several workspaces share.

An atom is a set of events that every bin either holds whole or not at all. Built workspaces get
their atoms from the bin edges in the manifest. In other files a channel's name identifies it.
"""

from collections.abc import Hashable, Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np
from scipy.optimize import nnls

from sdsearch.arrays import Floats
from sdsearch.engines.problem import Problem
from sdsearch.errors import InputError
from sdsearch.manifest import Region

Span = tuple[Hashable, float, float]
"""A distribution, and a range of it."""


class Overlap:
    """Rows are the bins of all the workspaces, in order."""

    def __init__(self, problems: Sequence[Problem]) -> None:
        self._problems = problems
        described = [_spans(problem) for problem in problems]
        if len({built for built, _, _ in described}) > 1:
            raise undefined(
                "some workspaces come with a manifest and some do not, or with another, so the "
                "events that they share are unknown. Build all of them from one config"
            )
        spans = [span for _, own, _ in described for span in own]
        self.is_event = np.array([flag for _, _, flags in described for flag in flags])
        """False for the bins of an auxiliary channel, which have the atoms of their region."""
        self.is_built = described[0][0] is not None
        columns = []
        for spectrum in dict.fromkeys(span[0] for span in spans):
            low, high = np.array([s[1:] if s[0] == spectrum else (np.nan,) * 2 for s in spans]).T
            edges = np.unique([low, high])
            columns += [(low <= edge) & (edge < high) for edge in edges[np.isfinite(edges)]]
        atoms = np.unique(columns, axis=0).T
        self.atoms: Floats = atoms[:, atoms.any(axis=0)].astype(float)

    def split(self, values: Floats) -> Floats:
        """The non-negative content of each atom that best explains the bins' values."""
        weights = self.is_event / np.sqrt(values.clip(0) + 1)
        return nnls(self.atoms * weights[:, None], values * weights)[0]

    def require_consistent(self, values: Floats, what: str) -> None:
        """Refuse values that no one set of events could give."""
        misfit = self.is_event * np.abs(self.atoms @ self.split(values) - values) / (values + 1)
        if misfit.max() < 1e-4:
            return
        worst = int(misfit.argmax())
        sharing = (self.atoms @ self.atoms[worst] > 0) & (values != values[worst]) & self.is_event
        other = int(np.argmax(misfit * sharing))
        first, second = (f"{self._place(row)} ({values[row]:g})" for row in (worst, other))
        remedy = (
            "Undo the edit, or change the config and build again"
            if self.is_built
            else "Channels of one name must hold the same events; rename those that are independent"
        )
        raise undefined(f"the {what} of {first} and of {second} contradict each other. {remedy}")

    def _place(self, row: int) -> str:
        for problem in self._problems:
            if row < problem.model.n_bins:
                break
            row -= problem.model.n_bins
        return f"{problem.workspace.label}, {problem.model.bin_name(row)}"


def undefined(reason: str) -> InputError:
    return InputError(f"One toy cannot serve all these workspaces: {reason}.")


def _spans(problem: Problem) -> tuple[Path | None, list[Span], list[bool]]:
    """The directory of the workspace's manifest, each bin's span, and whether it counts events."""
    bins, label = problem.model.bins, problem.workspace.label
    regions = {region.name: region for region in problem.workspace.regions}
    if not regions:
        sizes = {name: span.stop - span.start for name, span in bins.items()}
        spans: list[Span] = [
            (name, i / size, (i + 1) / size) for name, size in sizes.items() for i in range(size)
        ]
        return None, spans, [True] * len(spans)
    spans, flags = [], []
    for name, span in bins.items():
        if name not in regions or len(regions[name].edges) - 1 != span.stop - span.start:
            raise undefined(
                f"{label}: channel {name!r} was added or rebinned by hand, so the events that it "
                "shares with other masses are unknown. Put it in the config and build again"
            )
        spans += _region_spans(regions[regions[name].parent or name], label)
        flags += [regions[name].role != "auxiliary"] * (span.stop - span.start)
    return Path(problem.workspace.inputs[0].path).parent.resolve(), spans, flags


def _region_spans(region: Region, label: str) -> list[Span]:
    if region.spectrum is None:
        raise undefined(
            f"{label}: the selection of region {region.name!r} changes with the mass, so the "
            "events that it shares with other masses are unknown. Make it a range of one observable"
        )
    return [(region.spectrum, low, high) for low, high in pairwise(region.open_edges)]
