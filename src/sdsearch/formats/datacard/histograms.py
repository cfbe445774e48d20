"""Finds the histograms that a datacard's `shapes` lines name."""

import filecmp
import re
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from sdsearch.errors import InputError
from sdsearch.formats.datacard.card import Card, CardColumn, Line
from sdsearch.formats.datacard.rootfile import TH1, ShapesFile
from sdsearch.spelling import suggest

DATA = "data_obs"
_TABLES = (".csv", ".json", ".html", ".pkl", ".xlsx", ".h5", ".parquet")
"""Combine reads these through pandas."""


class ShapeFinder(ExitStack):
    """Keeps the files open until the end of a `with` block."""

    def __init__(
        self, card: Card, folder: Path, mass: float | None, keywords: Mapping[str, str]
    ) -> None:
        super().__init__()
        self._card, self._folder, self._words = card, folder, dict(keywords)
        if mass is not None:
            self._words["MASS"] = str(int(mass) if mass % 1 == 0 else mass)
        self.files: dict[str, ShapesFile] = {}
        self.uses_mass = False

    def line_of(self, column: CardColumn) -> Line | None:
        """The most specific `shapes` line, or None if the column is only a count."""
        shapes = self._card.shapes
        for channel in (column.channel, "*"):
            for process in (column.process, "*"):
                if line := shapes.get(CardColumn(channel, process)):
                    return None if line.words[3] == "FAKE" else line
        if shapes:
            raise self._card.rate_line.error(
                f"no 'shapes' line covers {column}. Add one, with FAKE as its file if the channel "
                "is a count."
            )
        return None

    def nominal(self, line: Line, column: CardColumn) -> TH1:
        return self._read(line, column, line.words[4], "")

    def varied(self, line: Line, column: CardColumn, variation: str) -> TH1:
        """`variation` is the name of a systematic with Up or Down after it."""
        if len(line.words) < 6:
            raise line.error(
                f"it does not say where {variation} of {column} is. Add a pattern such as "
                "$PROCESS_$SYSTEMATIC."
            )
        return self._read(line, column, line.words[5], variation)

    def exists(self, line: Line, column: CardColumn, variation: str) -> bool:
        if len(line.words) < 6:
            return False
        file, name = self._locate(line, column, line.words[5], variation)
        return name in file

    def _read(self, line: Line, column: CardColumn, pattern: str, variation: str) -> TH1:
        file, name = self._locate(line, column, pattern, variation)
        if name not in file:
            hint = suggest(name, file.neighbours(name))
            raise line.error(f"{file.path} has no histogram {name!r}, for {column}. {hint}")
        if not (kind := file.kind(name)).startswith("TH1"):
            raise line.error(
                f"{name!r} in {file.path} is a {kind}, which sdsearch does not read. Give a "
                "one-dimensional histogram (TH1)."
            )
        histogram = file.histogram(name, with_errors=not variation)
        needs_errors = column.channel in self._card.mc_statistics and column.process != DATA
        used = histogram[:2] if needs_errors and not variation else histogram[:1]
        if not np.isfinite(np.array(used)).all():
            raise line.error(f"{name!r} in {file.path} has a bin that is not a number. Remake it.")
        return histogram

    def _locate(
        self, line: Line, column: CardColumn, pattern: str, variation: str
    ) -> tuple[ShapesFile, str]:
        path, name = (
            self._fill(line, text, column, variation) for text in (line.words[3], pattern)
        )
        if path.partition(":")[0].endswith(_TABLES):
            raise line.error(
                f"sdsearch does not read shapes from a table, {path}. Use a ROOT file."
            )
        if ":" in name:
            raise line.error(
                f"{name!r} is in a RooWorkspace or a tree, and sdsearch reads no parametric or "
                "unbinned shapes and no RooDataHist. Store the shapes as TH1 histograms."
            )
        if path not in self.files:
            try:
                self.files[path] = ShapesFile(self._find(line, path), self)
            except InputError as error:
                raise line.error(str(error)) from None
        return self.files[path], name

    def _fill(self, line: Line, text: str, column: CardColumn, variation: str) -> str:
        words = self._words | {
            "PROCESS": column.process,
            "CHANNEL": column.channel,
            "SYSTEMATIC": variation,
        }
        self.uses_mass |= "$MASS" in text
        first, *parts = text.split("$")
        for part in parts:
            word = max(filter(part.startswith, words), key=len, default=None)
            if word is None:
                word = "MASS" if part.startswith("MASS") else re.split(r"[^A-Za-z\d]", part)[0]
                option = "--mass" if word == "MASS" else f"--keyword-value {word}=VALUE"
                raise line.error(f"it uses ${word}. Give that with {option}.")
            first += words[word] + part[len(word) :]
        return first

    def _find(self, line: Line, name: str) -> Path:
        found = [path for path in (self._folder / name, Path(name)) if path.is_file()]
        if not found:
            raise line.error(
                f"there is no file {name} beside the card or in the working directory. Correct the "
                "path, or copy the file here."
            )
        if not (found[0].samefile(found[-1]) or filecmp.cmp(found[0], found[-1], shallow=False)):
            raise line.error(
                f"{name} is both beside the card and in the working directory, and the two differ. "
                "Run from the card's folder, or rename one."
            )
        return found[0]
