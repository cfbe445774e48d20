"""Bayesian limits."""

import math
import os
from pathlib import Path
from typing import Any, Unpack

from sdsearch.api.options import Options, settings_of
from sdsearch.api.sources import Source, problem_of, session_of
from sdsearch.bayesian.limits import bayesian_limit, choose_prior, sampled_names
from sdsearch.bayesian.priors import POWERS, PriorName
from sdsearch.errors import UsageError
from sdsearch.results.bayes import BayesResult
from sdsearch.results.store import stem


def bayes(
    source: Source = None,
    data: Any = None,
    *,
    prior: PriorName = "flat",
    prior_min: float | None = None,
    max_minutes: float = 10.0,
    chain_dir: str | os.PathLike[str] | None = None,
    **options: Unpack[Options],
) -> BayesResult:
    """The Bayesian upper limit on the POI, and its band over background toys.

    With `chain_dir`, the chain is saved there as NAME.nc for `arviz.from_netcdf`.
    """
    if prior not in POWERS:
        raise UsageError(f"--prior must be one of {', '.join(POWERS)}.")
    if prior_min is not None and not (prior == "log-uniform" and 0 < prior_min < math.inf):
        raise UsageError("--prior-min must be positive, and goes with --prior log-uniform.")
    if not max_minutes > 0:
        raise UsageError("--max-minutes must be positive.")
    if settings_of(options).calctype != "toybased" or options.get("shard"):
        raise UsageError("bayes takes neither --calctype nor --shard.")
    problem = problem_of(source, data, options)
    with session_of(options) as session:
        chosen = choose_prior(problem, prior, prior_min)
        result, chain = bayesian_limit(problem, session, chosen, 60 * max_minutes)
    if chain_dir is not None:
        from sdsearch.bayesian.netcdf import save_chain

        path = Path(chain_dir) / f"{stem(result)}.nc"
        save_chain(path, chain.samples, sampled_names(problem), problem.workspace.digest)
    return result
