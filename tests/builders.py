"""Small workspaces, exact answers for them, and a way to run the command line."""

import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.optimize import brentq
from scipy.stats import norm, poisson

from sdsearch.api.check import CheckOptions
from sdsearch.api.sources import problem_of
from sdsearch.formats import load as loading

WORKSPACES = Path(__file__).parents[1] / "workspaces"
EXAMPLE = WORKSPACES / "mass_1000.json"


def modifier(name, kind, data=None):
    return {"name": name, "type": kind, "data": data}


def normsys(name, hi, lo):
    return modifier(name, "normsys", {"hi": hi, "lo": lo})


def histosys(name, hi, lo):
    return modifier(name, "histosys", {"hi_data": list(hi), "lo_data": list(lo)})


def sample(name, data, *modifiers):
    return {"name": name, "data": np.atleast_1d(data).tolist(), "modifiers": list(modifiers)}


def workspace(channels, observed, parameters=()):
    """From samples by channel, and counts by channel."""
    return {
        "channels": [{"name": name, "samples": samples} for name, samples in channels.items()],
        "observations": [
            {"name": name, "data": np.atleast_1d(data).tolist()} for name, data in observed.items()
        ],
        "measurements": [{"name": "m", "config": {"poi": "mu", "parameters": list(parameters)}}],
        "version": "1.0.0",
    }


def counting(background, observed, *modifiers, signal=1.0, channel="SR"):
    samples = [
        sample("signal", signal, modifier("mu", "normfactor")),
        sample("background", background, *modifiers),
    ]
    return workspace({channel: samples}, {channel: observed})


def random_workspace(seed, size=0.15):
    """Up to three channels of up to four bins, with all seven modifier types."""
    rng = np.random.default_rng(seed)
    channels, observed = {}, {}
    for c in rng.permutation(rng.integers(1, 4)):
        bins, samples = rng.integers(1, 5), []
        for name in ("signal", "top", "fakes"):
            data = rng.uniform(2, 8, bins) * (1 if name == "signal" else rng.uniform(1, 8))
            modifiers = [modifier("lumi", "lumi")] if name != "fakes" else []
            for source in rng.choice(list("abcd"), rng.integers(1, 4), replace=False).tolist():
                if rng.random() < 0.7 or name == "top":
                    up, down = np.exp(size * rng.normal() * rng.uniform(0.7, 1.3, 2) * [1, -1])
                    modifiers.append(normsys(source, up, down))
                if rng.random() < 0.5 or name == "top":
                    shift = size * rng.normal(size=bins) / 2
                    hi, lo = data * (1 + shift), data * (1 - shift * rng.uniform(0.7, 1.3))
                    modifiers.append(histosys(source, hi.tolist(), lo.tolist()))
            errors = (data * rng.uniform(0, size, bins) * (rng.random(bins) > 0.1)).tolist()
            if name == "fakes":
                modifiers.append(modifier(f"shape{c}", "shapesys", errors))
            else:
                modifiers.append(modifier(f"stat{c}" if seed % 2 else "stat", "staterror", errors))
            if name == "signal":
                modifiers.append(modifier("mu", "normfactor"))
            samples.append(sample(name, data, *modifiers))
        channels[f"c{c}"] = samples
        observed[f"c{c}"] = rng.poisson(np.add(samples[1]["data"], samples[2]["data"]))
    free = modifier("free", "shapefactor")
    channels["c0"][2]["modifiers"].append(free)
    side = 10 * np.array(channels["c0"][2]["data"])
    channels["side"], observed["side"] = [sample("fakes", side, free)], rng.poisson(side)
    lumi = {"name": "lumi", "auxdata": [1], "sigmas": [0.03], "inits": [1], "bounds": [[0.5, 1.5]]}
    return workspace(channels, observed, [lumi, {"name": "d", "fixed": seed % 3 == 0}])


def _asked(blind=False, blind_but_for=None, need_poi=True, **options):
    chosen = CheckOptions.of({"asimov": blind, **options}, "load")
    return chosen, replace(chosen.purpose, need_poi=need_poi, fit_regions=blind_but_for)


def load(source=None, **options):
    """As an analysis loads it: unlike `sdsearch.load`, this needs a POI unless told otherwise."""
    return loading.load(source, *_asked(**options))


def load_all(sources=(), **options):
    return loading.load_all(sources, *_asked(**options))


def problem(source, **options):
    return problem_of(source, options)


def exact_limit(b, n, cl=0.95):
    """CLs and the flat-prior Bayesian limit for a known background."""
    return brentq(lambda s: poisson.cdf(n, s + b) / poisson.cdf(n, b) - (1 - cl), 1e-9, 1e4)


def exact_band(b, cl=0.95):
    return [exact_limit(b, n, cl) for n in poisson.ppf(norm.cdf([-2, -1, 0, 1, 2]), b)]


def assert_within(values, errors, expected, relative=0.0):
    """Within four standard deviations, with the reference's own `relative` error added."""
    pulls = (np.array(values) - expected) / np.hypot(errors, relative * np.array(expected) + 1e-12)
    assert np.abs(pulls).max() < 4, (values, errors, expected)


def assert_limits(result, observed, band, relative=0.0):
    values, errors = (
        [result.observed, *result.expected],
        [result.observed_error, *result.expected_error],
    )
    assert_within(values, errors, [observed, *band], relative)


def numbers(result):
    """A result without the record of how it was asked for."""
    return result.model_dump(exclude={"provenance"})


def save(path, content):
    path.write_text(json.dumps(content))
    return path


def command(*arguments):
    return [sys.executable, "-m", "sdsearch", *map(str, arguments)]


def run(*arguments, **options):
    return subprocess.run(command(*arguments), capture_output=True, text=True, **options)
