"""Datacards for tests: written by hand with their histograms, or drawn at random."""

import numpy as np
import uproot
from uproot.writing.identify import to_TAxis, to_TH1x

from sdsearch.formats.archives import read_file
from sdsearch.formats.datacard.reading import read_datacard

SHAPES = "shapes * * shapes.root $CHANNEL/$PROCESS $CHANNEL/$PROCESS_$SYSTEMATIC"
FAMILIES = ("floors", "shapeN", "autoMCStats", "formulae")


def th1(contents, errors=None, dtype=float):
    """Without errors it has no sums of squared weights, like a histogram of data."""
    padded = np.pad(np.asarray(contents, dtype), 1, constant_values=77)
    squares = None if errors is None else np.pad(np.square(errors, dtype=float), 1)
    axis = to_TAxis("xaxis", "", len(contents), 0, 10 * len(contents))
    return to_TH1x(None, "", padded, 1, 1, 1, 1, 1, squares, axis)


def write_root(path, histograms):
    """Each histogram is its contents, a tuple of its contents and errors, or a ROOT object."""
    with uproot.recreate(path) as file:
        for name, value in histograms.items():
            if isinstance(value, list | np.ndarray):
                value = th1(value)
            file[name] = th1(*value) if isinstance(value, tuple) else value


def write_card(folder, text, histograms=None):
    if histograms:
        write_root(folder / "shapes.root", histograms)
    (folder / "card.txt").write_text(text)
    return folder / "card.txt"


def read_path(path, mass=None, keywords=None):
    return read_datacard(read_file(path, "datacard"), mass, keywords)


def read(folder, text, histograms=None, **options):
    return read_path(write_card(folder, text, histograms), **options)


def random_card(folder, family, seed):
    """Two channels of a few low-count bins, with a family's features. Returns the card's path."""
    rng, histograms = np.random.default_rng(seed), {}
    columns = [(channel, process) for channel in ("sr", "cr") for process in ("sig", "top", "fake")]
    sizes = {"sr": rng.integers(2, 6), "cr": rng.integers(1, 4)}
    for channel, process in columns:
        size, name = sizes[channel], f"{channel}/{process}"
        level = {"sig": 2 if channel == "sr" else 0.2, "top": 6, "fake": 2}[process]
        nominal = level * rng.uniform(0.3, 1.5, size) * (5 if channel == "cr" else 1)
        noise = 0.08 * nominal
        if process == "fake":  # Few MC events: bins are empty or negative, and variations jump.
            nominal[1:] *= rng.choice([1, 0.1, 0, -0.05], size - 1)
            noise = rng.uniform(0.1, 0.4, size) * (family != "formulae")
        events = rng.choice([1, 3, 8, 100], size)
        histograms[name] = nominal, np.where(nominal > 0, nominal / events**0.5, 0.3)
        for source in "abc":
            shift = noise * rng.normal(size=size)
            for side, sign in (("Up", 1), ("Down", -rng.uniform(0.3, 1.3, size))):
                varied = nominal + sign * shift
                varied[0] += max(0.3 * nominal.sum() - varied.sum(), 0)
                histograms[f"{name}_{source}{side}"] = varied
    for channel in sizes:
        total = sum(histograms[f"{channel}/{process}"][0].clip(0) for process in ("top", "fake"))
        histograms[f"{channel}/data_obs"] = rng.poisson(total)
    kind = (
        "shapeN" if family == "shapeN" or (family == "autoMCStats" and seed % 3 == 0) else "shape"
    )
    lines = [
        SHAPES,
        "bin sr cr",
        "observation -1 -1",
        "bin " + " ".join(channel for channel, _ in columns),
        "process " + " ".join(process for _, process in columns),
        "process 0 1 2 0 1 2",
        "rate" + " -1" * 6,
        "lumi lnN 1.03 1.03 - 1.03 1.03 -",
        f"norm lnN - {rng.uniform(0.7, 0.95):.2f}/{rng.uniform(1.05, 1.3):.2f} 1.4 - 1.1 1.4",
        *(f"{name} {kind} " + " ".join(rng.choice(["1", "1", "0.5", "-"], 6)) for name in "abc"),
    ]
    if family == "autoMCStats":
        lines.append(f"* autoMCStats {rng.choice([0, 5, 10])} {seed % 2} {1 + (seed % 5 == 4)}")
    if family == "formulae":
        lines += [
            "mu_top rateParam cr top 1" + " [0,10]" * (seed % 2),
            "transfer param 1 -0.1/+0.2",
            "slope param 0 1",
            "top_sr rateParam sr top @0*@1*pow(1.1,@2) mu_top,transfer,slope",
            "ratio rateParam * fake (1+0.1*@0)/sqrt(1+@1^2) slope,transfer",
        ]
    return write_card(folder, "\n".join(lines) + "\n", histograms)
