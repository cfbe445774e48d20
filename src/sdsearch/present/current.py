"""What plot, report and export show of a results directory."""

import shlex
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sdsearch.errors import InputError
from sdsearch.files import printable
from sdsearch.present import wording
from sdsearch.present.cross_sections import CrossSections
from sdsearch.present.series import UpperLimit, families, grouped
from sdsearch.present.tables.build import tables_of
from sdsearch.present.tables.cross_sections import cross_section_tables
from sdsearch.present.tables.model import Table
from sdsearch.results.base import InputFile, Result
from sdsearch.results.discovery import DiscoveryResult
from sdsearch.results.identity import MODEL_ROLES, arguments, changed_fields, identity
from sdsearch.results.store import ResultStore, Stale, StoredResults
from sdsearch.spelling import some_of


@dataclass(frozen=True)
class CurrentResults:
    """The results of a directory that still describe their input files."""

    store: ResultStore
    stored: StoredResults
    results: list[Result]
    blind: bool
    """Observed counts must not be shown."""
    messages: list[str]
    """What was left out, and how to get it back."""

    def digests(self, results: Iterable[Result]) -> dict[str, str]:
        """The files of those of the results that are stored here."""
        found = [self.stored.files[id(r)] for r in results if id(r) in self.stored.files]
        return {self.store.name_of(path): digest for path, digest in found}

    def require_results(self) -> None:
        if not self.results:
            advice = self.messages or ["Run a command such as `sdsearch limits` first."]
            lines = [f"{self.store.path}: holds no current results.", *advice]
            raise InputError("\n".join(map(printable, lines)))


def current_results(
    store: ResultStore, asimov: bool = False, commands: Iterable[str] = ()
) -> CurrentResults:
    """The current results. With `asimov`, those that could reveal the data are left out too."""
    stored = store.load(commands)
    results = [
        result
        for result in stored.current
        if not asimov
        or wording.withholds_counts(result)
        or result.provenance.observations == "built-blind"
    ]
    messages = [*stored.skipped, *_stale_messages(stored.stale, store.path)]
    if hidden := len(stored.current) - len(results):
        messages.append(f"Left out {hidden} result(s) that are not blind, because of --asimov.")
    everything = [*stored.current, *(stale.result for stale in stored.stale)]
    blind = asimov or any(map(wording.withholds_counts, everything))
    return CurrentResults(store, stored, results, blind, messages)


def _stale_messages(stale: list[Stale], directory: Path) -> list[str]:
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
    inputs = result.provenance.inputs
    for source in inputs:
        if source.role in ("patch", "patchset"):
            words += [f"--{source.role}", _as_typed(source)]
    chosen = {"measurement": result.provenance.measurement, "poi": result.poi}
    tags = identity(result).own.source
    given: dict[str, Any] = {tag.choice: chosen[tag.choice] for tag in tags if tag.choice}
    if any(source.role == "datacard" for source in inputs):
        given |= {} if result.mass is None else {"mass": result.mass}
        given["keyword_values"] = [word for word in identity(result).own.changes if "=" in word]
    given |= changed_fields(result.provenance.settings)
    if given.get("toys") is not None or result.provenance.from_first_release:
        given.pop("sampling", None)
    given |= arguments(result)
    if isinstance(result, DiscoveryResult):
        given["region"] = result.region
    words += [word for name, value in given.items() for word in _option(name, value)]
    return words + ([] if directory == Path("results") else ["--output-dir", str(directory)])


def _option(name: str, value: Any) -> list[str]:
    flag = "--" + name.replace("_", "-")
    if isinstance(value, dict):
        value = [f"{k}={','.join(v) if isinstance(v, list) else v}" for k, v in value.items()]
    if isinstance(value, list | tuple):
        return [word for item in value for word in (flag.removesuffix("s"), str(item))]
    return [flag] if value is True else [flag, str(value)]


def _as_typed(source: InputFile) -> str:
    return "/".join(filter(None, [source.path or "-", source.member]))


def _sources(results: Sequence[Result]) -> list[str]:
    inputs = [source for result in results for source in result.provenance.inputs]
    return list(dict.fromkeys(_as_typed(s) for s in inputs if s.role in MODEL_ROLES))


def cross_sections_of(
    results: Sequence[Result], inputs: CrossSections | None, unit: str | None
) -> list[Table]:
    limits = [result for result in results if isinstance(result, UpperLimit)]
    tables = [t for family in families(limits) for t in cross_section_tables(family, inputs, unit)]
    if inputs and not tables:
        raise InputError(
            "No stored limit can be turned into a cross section. That needs a result of limits "
            "or bayes with a signal yield, at a mass within the efficiency and theory rows."
        )
    return tables


def all_tables(results: Sequence[Result], unit: str | None) -> list[Table]:
    return [table for family in families(results) for table in tables_of(family, unit)]
