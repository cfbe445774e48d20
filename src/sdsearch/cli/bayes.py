"""The bayes command, which also saves its chains."""

from typing import Any

from sdsearch.api import bayesian
from sdsearch.cli.options import command_for


def _run(**options: Any) -> None:
    from sdsearch.cli.running import run_each

    run_each(bayesian.bayes, chain_dir=f"{options['output_dir']}/chains", **options)


bayes = command_for(bayesian.bayes, _run)
