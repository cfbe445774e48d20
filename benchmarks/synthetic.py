"""Large made-up workspaces."""

from typing import Any

import numpy as np


def workspace(bins: int, systematics: int, per_channel: int = 20) -> dict[str, Any]:
    """Three backgrounds and a signal. Each has a tenth of the systematics in each channel."""
    rng, channels, observations = np.random.default_rng(0), [], []
    for c in range(bins // per_channel):
        samples = []
        for name, size in (("signal", 3), ("top", 60), ("diboson", 20), ("fakes", 8)):
            data = size * rng.uniform(0.3, 1.7, per_channel)
            modifiers = [_modifier(f"stat_{c}", "staterror", (0.05 * data).tolist())]
            if name in ("signal", "top"):
                modifiers.append(_modifier("mu" if name == "signal" else "k_top", "normfactor"))
            for s in rng.choice(systematics, max(systematics // 10, 1), replace=False):
                shift = 0.02 * rng.normal(size=per_channel) * data
                shape = {
                    "hi_data": (data + shift).tolist(),
                    "lo_data": (data - 0.8 * shift).tolist(),
                }
                norm = {"hi": 1 + (step := 0.02 * rng.normal()), "lo": 1 - step}
                modifiers += [
                    _modifier(f"s{s}", "histosys", shape),
                    _modifier(f"s{s}", "normsys", norm),
                ]
            samples.append({"name": name, "data": data.tolist(), "modifiers": modifiers})
        channels.append({"name": f"c{c}", "samples": samples})
        counts = rng.poisson(np.sum([sample["data"] for sample in samples[1:]], axis=0))
        observations.append({"name": f"c{c}", "data": counts.tolist()})
    measurements = [{"name": "m", "config": {"poi": "mu", "parameters": []}}]
    return {
        "channels": channels,
        "observations": observations,
        "measurements": measurements,
        "version": "1.0.0",
    }


def _modifier(name: str, kind: str, data: Any = None) -> dict[str, Any]:
    return {"name": name, "type": kind, "data": data}
