"""Saves a chain as the netCDF file that `arviz.from_netcdf` opens."""

import re
from collections.abc import Sequence
from pathlib import Path

import h5netcdf
import numpy as np

from sdsearch.arrays import Floats
from sdsearch.files import atomic_path
from sdsearch.version import __version__

MOST_VALUES = 2**20
"""A longer chain is thinned further, to keep the file at a few megabytes."""


def save_chain(path: Path, samples: Floats, names: Sequence[str], digest: str) -> None:
    """`samples` are by step, walker and parameter. Each walker is one of ArviZ's chains."""
    thin = min(-(-samples.size // MOST_VALUES), max(len(samples) // 20, 1))
    samples = samples[::thin].astype(np.float32)
    with atomic_path(path) as scratch, h5netcdf.File(scratch, "w") as file:
        group = file.create_group("posterior")
        group.attrs.update(
            inference_library="emcee", sdsearch_version=__version__, workspace_digest=digest
        )
        group.dimensions = {"chain": samples.shape[1], "draw": len(samples)}
        for dimension, size in (("chain", samples.shape[1]), ("draw", len(samples))):
            group.create_variable(dimension, (dimension,), data=np.arange(size))
        for index, name in enumerate(names):
            label = re.sub(r"[/\x00-\x1f]|^\.?$", "_", name)  # In HDF5 these would be paths.
            while label in group.variables:
                label += "_"
            group.create_variable(label, ("chain", "draw"), data=samples[..., index].T)
