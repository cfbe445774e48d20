"""Tables and workspaces as a HEPData submission."""

import io
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from sdsearch import files
from sdsearch.errors import SdsearchError, import_extra
from sdsearch.files import printable
from sdsearch.manifest import Presentation
from sdsearch.present import catalogue, likelihoods
from sdsearch.present.built import built
from sdsearch.present.catalogue import PlannedFigure
from sdsearch.present.current import CurrentResults
from sdsearch.present.gallery import FEW, render
from sdsearch.present.labels import Labelled, checked_label
from sdsearch.present.options import PublishOptions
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
_THUMBNAIL_PIXELS = (320, 240)
_FIGURES = {
    "limits": ("limit_vs", "contour_limit_vs", "cls_scan"),
    "limits_events": ("limit_vs_mass",),
    "limits_cross_section": ("cross_section_limit", "cross_section_map_limit"),
    "bayes": ("bayes_limit_vs", "contour_bayes_limit_vs", "posterior"),
    "bayes_events": ("bayes_limit_vs_mass",),
    "bayes_cross_section": ("cross_section_bayes_limit", "cross_section_map_bayes_limit"),
    "cls": ("cls_vs", "contour_cls_vs", "cls_test_statistic"),
    "p0": ("p0_vs",),
    "local-p0": ("global_p0",),
    "interval": ("interval",),
    "coverage": ("coverage",),
    "fit_parameters": ("pulls",),
    "fit_impacts": ("impacts",),
    "fit_group_impacts": ("group_impacts",),
    "fit_correlations": ("correlations",),
    "fit_region_yields": ("regions_postfit",),
    "fit_yields": ("yields_postfit",),
}
"""For each kind of table, how the names start of the figures that can go with it."""


def submission(
    current: CurrentResults, tables: Sequence[Table], options: PublishOptions
) -> dict[str, bytes]:
    """The validated submission, and beside it any archive of models that is too large for it.

    It adds to the messages of `current`.
    """
    import_extra("hepdata_lib", "hepdata", "A HEPData submission")
    attached, figures = _models(current), _figures(current, tables, options)
    whole = _packed(tables, figures, attached)
    if len(whole) <= UPLOAD_LIMIT:
        return {SUBMISSION: whole}
    limit = f"HEPData takes at most {UPLOAD_LIMIT / 1e6:g} MB"
    if len(bare := _packed(tables, figures, {})) > UPLOAD_LIMIT:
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


def _figures(
    current: CurrentResults, tables: Sequence[Table], options: PublishOptions
) -> list[tuple[str, bytes] | None]:
    """For each table, the name and PNG of the figure that shows it, if there is one."""
    entries = catalogue.of_scans(current.results, options)
    for family in families(current.results):
        entries += [e for r in family if len(family) <= FEW for e in catalogue.of_result(r)]
    shown = [next((e for e in entries if _illustrates(e, table)), None) for table in tables]
    wanted = {entry.name: entry for entry in shown if entry}
    images = render(list(wanted.values()), ["png"], options.jobs, options.progress)
    pngs = {name: png for (png,), name in zip(images, wanted, strict=True)}
    return [(entry.name, pngs[entry.name]) if entry else None for entry in shown]


def _illustrates(entry: PlannedFigure, table: Table) -> bool:
    if not set(map(id, entry.results)) <= set(map(id, table.results)):
        return False
    if table.kind.startswith("contour_"):
        return entry.plot == "plot_contour" and len(entry.results) == len(table.results)
    kind = re.sub(r"_at_.*", "", table.kind)
    return entry.name.startswith(_FIGURES.get(kind, ())) and (
        len(table.results) == 1 or len(entry.results) > 1
    )


def _thumbnail(png: bytes) -> bytes:
    from PIL import Image

    image, stream = Image.open(io.BytesIO(png)), io.BytesIO()
    image.thumbnail(_THUMBNAIL_PIXELS)
    image.save(stream, "png")
    return stream.getvalue()


def _keywords(presentation: Presentation) -> dict[str, list[Any]]:
    """HEPData's centre-of-mass energies are in GeV."""
    energies = [1000 * presentation.energy] if presentation.energy else []
    given: dict[str, Any] = {"cmenergies": energies, "reactions": presentation.reactions}
    given |= presentation.keywords
    return {name: list(values) for name, values in given.items() if values}


def _packed(
    tables: Sequence[Table],
    figures: Sequence[tuple[str, bytes] | None],
    attached: Mapping[str, bytes],
) -> bytes:
    library = import_extra("hepdata_lib", "hepdata", "A HEPData submission")
    yaml = import_extra("yaml", "hepdata", "A HEPData submission")
    presentations = [built(table.results[0]).presentation for table in tables]
    abstract = next((each.abstract for each in presentations if each.abstract), None)
    header = {
        "comment": abstract or f"Statistical results from sdsearch {__version__}.",
        "additional_resources": [{"location": name, **_ARCHIVES[name][1]} for name in attached],
    }
    with TemporaryDirectory() as scratch:
        directory = Path(scratch)
        # hepdata_lib's Submission would write its archive into the working directory.
        files.write_atomic(directory / "submission.yaml", yaml.dump(header, explicit_start=True))
        for name, content in attached.items():
            files.write_atomic(directory / name, content)
        names = distinct(map(_name, tables))
        for table, name, figure, look in zip(tables, names, figures, presentations, strict=True):
            made = _table(library, table, name)
            made.keywords = _keywords(look)
            if figure:
                image = f"{figure[0]}.png"
                if not (directory / image).exists():
                    files.write_atomic(directory / image, figure[1])
                    files.write_atomic(directory / f"thumb_{image}", _thumbnail(figure[1]))
                made.add_additional_resource("Image file", image)
                made.add_additional_resource("Thumbnail image file", f"thumb_{image}")
            made.write_yaml(scratch)
        _validate(directory)
        return likelihoods.tar_gz({path.name: path.read_bytes() for path in directory.iterdir()})


def _name(table: Table) -> str:
    """A name that has to be cut ends in a hash of the whole."""
    if len(table.name) <= _LONGEST_NAME - 3:
        return table.name
    return f"{table.name[: _LONGEST_NAME - 12]}-{files.sha256(table.name.encode())[:8]}"


def _text(content: str) -> str:
    """HEPData's pages take text between dollars as mathematics, and may take tags as HTML."""
    if isinstance(content, Labelled):
        content = checked_label(content.label)
    else:
        content = printable(content).replace("$", r"\$")
    return content.replace("<", "‹").replace(">", "›")  # noqa: RUF001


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
    numbers = [c if isinstance(c, Number) and not c.bound else Number(None) for c in column.cells]
    if any(number.error or number.is_asymmetric for number in numbers):
        symmetric = not any(number.is_asymmetric for number in numbers)
        uncertainty = library.Uncertainty(column.error_label, is_symmetric=symmetric)
        uncertainty.values = [(n.error or 0) if symmetric else _signed_errors(n) for n in numbers]
        variable.add_uncertainty(uncertainty)
    return variable


def _signed_errors(number: Number) -> tuple[float | str, float | str]:
    """Down and then up. HEPData takes an infinity as text."""
    up, down = number.sides or (number.error or 0, number.error or 0)
    return "-inf" if down is None else -down, "inf" if up is None else up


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
