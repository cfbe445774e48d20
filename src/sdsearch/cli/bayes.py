"""The bayes command, which also saves its chains."""

import importlib
import sys
from typing import Any

from sdsearch.api import bayesian
from sdsearch.cli.options import command_for


def _import_emcee_quickly() -> None:
    """emcee imports scipy.stats, if it is there, for a move that we never make.

    That takes longer than most limits do, so the command hides it for a moment. The Python API
    does not, because its user may want that move.
    """
    if "scipy.stats" not in sys.modules:
        sys.modules["scipy.stats"] = None  # type: ignore[assignment]
        try:
            importlib.import_module("emcee")
        finally:
            del sys.modules["scipy.stats"]


def _run(**options: Any) -> None:
    from sdsearch.cli.running import run_each

    _import_emcee_quickly()
    run_each(bayesian.bayes, chain_dir=f"{options['output_dir']}/chains", **options)


bayes = command_for(bayesian.bayes, _run)
