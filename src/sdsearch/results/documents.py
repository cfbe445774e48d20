"""Results as JSON documents."""

import importlib
import json
import pkgutil
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict

from sdsearch.errors import InputError
from sdsearch.results import migration
from sdsearch.results.base import Result
from sdsearch.versioned import NewerFormatError, read_versioned, to_json

SCHEMA_VERSION = 1


@cache
def result_types() -> dict[str, type[Result]]:
    """Every kind of result in this package, by command. That also names the folder they go in."""
    for module in pkgutil.iter_modules([str(Path(__file__).parent)]):
        importlib.import_module(f"{__package__}.{module.name}")
    kinds = [Result]
    for kind in kinds:
        kinds += kind.__subclasses__()
    commands = {kind: kind.model_fields["command"].default for kind in reversed(kinds)}
    return {command: kind for kind, command in commands.items() if isinstance(command, str)}


def document(results: Iterable[BaseModel | dict[str, Any]], **more: Any) -> str:
    """What `--json` prints, and what a stored file holds."""
    entries = [r.model_dump(mode="json") if isinstance(r, BaseModel) else r for r in results]
    content = {"schema_version": SCHEMA_VERSION, "results": entries, **more}
    return to_json(content, ensure_ascii=True)


def _typed(entry: Any) -> Result:
    command = entry.get("command") if isinstance(entry, dict) else None
    if not isinstance(command, str) or command not in result_types():
        raise ValueError("not a result")
    return result_types()[command].model_validate(migration.migrated(entry))


class _Document(BaseModel):
    model_config = ConfigDict(defer_build=True)

    schema_version: int
    results: list[Annotated[Result, BeforeValidator(_typed)]]


def read(path: Path) -> list[Result]:
    """The results in one document, unchecked against their inputs."""
    remedy = "If it was a result, run the command that made it again. If not, move it elsewhere."
    try:
        return read_versioned(
            Path(path),
            _Document.model_validate,
            newest=SCHEMA_VERSION,
            remedy=remedy,
            key="schema_version",
        ).results
    except NewerFormatError as error:
        keys = json.loads(Path(path).read_bytes()).keys() - {"schema_version"}
        if keys and "results" not in keys:  # Other programs use the key schema_version too.
            raise InputError(f"{path}: it holds no results. Move it elsewhere.") from error
        raise
