"""Fast toy-based limits on pyhf workspaces.

    import sdsearch
    result = sdsearch.limits("workspace.json")
    print(result.observed, result.expected)

Names are imported on first use, so that `import sdsearch` and `sdsearch --help` are instant.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from sdsearch.errors import InputError, NoResultError, SdsearchError, UsageError
from sdsearch.version import __version__

if TYPE_CHECKING:
    from sdsearch.api.bayesian import bayes
    from sdsearch.api.check import check
    from sdsearch.api.compat import hypotest
    from sdsearch.api.coverage import coverage
    from sdsearch.api.fit import fit
    from sdsearch.api.frequentist import cls, global_p0, interval, limits, p0
    from sdsearch.api.sources import each
    from sdsearch.formats.load import Failure
    from sdsearch.generate.build import build_workspaces
    from sdsearch.present import plots

_HOMES = {
    "Failure": "formats.load",
    "bayes": "api.bayesian",
    "build_workspaces": "generate.build",
    "check": "api.check",
    "cls": "api.frequentist",
    "coverage": "api.coverage",
    "each": "api.sources",
    "fit": "api.fit",
    "global_p0": "api.frequentist",
    "hypotest": "api.compat",
    "interval": "api.frequentist",
    "limits": "api.frequentist",
    "p0": "api.frequentist",
}
__all__ = [
    "Failure", "InputError", "NoResultError", "SdsearchError", "UsageError", "__version__",
    "bayes", "build_workspaces", "check", "cls", "coverage", "each", "fit", "global_p0",
    "hypotest", "interval", "limits", "p0", "plots",
]  # fmt: skip


def __getattr__(name: str) -> Any:
    if name == "plots":
        return import_module("sdsearch.present.plots")
    if name not in _HOMES:
        raise AttributeError(f"module 'sdsearch' has no attribute {name!r}")
    return getattr(import_module(f"sdsearch.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
