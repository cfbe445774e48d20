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

if TYPE_CHECKING:  # Editors follow these to the docstrings. They find the types in __init__.pyi.
    from sdsearch.api.bayesian import bayes
    from sdsearch.api.build import build_workspaces
    from sdsearch.api.check import check
    from sdsearch.api.combine import combine
    from sdsearch.api.compat import hypotest
    from sdsearch.api.coverage import coverage
    from sdsearch.api.discovery import discovery
    from sdsearch.api.fit import fit
    from sdsearch.api.frequentist import cls, global_p0, interval, limits, p0
    from sdsearch.api.load import load
    from sdsearch.api.scan import each

_EXPORTS = {
    "api.bayesian": ["bayes"],
    "api.build": ["build_workspaces"],
    "api.check": ["check"],
    "api.combine": ["combine"],
    "api.compat": ["hypotest"],
    "api.coverage": ["coverage"],
    "api.discovery": ["discovery"],
    "api.fit": ["fit"],
    "api.frequentist": ["cls", "global_p0", "interval", "limits", "p0"],
    "api.load": ["load"],
    "api.scan": ["each"],
    "formats.combination.combine": ["Combination"],
    "formats.load": ["Failure"],
    "formats.loaded": ["Workspace"],
    "formats.summary": ["Summary"],
    "generate.build": ["Build"],
    "results.base": ["Result"],
    "results.bayes": ["BayesResult"],
    "results.diagnostics": ["CoverageResult", "FitResult"],
    "results.discovery": ["DiscoveryResult"],
    "results.frequentist": ["CLsResult", "GlobalP0Result", "IntervalResult", "LimitResult",
                            "P0Result"],
}  # fmt: skip
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names}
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
