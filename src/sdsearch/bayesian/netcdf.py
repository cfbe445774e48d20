"""Saves a chain as the netCDF file that `arviz.from_netcdf` opens."""

import io
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import h5py
import numpy as np

from sdsearch.arrays import Floats
from sdsearch.errors import SdsearchError
from sdsearch.results.bayes import BayesResult
from sdsearch.results.identity import identity
from sdsearch.results.store import ResultStore
from sdsearch.version import __version__
from sdsearch.writer import Output

FOLDER = "chains"
MOST_VALUES = 2**20
"""A longer chain is thinned further, to keep the file at a few megabytes."""


def store_chain(
    directory: Path, result: BayesResult, samples: Floats, names: Sequence[str]
) -> BayesResult:
    """Save a result's chain under the result's name. If that fails, the result gains a note.

    `samples` are by step, walker and parameter. Each walker is one of ArviZ's chains.
    """
    # The chains of an output directory take their names and receipts from it.
    inside = directory.name == FOLDER
    store = ResultStore(directory.parent if inside else directory)
    name = f"{FOLDER}/" * inside + f"{identity(store.placed(result)).stem}.nc"
    content = _netcdf(samples, names, result.provenance.workspace_digest)
    try:
        store.outputs.write(name, Output(content, {}))
        notes = store.outputs.messages()
    except SdsearchError as error:
        notes = [f"The chain was not saved. {error}"]
        with suppress(SdsearchError):  # An earlier chain must not pass for this result's.
            store.outputs.remove([name])
    return result.model_copy(update={"notes": [*result.notes, *notes]})


def _netcdf(samples: Floats, names: Sequence[str], digest: str) -> bytes:
    """Made in memory, because HDF5 crashes the process when a write to disk fails."""
    stream = io.BytesIO()
    thin = min(-(-samples.size // MOST_VALUES), max(len(samples) // 20, 1))
    samples = samples[::thin].astype(np.float32)
    with h5py.File(stream, "w", track_order=True) as file:
        group = file.create_group("posterior", track_order=True)
        attributes = {"sdsearch_version": __version__, "workspace_digest": digest}
        group.attrs.update(inference_library="emcee", **attributes)
        # A dimension of netCDF is a dimension scale of HDF5.
        scales = []
        for name, size in (("chain", samples.shape[1]), ("draw", len(samples))):
            scales.append(group.create_dataset(name, data=np.arange(size)))
            scales[-1].make_scale(name)
        for name, values in zip(names, samples.T, strict=True):
            label = re.sub(r"[/\x00-\x1f]|^\.?$", "_", name)  # In HDF5 these would be paths.
            while label in group:
                label += "_"
            variable = group.create_dataset(label, data=values)
            for axis, scale in zip(variable.dims, scales, strict=True):
                axis.attach_scale(scale)
    return stream.getvalue()
