"""What plot, report and export show of a results directory."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from sdsearch.errors import InputError
from sdsearch.files import printable
from sdsearch.present import wording
from sdsearch.present.cross_sections import CrossSections
from sdsearch.present.series import families, grouped
from sdsearch.present.tables.build import some_of, tables_of
from sdsearch.present.tables.cross_sections import cross_section_tables
from sdsearch.present.tables.model import Table
from sdsearch.present.tables.summary import UpperLimit
from sdsearch.results import store
from sdsearch.results.base import Result
from sdsearch.results.bayes import BayesResult
from sdsearch.results.frequentist import CLsResult
from sdsearch.settings import Settings


@dataclass(frozen=True)
class Selection:
    """The current results of a directory."""

    directory: Path
    results: list[Result]
    stale: list[store.Stale]
    blind: bool
    """Observed counts must not be shown."""
    messages: list[str]
    """What was left out, and how to get it back."""

    def require_results(self) -> None:
        if not self.results:
            advice = self.messages or ["Run a command such as `sdsearch limits` first."]
            lines = [f"{self.directory}: holds no current results.", *advice]
            raise InputError("\n".join(map(printable, lines)))


def select(output_dir: Path | str, asimov: bool = False) -> Selection:
    """With `asimov`, results on observed data are left out too."""
    stored = store.load(Path(output_dir))
    results = [result for result in stored.current if wording.is_blind(result) or not asimov]
    messages = _stale_messages(stored.stale, Path(output_dir))
    if hidden := len(stored.current) - len(results):
        messages.append(f"Left out {hidden} result(s) on observed data, because of --asimov.")
    everything = [*stored.current, *(stale.result for stale in stored.stale)]
    blind = asimov or any(map(wording.is_blind, everything))
    return Selection(Path(output_dir), results, stored.stale, blind, messages)


def _stale_messages(stale: list[store.Stale], directory: Path) -> list[str]:
    messages = []
    for entries in grouped(stale, lambda entry: tuple(_rerun(entry.result, directory))):
        group = [entry.result for entry in entries]
        reasons = some_of(list(dict.fromkeys(entry.reason for entry in entries)), 2)
        words = [*_rerun(group[0], directory), *_sources(group)]
        messages.append(
            f"Left out the stale {group[0].command} of {some_of([r.name for r in group])}: "
            f"{reasons}. Run `{shlex.join(words)}` again, or delete "
            f"{some_of([str(entry.path) for entry in entries], 2)}."
        )
    return messages


def _rerun(result: Result, directory: Path) -> list[str]:
    """The command that made a result, without its workspaces."""
    words = ["sdsearch", *{"global-p0": ["p0", "--global"]}.get(result.command, [result.command])]
    for source in result.provenance.inputs:
        words += [] if source.role == "workspace" else [f"--{source.role}", source.path]
    if result.mass is None:
        words += ["--measurement", result.provenance.measurement, "--poi", result.poi]
    settings = result.provenance.settings
    for name, value in settings:
        flag = "--" + name.replace("_", "-")
        if value == getattr(Settings(), name):
            continue
        if isinstance(value, tuple):
            flag = flag.removesuffix("s")
            words += [word for item in value for word in (flag, str(item))]
        else:
            words += [flag] if value is True else [flag, str(value)]
    if isinstance(result, CLsResult) and result.test_poi != 1:
        words += ["--test-poi", str(result.test_poi)]
    if isinstance(result, BayesResult) and result.prior != "flat":
        words += ["--prior", result.prior]
    if isinstance(result, BayesResult) and result.prior_min:
        words += ["--prior-min", str(result.prior_min)]
    return words + ([] if directory == Path("results") else ["--output-dir", str(directory)])


def _sources(results: Sequence[Result]) -> list[str]:
    inputs = [source for result in results for source in result.provenance.inputs]
    return list(dict.fromkeys(source.path for source in inputs if source.role == "workspace"))


def cross_sections_of(
    results: Sequence[Result], inputs: CrossSections | None, unit: str | None
) -> list[Table]:
    if inputs is None:
        return []
    limits = [result for result in results if isinstance(result, UpperLimit)]
    tables = [t for family in families(limits) for t in cross_section_tables(family, inputs, unit)]
    if not tables:
        raise InputError(
            "No stored limit can be turned into a cross section. That needs a result of limits "
            "or bayes with a signal yield, at a mass within the efficiency and theory rows."
        )
    return tables


def all_tables(results: Sequence[Result], unit: str | None) -> list[Table]:
    return [table for family in families(results) for table in tables_of(family, unit)]
