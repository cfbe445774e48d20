"""Bayesian limits."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from sdsearch.api.options import Analysis, OneSource
from sdsearch.declaring import Option, options
from sdsearch.errors import refuse_if
from sdsearch.public import takes
from sdsearch.results.bayes import BayesResult
from sdsearch.settings import EngineChoice, Level, Precision, ToyCount


@options
class BayesOptions(Level, Precision, EngineChoice, Analysis, OneSource):
    prior: Annotated[
        Literal["flat", "inverse-sqrt", "log-uniform"], Option("The prior on the POI.")
    ] = "flat"
    prior_min: Annotated[
        float | None,
        Field(gt=0),
        Option("Where the log-uniform prior begins. The default is at 0.01 signal events.", "MU"),
    ] = None
    max_minutes: Annotated[
        float,
        Field(gt=0, allow_inf_nan=True),
        Option("The most CPU time for the chain, and again for the band.", "T"),
    ] = 10.0
    chain_dir: Annotated[
        str | Path | None,
        Option("A directory to save the chain in, for arviz.from_netcdf.", python_only=True),
    ] = None
    toys: Annotated[
        ToyCount, Option("Integrate this many toys for the expected band; 0 skips it.", "N")
    ] = None

    toys_are_optional = True

    def check(self) -> None:
        super().check()
        refuse_if(
            self.prior_min is not None and self.prior != "log-uniform",
            "--prior-min goes with --prior log-uniform.",
        )
        if self.toys == 0 and not self.asimov:
            self.refuse_changed(["scheduler"], "with --toys 0")


@takes(BayesOptions)
def bayes(chosen: BayesOptions) -> BayesResult:
    """Set Bayesian upper limits with emcee, with expected bands.

    The limit is the cl quantile of the POI's marginal posterior, which is the likelihood times the
    prior, integrated over all other parameters (arXiv:1607.04141). The band is the quantiles of
    that limit over background-only toys. With asimov or inject, the median limit over toys at that
    signal strength takes the observed limit's place.

    Example:
        >>> result = sdsearch.bayes("workspaces/mass_1000.json", toys=0, precision=0.05)
        >>> result.observed > 0
        True
    """
    from sdsearch.api.sources import opened
    from sdsearch.bayesian.limits import bayesian_limit, choose_prior

    with opened(chosen) as (problem, session):
        prior = choose_prior(problem, chosen.prior, chosen.prior_min)
        result, samples, names = bayesian_limit(problem, session, prior, 60 * chosen.max_minutes)
    if chosen.chain_dir is not None:
        from sdsearch.bayesian.netcdf import store_chain

        result = store_chain(Path(chosen.chain_dir), result, samples, names)
    return result
