"""Random edits of the kind that hands and scripts make."""

import copy
import math

from formats.specs import modifier
from jsonpointer import JsonPointer

ODD = [None, True, "", "1", "lumi", [], {}, [[]], [1], [[0, 1]], math.nan, math.inf, 10**400]
NUMBERS = [0, -1, -0.5, 1e-300, 1e-90, 1e-12, 1e-6, 0.3, 1, 2.5, 40, 1e7, 1e15, 1e300]
KINDS = ["histosys", "lumi", "normfactor", "normsys", "shapefactor", "shapesys", "staterror"]
NAMES = ["mu_sig", "lumi", "jet_scale", "mc_SR", "k_top", "fake_stat", "free", "top", "SR", "new"]


def paths(value, prefix=""):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield f"{prefix}/{key}"
            yield from paths(value[key], f"{prefix}/{key}")


def mutate(document, rng):
    """Change one random place, in place: half the time in a way that keeps its type."""
    places = list(paths(document))
    parent, key = JsonPointer(rng.choice(places)).to_last(document)
    value, choice = parent[key], rng.random()
    if choice < 0.1:
        del parent[key]
    elif choice < 0.2:
        parent[key] = copy.deepcopy(rng.choice(ODD))
    elif choice < 0.25:
        parent[key] = copy.deepcopy(JsonPointer(rng.choice(places)).resolve(document))
    elif choice < 0.3 and isinstance(parent, list):
        parent.append(copy.deepcopy(value))
    elif isinstance(value, str):
        parent[key] = rng.choice(KINDS if key == "type" else NAMES)
    elif isinstance(value, int | float):
        parent[key] = rng.choice(NUMBERS)
    elif key == "modifiers" and isinstance(value, list):
        value.append(_modifier(rng))
    elif key == "parameters" and isinstance(value, list):
        value.append(_settings(rng))
    else:
        mutate(document, rng)


def _numbers(rng):
    return rng.choices(NUMBERS, k=rng.choice([1, 2]))


def _modifier(rng):
    kind, values = rng.choice(KINDS), _numbers(rng)
    data = {
        "histosys": {"hi_data": values, "lo_data": values[::-1]},
        "normsys": {"hi": values[0], "lo": values[-1]},
        "shapesys": values,
        "staterror": values,
    }
    return modifier(rng.choice(NAMES), kind, data.get(kind))


def _settings(rng):
    values = {key: _numbers(rng) for key in ("inits", "auxdata", "sigmas", "factors")}
    values |= {"fixed": True, "bounds": [sorted(rng.choices(NUMBERS, k=2))] * rng.choice([1, 2])}
    return {
        "name": rng.choice(NAMES),
        **dict(rng.sample(sorted(values.items()), rng.choice([1, 2]))),
    }
