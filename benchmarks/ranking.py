"""The fit and the ranking beside cabinetry's, on pyhf's faster backend: time and agreement."""

import logging
from pathlib import Path
from typing import Any

import cabinetry
import numpy as np
import pyhf

import sdsearch
from benchmarks.harness import measure, present, read, table


def theirs(spec: dict[str, Any]) -> Any:
    model, data = cabinetry.model_utils.model_and_data(spec)
    fit = cabinetry.fit.fit(model, data, tolerance=1e-3)
    return fit, cabinetry.fit.ranking(model, data, fit_results=fit, tolerance=1e-3)


def _row(name: str, spec: dict[str, Any]) -> list[Any]:
    ours = measure(lambda: sdsearch.fit(spec, toys=0), 3)
    pyhf.set_backend("jax" if len(ours.value.parameters) > 20 else "numpy")
    peer = measure(lambda: theirs(spec))
    pyhf.set_backend("numpy")
    (fit, ranking), result = peer.value, ours.value
    values, errors = np.array([(p.value, p.error or np.nan) for p in result.parameters]).T
    impacts = {impact.name: impact.postfit_up for impact in result.impacts}
    shifts = [
        impacts[n] - x
        for n, x in zip(ranking.labels, ranking.postfit_up, strict=True)
        if n in impacts
    ]
    return [
        name, len(values), ours.cpu, peer.cpu, peer.cpu / ours.cpu,
        float(np.nanmax(np.abs(values - fit.bestfit) / errors)),
        float(np.nanmax(np.abs(fit.uncertainty / errors - 1))),
        float(np.abs(shifts).max() / errors[fit.labels.index(result.poi)]),
    ]  # fmt: skip


def _cases() -> list[tuple[str, dict[str, Any]]]:
    paths: list[Path] = present("counting_2500", "pyhf_xml", "ttbar_ljets")
    return [(path.stem, read(path)) for path in paths]


def main() -> None:
    logging.getLogger("cabinetry").setLevel(logging.CRITICAL)
    header = ["Workspace", "Parameters", "sdsearch", "cabinetry", "Ratio"]
    header += ["Values (σ)", "Errors (relative)", "Impacts (σ)"]
    rows = (_row(*case) for case in _cases())
    table("Fit and ranking: CPU-seconds, and the largest differences", header, rows)
