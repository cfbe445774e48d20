"""Families of random datacards. Each returns a card, its histograms, and its likelihood.

The likelihoods are written out from Combine's documentation.
"""

import numpy as np
from cards import SHAPES

from .histfactory import rounded_size
from .tape import SQRT, Tape

FLOOR = 1e-9
PROCESSES = ("sig", "top", "fake")
THRESHOLD = 10


def _stored(values):
    return np.float32(values).astype(float)


def _card(*lines):
    header = [SHAPES, "bin sr", "observation -1", "bin sr sr sr", "process sig top fake"]
    return "\n".join([*header, "process 0 1 2", "rate -1 -1 -1", "norm lnN - 0.8/1.1 1.3", *lines])


def _scales(tape):
    """The factor on each process, with the lnN line of `_card`."""
    theta, up, down = tape.normal("norm"), np.log(1.1), -np.log(0.8)
    top = theta * ((up + down) / 2) + rounded_size(tape, theta * 2.0) * ((up - down) / 4)
    return {"sig": tape.free("r"), "top": tape.exp(top), "fake": tape.exp(theta * np.log(1.3))}


def _histograms(rng, spread):
    """The fakes have two shape systematics, which keep their sum and can empty a bin."""
    bins = rng.integers(2, 5)
    levels = {"sig": 2, "top": 4, "fake": 3}
    nominal = {name: _stored(levels[name] * 10 ** rng.uniform(-1, 0.3, bins)) for name in PROCESSES}
    histograms = {f"sr/{name}": contents for name, contents in nominal.items()}
    for source in "ab":
        shift = spread * rng.normal(size=bins)
        for side, sign in (("Up", 1), ("Down", -rng.uniform(0.6, 1, bins))):
            varied = (nominal["fake"] * (1 + sign * shift)).clip(0.01)
            histograms[f"sr/fake_{source}{side}"] = varied * nominal["fake"].sum() / varied.sum()
    histograms["sr/data_obs"] = rng.poisson(nominal["top"] + nominal["fake"])
    return nominal, histograms


def _morphed_fakes(tape, histograms, floor):
    contents = list(nominal := histograms["sr/fake"])
    for source in "ab":
        up, down = (histograms[f"sr/fake_{source}{side}"] - nominal for side in ("Up", "Down"))
        theta = tape.normal(source)
        contents = [
            theta * ((u - d) / 2) + rounded_size(tape, theta) * ((u + d) / 2) + content
            for content, u, d in zip(contents, up, down, strict=True)
        ]
    return [tape.maximum(content, floor) for content in contents]


def floors(rng):
    """A morphed bin stops at a floor, and the others then give up what that adds."""
    (nominal, histograms), tape = _histograms(rng, 0.7), Tape()
    scales, total = _scales(tape), nominal["fake"].sum()
    fakes = _morphed_fakes(tape, histograms, FLOOR * total)
    renormalised = scales["fake"] * total / sum(fakes)
    for b, fake in enumerate(fakes):
        others = sum(scales[name] * nominal[name][b] for name in ("sig", "top"))
        tape.count(b, fake * renormalised + others)
    return _card("a shape - - 1", "b shape - - 1"), histograms, tape


def auto_mc_stats(rng):
    """One Gaussian parameter for a bin with many MC events, and else one for each process."""
    (nominal, histograms), tape = _histograms(rng, 0.3), Tape()
    scales, fakes = _scales(tape), _morphed_fakes(tape, histograms, FLOOR)
    events = {name: rng.choice([1, 3, 8, 100], len(fakes)) for name in PROCESSES}
    events["sig"][:] = 400
    errors = {name: nominal[name] / events[name] ** 0.5 for name in PROCESSES}
    for b, fake in enumerate(fakes):
        contents = {"sig": nominal["sig"][b], "top": nominal["top"][b], "fake": fake}
        parts = {name: scales[name] * contents[name] for name in PROCESSES}
        sigmas = {name: scales[name] * errors[name][b] for name in PROCESSES}
        background = nominal["top"][b] + nominal["fake"][b]
        label = f"prop_binsr_bin{b}"
        if round(background**2 / (errors["top"][b] ** 2 + errors["fake"][b] ** 2)) > THRESHOLD:
            variance = sum(sigma * sigma for sigma in sigmas.values())
            parts["pooled"] = tape.normal(label) * tape.record(SQRT, variance)
        else:
            for name in PROCESSES:
                if (m := float(events[name][b])) <= THRESHOLD:
                    parts[name] *= tape.gamma(f"{label}_{name}", 1.0, m) * (1 / m)
                else:
                    parts[name] += tape.normal(f"{label}_{name}") * sigmas[name]
        tape.count(b, sum(parts.values()))
    histograms |= {f"sr/{name}": (nominal[name], errors[name]) for name in PROCESSES}
    return _card("a shape - - 1", "b shape - - 1", f"sr autoMCStats {THRESHOLD}"), histograms, tape


def formulae(rng):
    """The ABCD method as Combine's users write it, A = B C / D, with a closure term."""
    b, c, d = np.maximum(rng.poisson(10 ** rng.uniform(0.5, 1.5) * np.array([1, 1, 2])), 1)
    leaks = np.round([1, *rng.uniform(0.02, 0.2, 2), 0.01], 2)
    lines = [
        "bin A B C D",
        f"observation {rng.poisson(b * c / d)} {b} {c} {d}",
        "bin A A B B C C D D",
        "process" + " sig qcd" * 4,
        "process" + " 0 1" * 4,
        "rate " + " ".join(f"{leak} 1" for leak in leaks),
        "closure param 0 1 [-20,20]",
        "a rateParam A qcd @0*@1/@2*pow(1.2,@3) b,c,d,closure",
    ]
    tape, factors = Tape(), {}
    for name, count in zip("bcd", (b, c, d), strict=True):
        lines.append(f"{name} rateParam {name.upper()} qcd {count} [0.01,1000]")
        factors[name] = tape.free(name, count, 0.01, 1000)
    closure = tape.exp(tape.normal("closure") * np.log(1.2))
    rates = [factors["b"] * factors["c"] / factors["d"] * closure, *factors.values()]
    for i, (leak, rate) in enumerate(zip(leaks, rates, strict=True)):
        tape.count(i, tape.free("r") * leak + rate)
    return "\n".join(lines), None, tape


FAMILIES = {family.__name__: family for family in (floors, auto_mc_stats, formulae)}
