"""The groups of parameters by which impacts and uncertainties are reported."""

from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase

import numpy as np

from sdsearch.arrays import Flags, Integers
from sdsearch.errors import InputError
from sdsearch.model.model import Model
from sdsearch.model.parameters import Kind

Groups = Mapping[str, Sequence[str]]
"""Patterns of parameter names, with * and ? as in a shell, by the name of their group."""
Members = dict[str, Integers]
"""The parameters in each group."""
OTHER = "other"


def group_members(
    model: Model,
    kinds: Sequence[Kind],
    free: Flags,
    asked: Groups | None,
    label: str,
    signal: int | None,
) -> Members:
    """The groups that were asked for, or else the model's own, or else one for each kind.

    Nuisance parameters that are in no group make up the group `OTHER`. Empty groups are left out.
    """
    parameters, flags = model.parameters, dict[str, Flags]()
    nuisances = free & (np.arange(len(free)) != signal)
    for group, patterns in (asked or {}).items():
        matches = [_matching(model, pattern) & nuisances for pattern in patterns]
        if missing := [p for p, match in zip(patterns, matches, strict=True) if not match.any()]:
            raise InputError(
                f"{label}: group {group!r}: no free nuisance parameter matches {missing[0]!r}. "
                "sdsearch check --all lists their names."
            )
        flags[group] = np.any([np.zeros_like(nuisances), *matches], axis=0)
    if not asked:
        for group, names in model.groups.items():
            flags[group] = np.isin(parameters.names, names) | np.isin(parameters.families, names)
    if not flags:
        flags = {str(kind): np.array([k == kind for k in kinds]) for kind in Kind}
    flags[OTHER] = flags.get(OTHER, False) | ~np.any(list(flags.values()), axis=0)
    members = {group: np.flatnonzero(flag & nuisances) for group, flag in flags.items()}
    return {group: indices for group, indices in members.items() if len(indices)}


def family_members(model: Model, nuisances: Flags) -> Members:
    """Each systematic alone, with the per-bin parameters of one name together."""
    families: dict[str, list[int]] = {}
    for index in np.flatnonzero(nuisances).tolist():
        families.setdefault(model.parameters.families[index], []).append(index)
    return {family: np.array(indices) for family, indices in families.items()}


def _matching(model: Model, pattern: str) -> Flags:
    pairs = zip(model.names, model.parameters.families, strict=True)
    return np.array([pattern in pair or fnmatchcase(pair[1], pattern) for pair in pairs])
