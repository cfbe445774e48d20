"""The report: one HTML page that needs no other file."""

from base64 import b64encode
from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime

from sdsearch.present.catalogue import CROSS_SECTION, PlannedFigure
from sdsearch.present.current import CurrentResults
from sdsearch.present.markup import environment
from sdsearch.present.series import families
from sdsearch.present.tables.build import notes_of, tables_of
from sdsearch.present.tables.model import Table, columns_of
from sdsearch.results.base import Result
from sdsearch.results.identity import identity, project_path
from sdsearch.version import __version__

SECTIONS = {
    "inputs": "Distributions",
    "limits": "CLs limits",
    "bayes": "Bayesian limits",
    "cross-sections": "Cross sections",
    "cls": "Hypothesis tests",
    "p0": "Local p-values",
    "global-p0": "Global p-values",
    "discovery": "Model-independent limits",
    "interval": "Intervals",
    "fit": "Fits",
    "coverage": "Coverage",
}


def page(
    current: CurrentResults,
    figures: Iterable[tuple[PlannedFigure, bytes]],
    cross_sections: list[Table],
    title: str,
    unit: str | None,
) -> str:
    sections: dict[str, dict[str, list[object]]] = {key: defaultdict(list) for key in SECTIONS}
    sections["cross-sections"]["tables"] += cross_sections
    for family in (grouped := families(current.results)):
        sections[family[0].command]["tables"] += tables_of(family, unit)
        sections[family[0].command]["notes"] += notes_of(family)
    for entry, png in figures:
        key = entry.results[0].command if entry.results else "inputs"
        key = "cross-sections" if entry.name.startswith(CROSS_SECTION) else key
        sections[key]["figures"].append(
            {"caption": entry.caption, "image": b64encode(png).decode()}
        )
    template = environment().get_template("report.html")
    return template.render(
        title=title,
        version=__version__,
        date=f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC",
        messages=current.messages,
        names=SECTIONS,
        sections={key: parts for key, parts in sections.items() if any(parts.values())},
        provenance=_provenance([result for family in grouped for result in family]),
    )


def _provenance(results: Sequence[Result]) -> list[Table]:
    def table(title: str, labels: list[str], rows: Iterable[tuple[str, ...]]) -> Table:
        return Table("", title, columns_of(labels, dict.fromkeys(rows)))

    def listed(pairs: Iterable[tuple[str, object]]) -> str:
        return ", ".join(f"{key}={value}" for key, value in pairs if value not in (None, (), {}))

    runs = (
        (r.command, listed(r.provenance.settings), listed(r.provenance.versions.items()))
        for r in results
    )
    models = (
        (identity(r).stem, r.provenance.measurement, r.poi, r.provenance.workspace_digest)
        for r in results
    )
    inputs = (
        (str(project_path(s) or "(no file)"), s.role, s.sha256)
        for r in results
        for s in r.provenance.inputs
    )
    tables = [
        table("Settings and versions", ["Command", "Settings", "Versions"], runs),
        table("Models", ["Name", "Measurement", "POI", "Workspace digest"], models),
        table("Input files, unchanged since they were used", ["Path", "Role", "SHA-256"], inputs),
    ]
    return [table for table in tables if table.columns[0].cells]
