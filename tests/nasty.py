"""Small workspaces with every awkward feature that a fit can meet."""

import numpy as np
from builders import histosys, modifier, normsys, sample, workspace


def nasty_workspace(seed):
    rng = np.random.default_rng(seed)
    channels, observed, scale = {}, {}, 10.0 ** rng.choice([-2, -1, 0, 0, 1, 1, 2, 4, 7])
    for c in range(rng.integers(1, 3)):
        bins, samples = rng.integers(1, 4), []
        for s in range(rng.integers(1, 4)):
            data = scale * rng.lognormal(0, 1, bins) * (rng.random(bins) > 0.15)
            data *= -0.1 if s and rng.random() < 0.2 else 1
            samples.append(sample(f"b{s}", data, *_modifiers(rng, data, f"{c}{s}", free=True)))
        total = np.sum([entry["data"] for entry in samples], axis=0)
        data = 10 ** rng.uniform(-3, 3) * rng.lognormal(0, 1, bins) * (scale + 1) ** 0.5
        shifts = _modifiers(rng, data, f"{c}s", free=False)
        channels[f"c{c}"] = [
            *samples,
            sample("signal", data, modifier("mu", "normfactor"), *shifts),
        ]
        observed[f"c{c}"] = rng.poisson(total.clip(0))
    names = {m["name"] for c in channels.values() for s in c for m in s["modifiers"]}
    settings = [{"name": "a", "bounds": [[0, 1]]}, {"name": "b", "fixed": True, "inits": [0.5]}]
    return workspace(
        channels, observed, [s for s in settings if s["name"] in names and rng.random() < 0.3]
    )


def _modifiers(rng, data, place, free):
    size, modifiers = (1 if free else 0.25) * rng.choice([0.05, 0.3, 1]), []
    for name in rng.choice(list("abc"), rng.integers(0, 3), replace=False).tolist():
        if rng.random() < 0.5:
            low = 0.01 if free and rng.random() < 0.2 else np.exp(size * rng.normal())
            modifiers.append(normsys(name, np.exp(size * rng.normal()), low))
        else:
            modifiers.append(
                histosys(name, *(data * (1 + size * rng.normal(size=(2, len(data))))).tolist())
            )
    if rng.random() < 0.5:
        errors = np.abs(size * data * rng.random(len(data))).tolist()
        modifiers.append(modifier(f"mc{place}", str(rng.choice(["shapesys", "staterror"])), errors))
    if free and rng.random() < 0.2:
        modifiers.append(modifier("k", "normfactor"))
    return modifiers
