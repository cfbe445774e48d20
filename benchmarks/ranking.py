"""The fit and the ranking beside cabinetry's, on pyhf's faster backend: time and agreement."""

import logging
from collections.abc import Iterator
from typing import Any

import cabinetry
import numpy as np
import pyhf

import sdsearch
from benchmarks import synthetic
from benchmarks.harness import measure, present, read, table


def theirs(spec: dict[str, Any], rank: bool) -> Any:
    model, data = cabinetry.model_utils.model_and_data(spec)
    fit = cabinetry.fit.fit(model, data, tolerance=1e-3 if rank else None)
    return fit, rank and cabinetry.fit.ranking(model, data, fit_results=fit, tolerance=1e-3)


def _row(name: str, spec: dict[str, Any], rank: bool) -> list[Any]:
    ours = measure(lambda: sdsearch.fit(spec, toys=0), 3)
    pyhf.set_backend("jax" if len(ours.value.parameters) > 20 else "numpy")
    peer = measure(lambda: theirs(spec, rank))
    pyhf.set_backend("numpy")
    (fit, ranking), result = peer.value, ours.value
    values, errors = np.array([(p.value, p.error or np.nan) for p in result.parameters]).T
    impacts, shift = {impact.name: impact.postfit_up for impact in result.impacts}, None
    if rank:
        pairs = zip(ranking.labels, ranking.postfit_up, strict=True)
        shift = max(abs(impacts[label] - up) for label, up in pairs if label in impacts)
        shift = float(shift / errors[fit.labels.index(result.poi)])
    return [
        name + " (its fit alone)" * (not rank),
        len(values), ours.cpu, peer.cpu, peer.cpu / ours.cpu,
        float(np.nanmax(np.abs(values - fit.bestfit) / errors)),
        float(np.nanmax(np.abs(fit.uncertainty / errors - 1))),
        shift,
    ]  # fmt: skip


def _rows() -> Iterator[list[Any]]:
    for path in present("counting_2500", "pyhf_xml"):
        yield _row(path.stem, read(path), rank=True)
    yield _row("synthetic, 20 bins", synthetic.workspace(20, 10), rank=True)
    for path in present("ttbar_ljets", "1lbb_700_250"):  # Its ranking would take hours.
        yield _row(path.stem, read(path), rank=False)


def main() -> None:
    logging.getLogger("cabinetry").setLevel(logging.CRITICAL)
    header = ["Workspace", "Parameters", "sdsearch", "cabinetry", "Ratio"]
    header += ["Values (σ)", "Errors (relative)", "Impacts (σ)"]
    table("Fit and ranking: CPU-seconds, and the largest differences", header, _rows())
