# Written by tests/interface/stub.py, for editors. Change the declarations and run that again.
# fmt: off
# ruff: noqa
from collections.abc import Callable, Iterator, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, Literal, Optional, TypeVar, Union

import pyhf

from sdsearch import plots as plots, results as results

R = TypeVar("R")
from sdsearch.errors import InputError as InputError, NoResultError as NoResultError, SdsearchError as SdsearchError, UsageError as UsageError
from sdsearch.formats.combination.combine import Combination as Combination
from sdsearch.formats.load import Failure as Failure
from sdsearch.formats.loaded import Workspace as Workspace
from sdsearch.formats.summary import Summary as Summary
from sdsearch.generate.build import Build as Build
from sdsearch.results.base import Result as Result
from sdsearch.results.bayes import BayesResult as BayesResult
from sdsearch.results.diagnostics import CoverageResult as CoverageResult, FitResult as FitResult
from sdsearch.results.discovery import DiscoveryResult as DiscoveryResult
from sdsearch.results.frequentist import CLsResult as CLsResult, GlobalP0Result as GlobalP0Result, IntervalResult as IntervalResult, LimitResult as LimitResult, P0Result as P0Result
from sdsearch.version import __version__ as __version__

def bayes(
    source: Union[str, PathLike[str], dict[str, Any], Workspace, pyhf.Model, None] = None,
    data: Any = None, *, prior: Literal['flat', 'inverse-sqrt', 'log-uniform'] = 'flat',
    prior_min: float | None = None, max_minutes: float = 10.0, chain_dir: str | Path | None = None,
    toys: int | None = None, cl: float = 0.95, precision: float = 0.01,
    engine: Literal['compiled', 'pyhf'] = 'compiled', seed: int = 1, fix: Mapping[str, float] = {},
    inject: float = 0.0, mass: float | Sequence[float] | None = None,
    workspace_dir: str | PathLike[str] = 'workspaces', patches: Sequence[Any] = (),
    patchset: Any = None, points: Sequence[str] = (), measurement: str | None = None,
    poi: str | None = None, keyword_values: Mapping[str, str | int] = {}, asimov: bool = False,
    control_regions: Sequence[str] = (), jobs: int | None = None, scheduler: Any = None,
    store: str | Path | None = None, progress: bool = False, session: Any = None
) -> BayesResult: ...
def build_workspaces(
    config: str | Path | Mapping[str, Any] | None = None, output_dir: str | Path = 'workspaces', *,
    seed: int | None = None, force: bool = False, uniform: Sequence[str] = (),
    mc_stat: Optional[Literal['staterror', 'poisson']] = None, asimov: bool = False,
    overrides: Mapping[str, Any] | None = None, progress: bool = False
) -> Build: ...
def check(
    sources: Union[str, PathLike[str], dict[str, Any], Workspace, pyhf.Model, Sequence[Union[str, PathLike[str], dict[str, Any], Workspace, pyhf.Model]]] = (),
    *, fix: Mapping[str, float] = {}, mass: float | Sequence[float] | None = None,
    workspace_dir: str | PathLike[str] = 'workspaces', patches: Sequence[Any] = (),
    patchset: Any = None, points: Sequence[str] = (), measurement: str | None = None,
    poi: str | None = None, keyword_values: Mapping[str, str | int] = {}, asimov: bool = False,
    control_regions: Sequence[str] = ()
) -> list[Summary]: ...
def cls(
    source: Union[str, PathLike[str], dict[str, Any], Workspace, pyhf.Model, None] = None,
    data: Any = None, *, test_poi: float = 1.0, cl: float = 0.95,
    calctype: Literal['toybased', 'asymptotics'] = 'toybased', toys_b: int | None = None,
    sampling: Literal['weighted', 'plain'] = 'weighted', max_toys: int = 20000000,
    precision: float = 0.01, engine: Literal['compiled', 'pyhf'] = 'compiled',
    toys: int | None = None, seed: int = 1, fix: Mapping[str, float] = {}, inject: float = 0.0,
    mass: float | Sequence[float] | None = None, workspace_dir: str | PathLike[str] = 'workspaces',
    patches: Sequence[Any] = (), patchset: Any = None, points: Sequence[str] = (),
    measurement: str | None = None, poi: str | None = None,
    keyword_values: Mapping[str, str | int] = {}, asimov: bool = False,
    control_regions: Sequence[str] = (), jobs: int | None = None, scheduler: Any = None,
    store: str | Path | None = None, progress: bool = False, session: Any = None,
    shard: tuple[int, int] | None = None
) -> CLsResult: ...
def combine(
    sources: Any = (), *, output: str | Path | None = None, correlate: Sequence[str] = (),
    separate: Sequence[str] = (), measurement: Sequence[str] = (), poi: Sequence[str] = (),
    force: bool = False
) -> Combination: ...
def coverage(
    source: Union[str, PathLike[str], dict[str, Any], Workspace, pyhf.Model, None] = None,
    data: Any = None, *, true_poi: Sequence[float] | float = (), toys: int | None = None,
    cl: float = 0.95, sampling: Literal['weighted', 'plain'] = 'weighted', max_toys: int = 20000000,
    precision: float = 0.01, seed: int = 1, fix: Mapping[str, float] = {}, inject: float = 0.0,
    mass: float | Sequence[float] | None = None, workspace_dir: str | PathLike[str] = 'workspaces',
    patches: Sequence[Any] = (), patchset: Any = None, points: Sequence[str] = (),
    measurement: str | None = None, poi: str | None = None,
    keyword_values: Mapping[str, str | int] = {}, asimov: bool = False,
    control_regions: Sequence[str] = (), jobs: int | None = None, scheduler: Any = None,
    store: str | Path | None = None, progress: bool = False, session: Any = None
) -> CoverageResult: ...
def discovery(
    source: Union[str, PathLike[str], dict[str, Any], Workspace, pyhf.Model, None] = None,
    data: Any = None, *, regions: Sequence[str] = (), luminosity: float | None = None,
    fit_regions: Sequence[str] = (), cl: float = 0.95,
    calctype: Literal['toybased', 'asymptotics'] = 'toybased', toys_b: int | None = None,
    sampling: Literal['weighted', 'plain'] = 'weighted', max_toys: int = 20000000,
    precision: float = 0.01, toys: int | None = None, seed: int = 1, fix: Mapping[str, float] = {},
    inject: float = 0.0, mass: float | Sequence[float] | None = None,
    workspace_dir: str | PathLike[str] = 'workspaces', patches: Sequence[Any] = (),
    patchset: Any = None, points: Sequence[str] = (), measurement: str | None = None,
    poi: str | None = None, keyword_values: Mapping[str, str | int] = {}, asimov: bool = False,
    control_regions: Sequence[str] = (), jobs: int | None = None, scheduler: Any = None,
    store: str | Path | None = None, progress: bool = False, session: Any = None
) -> list[DiscoveryResult]: ...
def each(
    analysis: Callable[..., R],
    sources: Union[str, PathLike[str], dict[str, Any], Workspace, pyhf.Model, Sequence[Union[str, PathLike[str], dict[str, Any], Workspace, pyhf.Model]]] = (),
    *, test_poi: float = 1.0, cl: float = 0.95,
    calctype: Literal['toybased', 'asymptotics'] = 'toybased', toys_b: int | None = None,
    sampling: Literal['weighted', 'plain'] = 'weighted', max_toys: int = 20000000,
    precision: float = 0.01, engine: Literal['compiled', 'pyhf'] = 'compiled',
    toys: int | None = None, seed: int = 1, fix: Mapping[str, float] = {}, inject: float = 0.0,
    mass: float | Sequence[float] | None = None, workspace_dir: str | PathLike[str] = 'workspaces',
    patches: Sequence[Any] = (), patchset: Any = None, points: Sequence[str] = (),
    measurement: str | None = None, poi: str | None = None,
    keyword_values: Mapping[str, str | int] = {}, asimov: bool = False,
    control_regions: Sequence[str] = (), jobs: int | None = None, scheduler: Any = None,
    store: str | Path | None = None, progress: bool = False, session: Any = None,
    shard: tuple[int, int] | None = None, data: Any = None,
    prior: Literal['flat', 'inverse-sqrt', 'log-uniform'] = 'flat', prior_min: float | None = None,
    max_minutes: float = 10.0, chain_dir: str | Path | None = None, background_only: bool = False,
    blind: bool = False, groups: Mapping[str, Sequence[str]] | None = None,
    fit_regions: Sequence[str] = (), regions: Sequence[str] = (), luminosity: float | None = None,
    true_poi: Sequence[float] | float = (), scan: int | Sequence[float] | None = None
) -> Iterator[Union[R, Failure]]: ...
def fit(
    source: Union[str, PathLike[str], dict[str, Any], Workspace, pyhf.Model, None] = None,
    data: Any = None, *, background_only: bool = False, blind: bool = False,
    groups: Mapping[str, Sequence[str]] | None = None, toys: int | None = None,
    fit_regions: Sequence[str] = (), seed: int = 1, fix: Mapping[str, float] = {},
    inject: float = 0.0, mass: float | Sequence[float] | None = None,
    workspace_dir: str | PathLike[str] = 'workspaces', patches: Sequence[Any] = (),
    patchset: Any = None, points: Sequence[str] = (), measurement: str | None = None,
    poi: str | None = None, keyword_values: Mapping[str, str | int] = {}, asimov: bool = False,
    control_regions: Sequence[str] = (), jobs: int | None = None, scheduler: Any = None,
    store: str | Path | None = None, progress: bool = False, session: Any = None
) -> FitResult: ...
def global_p0(
    sources: Union[str, PathLike[str], dict[str, Any], Workspace, pyhf.Model, Sequence[Union[str, PathLike[str], dict[str, Any], Workspace, pyhf.Model]]] = (),
    *, calctype: Literal['toybased', 'asymptotics'] = 'toybased', toys_b: int | None = None,
    sampling: Literal['weighted', 'plain'] = 'weighted', max_toys: int = 20000000,
    precision: float = 0.01, engine: Literal['compiled', 'pyhf'] = 'compiled',
    toys: int | None = None, seed: int = 1, fix: Mapping[str, float] = {}, inject: float = 0.0,
    mass: float | Sequence[float] | None = None, workspace_dir: str | PathLike[str] = 'workspaces',
    patches: Sequence[Any] = (), patchset: Any = None, points: Sequence[str] = (),
    measurement: str | None = None, poi: str | None = None,
    keyword_values: Mapping[str, str | int] = {}, asimov: bool = False,
    control_regions: Sequence[str] = (), jobs: int | None = None, scheduler: Any = None,
    store: str | Path | None = None, progress: bool = False, session: Any = None,
    shard: tuple[int, int] | None = None
) -> GlobalP0Result: ...
def hypotest(
    poi_test: float, data: Any, pdf: Any, init_pars: Any = None, par_bounds: Any = None,
    fixed_params: Any = None, calctype: Literal['asymptotics', 'toybased'] = 'asymptotics',
    return_tail_probs: bool = False, return_expected: bool = False,
    return_expected_set: bool = False, return_calculator: bool = False, *,
    test_stat: Literal['qtilde', 'q', 'q0'] = 'qtilde', ntoys: int | None = None,
    precision: float | None = None, seed: int | None = None, track_progress: bool = True,
    calc_base_dist: Literal['normal'] = 'normal', cl: float = 0.95, toys_b: int | None = None,
    sampling: Literal['weighted', 'plain'] = 'weighted', max_toys: int = 20000000,
    engine: Literal['compiled', 'pyhf'] = 'compiled', fix: Mapping[str, float] = {},
    inject: float = 0.0, poi: str | None = None, asimov: bool = False,
    control_regions: Sequence[str] = (), jobs: int | None = None, scheduler: Any = None,
    store: str | Path | None = None, session: Any = None, shard: tuple[int, int] | None = None
) -> Any: ...
def interval(
    source: Union[str, PathLike[str], dict[str, Any], Workspace, pyhf.Model, None] = None,
    data: Any = None, *, cl: float = 0.95, sampling: Literal['weighted', 'plain'] = 'weighted',
    max_toys: int = 20000000, precision: float = 0.01,
    engine: Literal['compiled', 'pyhf'] = 'compiled', toys: int | None = None, seed: int = 1,
    fix: Mapping[str, float] = {}, inject: float = 0.0, mass: float | Sequence[float] | None = None,
    workspace_dir: str | PathLike[str] = 'workspaces', patches: Sequence[Any] = (),
    patchset: Any = None, points: Sequence[str] = (), measurement: str | None = None,
    poi: str | None = None, keyword_values: Mapping[str, str | int] = {}, asimov: bool = False,
    control_regions: Sequence[str] = (), jobs: int | None = None, scheduler: Any = None,
    store: str | Path | None = None, progress: bool = False, session: Any = None
) -> IntervalResult: ...
def limits(
    source: Union[str, PathLike[str], dict[str, Any], Workspace, pyhf.Model, None] = None,
    data: Any = None, *, scan: int | Sequence[float] | None = None, cl: float = 0.95,
    calctype: Literal['toybased', 'asymptotics'] = 'toybased', toys_b: int | None = None,
    sampling: Literal['weighted', 'plain'] = 'weighted', max_toys: int = 20000000,
    precision: float = 0.01, engine: Literal['compiled', 'pyhf'] = 'compiled',
    toys: int | None = None, seed: int = 1, fix: Mapping[str, float] = {}, inject: float = 0.0,
    mass: float | Sequence[float] | None = None, workspace_dir: str | PathLike[str] = 'workspaces',
    patches: Sequence[Any] = (), patchset: Any = None, points: Sequence[str] = (),
    measurement: str | None = None, poi: str | None = None,
    keyword_values: Mapping[str, str | int] = {}, asimov: bool = False,
    control_regions: Sequence[str] = (), jobs: int | None = None, scheduler: Any = None,
    store: str | Path | None = None, progress: bool = False, session: Any = None,
    shard: tuple[int, int] | None = None
) -> LimitResult: ...
def load(
    source: Union[str, PathLike[str], dict[str, Any], Workspace, pyhf.Model, None] = None,
    mass: float | None = None, *, data: Any = None,
    workspace_dir: str | PathLike[str] = 'workspaces', patches: Sequence[Any] = (),
    patchset: Any = None, points: Sequence[str] = (), measurement: str | None = None,
    poi: str | None = None, keyword_values: Mapping[str, str | int] = {}, asimov: bool = False,
    control_regions: Sequence[str] = ()
) -> Workspace: ...
def p0(
    source: Union[str, PathLike[str], dict[str, Any], Workspace, pyhf.Model, None] = None,
    data: Any = None, *, calctype: Literal['toybased', 'asymptotics'] = 'toybased',
    toys_b: int | None = None, sampling: Literal['weighted', 'plain'] = 'weighted',
    max_toys: int = 20000000, precision: float = 0.01,
    engine: Literal['compiled', 'pyhf'] = 'compiled', toys: int | None = None, seed: int = 1,
    fix: Mapping[str, float] = {}, inject: float = 0.0, mass: float | Sequence[float] | None = None,
    workspace_dir: str | PathLike[str] = 'workspaces', patches: Sequence[Any] = (),
    patchset: Any = None, points: Sequence[str] = (), measurement: str | None = None,
    poi: str | None = None, keyword_values: Mapping[str, str | int] = {}, asimov: bool = False,
    control_regions: Sequence[str] = (), jobs: int | None = None, scheduler: Any = None,
    store: str | Path | None = None, progress: bool = False, session: Any = None,
    shard: tuple[int, int] | None = None
) -> P0Result: ...
