"""The fit and the ranking beside cabinetry's, on pyhf's faster backend: time and agreement."""

import logging
from typing import Any

import cabinetry
import numpy as np
import pyhf

import sdsearch
from benchmarks import synthetic
from benchmarks.harness import measure, present, read, table
from sdsearch.workspace.load import load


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
    cases = [(path.stem, read(path)) for path in present("counting_2500", "pyhf_xml")]
    cases.append(("synthetic, 20 bins", synthetic.workspace(20, 10)))
    for background in present("sbottom_A_bkg"):
        patchset = background.with_name("sbottom_A.patchset.json")
        point = load(background, patchset=patchset, points=["sbottom_1500_205_60"], poi="mu_Sig")
        cases.append((point.name, point.spec))
    return cases


def main() -> None:
    logging.getLogger("cabinetry").setLevel(logging.CRITICAL)
    header = ["Workspace", "Parameters", "sdsearch", "cabinetry", "Ratio"]
    header += ["Values (σ)", "Errors (relative)", "Impacts (σ)"]
    rows = (_row(*case) for case in _cases())
    table("Fit and ranking: CPU-seconds, and the largest differences", header, rows)
