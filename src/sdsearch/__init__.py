"""Fast toy-based limits on pyhf workspaces and Combine datacards.

    import sdsearch
    result = sdsearch.limits("workspace.json")
    print(result.observed, result.expected)

Names are imported on first use, so that `import sdsearch` and `sdsearch --help` are instant.
"""

# ruff: noqa: F401

from importlib import import_module
from typing import TYPE_CHECKING, Any

from sdsearch.errors import InputError, NoResultError, SdsearchError, UsageError
from sdsearch.version import __version__

if TYPE_CHECKING:  # Editors follow these to the docstrings.
    from sdsearch import plots
    from sdsearch.api.bayesian import bayes
    from sdsearch.api.check import check
    from sdsearch.api.combine import combine
    from sdsearch.api.compat import hypotest
    from sdsearch.api.coverage import coverage
    from sdsearch.api.discovery import discovery
    from sdsearch.api.fit import fit
    from sdsearch.api.frequentist import cls, global_p0, interval, limits, p0
    from sdsearch.api.load import load
    from sdsearch.api.scan import each
    from sdsearch.formats.combination.combine import Combination
    from sdsearch.formats.load import Failure
    from sdsearch.formats.loaded import Workspace
    from sdsearch.formats.summary import Summary
    from sdsearch.generate.build import Build, build_workspaces
    from sdsearch.results.base import Result
    from sdsearch.results.bayes import BayesResult
    from sdsearch.results.diagnostics import CoverageResult, FitResult
    from sdsearch.results.discovery import DiscoveryResult
    from sdsearch.results.frequentist import (
        CLsResult,
        GlobalP0Result,
        IntervalResult,
        LimitResult,
        P0Result,
    )

_HOMES = {
    "BayesResult": "results.bayes",
    "Build": "generate.build",
    "CLsResult": "results.frequentist",
    "Combination": "formats.combination.combine",
    "CoverageResult": "results.diagnostics",
    "DiscoveryResult": "results.discovery",
    "Failure": "formats.load",
    "FitResult": "results.diagnostics",
    "GlobalP0Result": "results.frequentist",
    "IntervalResult": "results.frequentist",
    "LimitResult": "results.frequentist",
    "P0Result": "results.frequentist",
    "Result": "results.base",
    "Summary": "formats.summary",
    "Workspace": "formats.loaded",
    "bayes": "api.bayesian",
    "build_workspaces": "generate.build",
    "check": "api.check",
    "cls": "api.frequentist",
    "combine": "api.combine",
    "coverage": "api.coverage",
    "discovery": "api.discovery",
    "each": "api.scan",
    "fit": "api.fit",
    "global_p0": "api.frequentist",
    "hypotest": "api.compat",
    "interval": "api.frequentist",
    "limits": "api.frequentist",
    "load": "api.load",
    "p0": "api.frequentist",
}
__all__ = ["InputError", "NoResultError", "SdsearchError", "UsageError", "__version__", "plots"]
__all__ += _HOMES


def __getattr__(name: str) -> Any:
    if name in ("plots", "results"):
        return import_module(f"sdsearch.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'sdsearch' has no attribute {name!r}")
    return getattr(import_module(f"sdsearch.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
