"""The parameters, bins and data of a workspace, in the order and with the defaults of pyhf."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Spec = dict[str, Any]

MODIFIER_TYPES = (
    "histosys", "lumi", "normfactor", "normsys", "shapefactor", "shapesys", "staterror",
)  # fmt: skip
PER_BIN_TYPES = ("shapefactor", "shapesys", "staterror")
EMPTY_BIN = 1e-6
"""Observed counts below this are zero: HistFitter writes an empty bin as 1e-8."""


class Constraint(IntEnum):
    NONE = 0
    NORMAL = 1
    POISSON = 2


@dataclass(frozen=True)
class Model:
    """Arrays over parameters are in pyhf's order; data are the bins, then the auxiliary data."""

    channels: list[Spec] = field(repr=False)
    """The workspace's channels, sorted by name."""
    bins: dict[str, slice]
    """Where each channel lies in the data."""
    names: list[str]
    types: list[str]
    """The type of the first modifier that uses each parameter."""
    slices: dict[str, slice]
    """Where each modifier's parameters lie."""
    offsets: dict[tuple[str, str], int]
    """The parameter of the first bin, for each per-bin (modifier, channel)."""
    poi: int
    init: Floats
    lower: Floats
    upper: Floats
    fixed: NDArray[np.bool_]
    constraint: NDArray[np.int64]
    scale: Floats
    """The width of a normal constraint, or the factor tau of a Poisson one."""
    data: Floats

    @property
    def n_bins(self) -> int:
        return len(self.data) - len(self.constrained)

    @property
    def constrained(self) -> NDArray[np.intp]:
        """The parameter behind each auxiliary datum."""
        return np.flatnonzero(self.constraint)

    @property
    def width(self) -> Floats:
        """The standard deviation that its constraint gives each parameter, else infinity."""
        width = np.where(self.constraint == Constraint.POISSON, self.scale**-0.5, self.scale)
        return np.where(self.constraint == Constraint.NONE, np.inf, width)

    @property
    def auxiliary_factors(self) -> Floats:
        """The mean of each auxiliary datum is this times its parameter."""
        return np.where(self.constraint == Constraint.POISSON, self.scale, 1.0)[self.constrained]

    @property
    def data_widths(self) -> Floats:
        """The standard deviation of each normal datum, and zero for each Poisson one."""
        widths = np.where(self.constraint == Constraint.NORMAL, self.scale, 0)[self.constrained]
        return np.concatenate([np.zeros(self.n_bins), widths])

    def bin_name(self, index: int) -> str:
        name, span = next(item for item in self.bins.items() if index < item[1].stop)
        return f"channel {name!r}, bin {index - span.start}"


def build_model(spec: Spec) -> Model:
    """The model of a checked workspace, with its first measurement."""
    channels = sorted(spec["channels"], key=lambda channel: channel["name"])
    config = spec["measurements"][0]["config"]
    settings = {entry["name"]: entry for entry in config["parameters"]}
    rows: list[tuple[Any, ...]] = []
    slices, offsets = {}, {}
    for name, kind, uses in _parameter_sets(channels):
        columns = _defaults(kind, uses)
        size = len(columns["inits"])
        for key, value in settings.get(name, {}).items():
            columns[key] = [value] * size if key == "fixed" else value
        slices[name] = slice(len(rows), len(rows) + size)
        if kind in PER_BIN_TYPES:
            start = len(rows)
            for channel, carriers in uses.items():
                offsets[name, channel] = start
                start += 0 if kind == "shapefactor" else len(carriers[0][0]["data"])
        labels = [f"{name}[{i}]" for i in range(size)] if kind in PER_BIN_TYPES else [name]
        scales = columns["factors" if kind == "shapesys" else "sigmas"]
        keys = ("inits", "bounds", "fixed", "auxdata")
        rows += zip(labels, [kind] * size, scales, *(columns[key] for key in keys), strict=True)

    names, types, scale, init, bounds, fixed, auxdata = zip(*rows, strict=True)
    constraint = np.array([_CONSTRAINTS.get(kind, Constraint.NORMAL) for kind in types], np.int64)
    observed = {entry["name"]: entry["data"] for entry in spec["observations"]}
    bins, counts = {}, list[float]()
    for channel in channels:
        bins[channel["name"]] = slice(len(counts), len(counts) + len(observed[channel["name"]]))
        counts += [0.0 if count < EMPTY_BIN else count for count in observed[channel["name"]]]
    lower, upper = np.array(bounds, float).T.copy()
    return Model(
        channels=channels,
        bins=bins,
        names=list(names),
        types=list(types),
        slices=slices,
        offsets=offsets,
        poi=slices[config["poi"]].start,
        init=np.array(init, float),
        lower=lower,
        upper=upper,
        fixed=np.array(fixed, bool),
        constraint=constraint,
        scale=np.array(scale, float),
        data=np.concatenate([counts, np.array(auxdata, float)[constraint > 0]]),
    )


_CONSTRAINTS = {
    "normfactor": Constraint.NONE,
    "shapefactor": Constraint.NONE,
    "shapesys": Constraint.POISSON,
}

_Uses = dict[str, list[tuple[Spec, Spec]]]
"""For each channel, the (sample, modifier) pairs that use one name."""


def _parameter_sets(channels: list[Spec]) -> Iterator[tuple[str, str, _Uses]]:
    """By type, then by first use; staterror goes by name alone."""
    found: dict[str, dict[str, _Uses]] = {kind: {} for kind in MODIFIER_TYPES}
    for channel in channels:
        for sample in sorted(channel["samples"], key=lambda sample: sample["name"]):
            for modifier in sorted(sample["modifiers"], key=lambda modifier: modifier["name"]):
                uses = found[modifier["type"]].setdefault(modifier["name"], {})
                uses.setdefault(channel["name"], []).append((sample, modifier))
    found["staterror"] = dict(sorted(found["staterror"].items()))
    for kind, by_name in found.items():
        for name, uses in by_name.items():
            if kind != "normsys" or name not in found["histosys"]:
                yield name, kind, uses


def _defaults(kind: str, uses: _Uses) -> dict[str, list[Any]]:
    """pyhf's settings for one modifier name, under the keys that a measurement overrides."""
    sample, modifier = next(iter(uses.values()))[0]
    centre, bounds = (0.0, (-5.0, 5.0)) if kind in ("histosys", "normsys") else (1.0, (0.0, 10.0))
    scale = np.ones(len(sample["data"]) if kind in PER_BIN_TYPES else 1)
    fixed = np.zeros(len(scale), bool)
    if kind in ("shapesys", "staterror"):
        bounds = (1e-10, 10.0)
        nominal = np.concatenate([_column(pairs, 0).sum(0) for pairs in uses.values()])
        variance = np.concatenate([(_column(pairs, 1) ** 2).sum(0) for pairs in uses.values()])
        fixed = (nominal <= 0) | (variance == 0)
        if kind == "shapesys":
            fixed |= np.array(modifier["data"]) < 0
        tau = np.divide(nominal**2, variance, out=np.ones(len(fixed)), where=~fixed)
        scale = tau if kind == "shapesys" else tau**-0.5
    size = len(scale)
    return {
        "inits": [centre] * size,
        "bounds": [bounds] * size,
        "fixed": fixed.tolist(),
        "auxdata": scale.tolist() if kind == "shapesys" else [centre] * size,
        "factors" if kind == "shapesys" else "sigmas": scale.tolist(),
    }


def _column(pairs: list[tuple[Spec, Spec]], which: int) -> Floats:
    return np.array([pair[which]["data"] for pair in pairs], float)
