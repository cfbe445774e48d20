"""The time and memory that `fit` takes on models near the limits of size.

Run it as `python -m benchmarks.large_fits KIND [SIZE] [TOYS]`, once for each kind.
"""

import resource
import sys
import time
from typing import Any

import numpy as np

import sdsearch

Spec = dict[str, Any]


def _modifier(name: str, kind: str, data: Any = None) -> Spec:
    return {"name": name, "type": kind, "data": data}


def _normsys(name: str, size: float) -> Spec:
    return _modifier(name, "normsys", {"hi": 1 + size, "lo": 1 - size})


def _sample(name: str, yields: Any, modifiers: list[Spec]) -> Spec:
    return {"name": name, "data": np.asarray(yields, float).tolist(), "modifiers": modifiers}


def _workspace(channels: list[list[Spec]]) -> Spec:
    """Each list of backgrounds becomes a channel, with a signal and with sampled counts."""
    rng, spec = np.random.default_rng(1), dict[str, Any](channels=[], observations=[])
    for index, samples in enumerate(channels):
        total = np.sum([sample["data"] for sample in samples], axis=0)
        shape = 0.1 * total * np.linspace(0.1, 1, len(total)) ** 4
        signal = _sample("signal", shape, [_modifier("mu", "normfactor")])
        counts = rng.poisson(total + shape).tolist()
        spec["channels"].append({"name": f"c{index}", "samples": [signal, *samples]})
        spec["observations"].append({"name": f"c{index}", "data": counts})
    measurement = {"name": "m", "config": {"poi": "mu", "parameters": []}}
    return spec | {"measurements": [measurement], "version": "1.0.0"}


def bins(size: int) -> Spec:
    """One channel, with two MC-statistics parameters in each bin and ten shared systematics."""
    top, fakes = np.geomspace(200, 1, size // 2), np.geomspace(20, 0.5, size // 2)
    shared = [_normsys(f"s{i}", 0.01 * (i + 1)) for i in range(10)]
    stat = _modifier("stat", "staterror", (0.1 * top).tolist())
    shape = _modifier("shape", "shapesys", (0.4 * fakes).tolist())
    samples = [_sample("top", top, [stat, *shared[:6]]), _sample("fakes", fakes, [shape, *shared])]
    return _workspace([samples])


def channels(size: int) -> Spec:
    """Many channels of ten bins, each with 19 systematics of its own."""
    own = ([_normsys(f"s{c}_{i}", 0.01 * (i + 1)) for i in range(19)] for c in range(size // 19))
    return _workspace([[_sample("top", np.geomspace(50, 2, 10), each)] for each in own])


def systematics(size: int) -> Spec:
    """Five bins that all systematics share."""
    every = [_normsys(f"s{i}", 0.2 / (i + 1)) for i in range(size)]
    return _workspace([[_sample("top", np.geomspace(5000, 500, 5), every)]])


def main(kind: str, size: str = "19000", toys: str = "2000") -> None:
    model = sdsearch.load(globals()[kind](int(size)))
    start = time.process_time()
    result = sdsearch.fit(model, toys=int(toys), jobs=1)
    seconds, peak = time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(f"{model}: {seconds:.1f} CPU-seconds, {peak / 2**20:.2f} GB")
    print(result.parameters["mu"], *result.notes, sep="\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
