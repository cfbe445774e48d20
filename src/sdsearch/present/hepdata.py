"""Tables and workspaces as a HEPData submission."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from sdsearch import files
from sdsearch.errors import SdsearchError, import_extra
from sdsearch.files import printable
from sdsearch.present import likelihoods
from sdsearch.present.current import CurrentResults
from sdsearch.present.series import distinct, families
from sdsearch.present.tables.model import Cell, Column, Number, Table
from sdsearch.results.identity import MODEL_ROLES
from sdsearch.version import __version__

SUBMISSION = "submission.tar.gz"
UPLOAD_LIMIT = 52_000_000
"""The most bytes that hepdata.net takes in one upload."""
_ARCHIVES = {
    "Likelihoods.tar.gz": (
        likelihoods.PYHF_ROLES,
        {"description": "Full likelihoods in the HistFactory JSON format", "type": "HistFactory"},
    ),
    "Datacards.tar.gz": (
        likelihoods.DATACARD_ROLES,
        {"description": "Combine datacards with their histograms"},
    ),
}
_RANGE = re.compile(r"[-+\d.eE\s]+-[-+\d.eE\s]+$")
_LONGEST_NAME = 64


def submission(current: CurrentResults, tables: Sequence[Table]) -> dict[str, bytes]:
    """The validated submission, and beside it any archive of models that is too large for it.

    It adds to the messages of `current`.
    """
    attached = _models(current)
    whole = _packed(tables, attached)
    if len(whole) <= UPLOAD_LIMIT:
        return {SUBMISSION: whole}
    limit = f"HEPData takes at most {UPLOAD_LIMIT / 1e6:g} MB"
    if len(bare := _packed(tables, {})) > UPLOAD_LIMIT:
        raise SdsearchError(f"{limit}, and the tables are larger. Export fewer results at a time.")
    current.messages.append(
        f"{limit}, so {' and '.join(attached)} is beside the submission and not in it. Publish "
        "it elsewhere, such as on Zenodo, and link to it in submission.yaml."
    )
    return {SUBMISSION: bare, **attached}


def _models(current: CurrentResults) -> dict[str, bytes]:
    if current.blind:
        current.messages.append(
            "No workspace is attached: there are blind results, and workspaces hold the data."
        )
        return {}
    results = [result for family in families(current.results) for result in family]
    if not all(any(s.path and s.role in MODEL_ROLES for s in r.provenance.inputs) for r in results):
        current.messages.append("A workspace that was not read from a file is not attached.")
    archives = {name: likelihoods.archive(results, roles) for name, (roles, _) in _ARCHIVES.items()}
    return {name: content for name, content in archives.items() if content}


def _packed(tables: Sequence[Table], attached: Mapping[str, bytes]) -> bytes:
    library = import_extra("hepdata_lib", "hepdata", "A HEPData submission")
    yaml = import_extra("yaml", "hepdata", "A HEPData submission")
    header = {
        "comment": f"Statistical results from sdsearch {__version__}.",
        "additional_resources": [{"location": name, **_ARCHIVES[name][1]} for name in attached],
    }
    with TemporaryDirectory() as scratch:
        directory = Path(scratch)
        # hepdata_lib's Submission would write its archive into the working directory.
        files.write_atomic(directory / "submission.yaml", yaml.dump(header, explicit_start=True))
        for name, content in attached.items():
            files.write_atomic(directory / name, content)
        for table, name in zip(tables, distinct(map(_name, tables)), strict=True):
            _table(library, table, name).write_yaml(scratch)
        _validate(directory)
        return likelihoods.tar_gz({path.name: path.read_bytes() for path in directory.iterdir()})


def _name(table: Table) -> str:
    """A name that has to be cut ends in a hash of the whole."""
    if len(table.name) <= _LONGEST_NAME - 3:
        return table.name
    return f"{table.name[: _LONGEST_NAME - 12]}-{files.sha256(table.name.encode())[:8]}"


def _text(content: str) -> str:
    """HEPData's pages take text between dollars as mathematics, and may take tags as HTML."""
    return printable(content).replace("$", r"\$").replace("<", "‹").replace(">", "›")  # noqa: RUF001


def _table(library: Any, table: Table, name: str) -> Any:
    made, keys = library.Table(name), table.keys()
    made.description = _text(" ".join([f"{table.title}.", *table.notes]))
    made.location = "sdsearch"
    for column in keys:
        made.add_variable(_variable(library, column, independent=True))
    for column in table.columns:
        if column.role == "value":
            made.add_variable(_variable(library, column, independent=False))
    return made


def _variable(library: Any, column: Column, independent: bool) -> Any:
    variable = library.Variable(
        _text(column.label),
        is_independent=independent,
        is_binned=False,
        units=_text(column.unit),
        zero_uncertainties_warning=False,
    )
    variable.digits = 8
    variable.values = [_value(cell, independent) for cell in column.cells]
    errors = [c.error if isinstance(c, Number) and not c.bound else None for c in column.cells]
    if any(errors):
        uncertainty = library.Uncertainty(column.error_label)
        uncertainty.values = [error or 0 for error in errors]
        variable.add_uncertainty(uncertainty)
    return variable


def _value(cell: Cell, independent: bool) -> float | str:
    if isinstance(cell, Number):
        if cell.bound:
            return f"{cell.bound} {cell.value:.6g}"
        cell = cell.value
    if isinstance(cell, str) and cell:
        # The validator takes a label such as 100-200 for a bin written wrongly.
        return _text(cell).replace("-", "−") if independent and _RANGE.match(cell) else _text(cell)
    return "-" if cell is None or cell == "" else cell


def _validate(directory: Path) -> None:
    from hepdata_validator.full_submission_validator import FullSubmissionValidator

    validator = FullSubmissionValidator(autoload_remote_schemas=False)
    if not validator.validate(directory=str(directory)):
        found = [m.message for messages in validator.get_messages().values() for m in messages]
        raise SdsearchError(
            f"hepdata-validator refuses the submission: {printable(found[0])[:500]} "
            "Use --format csv or --format latex for the tables alone."
        )
