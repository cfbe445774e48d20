"""Tables and workspaces as a HEPData submission."""

import io
import re
import tarfile
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from sdsearch import files
from sdsearch.errors import InputError, SdsearchError, import_extra
from sdsearch.files import printable
from sdsearch.present.series import distinct
from sdsearch.present.tables.model import Cell, Column, Number, Table
from sdsearch.results.base import InputFile
from sdsearch.version import __version__

MAX_ATTACHMENT_BYTES = 100 * 2**20
_RANGE = re.compile(r"[-+\d.eE\s]+-[-+\d.eE\s]+$")
_MOST_NAME = 58
"""HEPData allows 64 characters, and equal names get a number."""


def submission(tables: Sequence[Table], attach: Sequence[InputFile]) -> bytes:
    """A validated submission.tar.gz."""
    library = import_extra("hepdata_lib", "hepdata", "A HEPData submission")
    with TemporaryDirectory() as scratch:
        directory = Path(scratch)
        # hepdata_lib's Submission would write its archive into the working directory.
        header = {
            "comment": f"Statistical results from sdsearch {__version__}.",
            "additional_resources": _attach(attach, directory),
        }
        yaml = import_extra("yaml", "hepdata", "A HEPData submission")
        files.write_atomic(directory / "submission.yaml", yaml.dump(header, explicit_start=True))
        names = distinct(table.name[:_MOST_NAME] for table in tables)
        for table, name in zip(tables, names, strict=True):
            _table(library, table, name).write_yaml(scratch)
        _validate(directory)
        stream = io.BytesIO()
        with tarfile.open(fileobj=stream, mode="w:gz", compresslevel=6) as archive:
            for path in sorted(directory.iterdir()):
                entry = tarfile.TarInfo(path.name)
                entry.size = path.stat().st_size
                archive.addfile(entry, io.BytesIO(path.read_bytes()))
    return stream.getvalue()


def _attach(sources: Sequence[InputFile], directory: Path) -> list[dict[str, str]]:
    resources = []
    names = distinct(files.safe_name(Path(source.path).stem) for source in sources)
    for source, name in zip(sources, names, strict=True):
        content = files.read_bytes(Path(source.path), MAX_ATTACHMENT_BYTES)
        if files.sha256(content) != source.sha256:
            raise InputError(f"{source.path}: changed during the export. Run the export again.")
        files.write_atomic(directory / f"{name}.json", content)
        description = f"pyhf {source.role}, SHA-256 {source.sha256}"
        resources.append(
            {"description": description, "location": f"{name}.json", "type": "HistFactory"}
        )
    return resources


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
