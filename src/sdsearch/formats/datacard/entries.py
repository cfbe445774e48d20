"""The types of systematic that are read, and the entries that each takes."""

from sdsearch.formats.datacard.card import Entry, Line

SHAPES = ("shape", "shapeN", "shape2", "shapeN2")
"""Those that end in 2 are older names for the same morphing."""
TYPES = ("lnN", "lnU", "gmN", *SHAPES, *(f"{shape}?" for shape in SHAPES))
REFUSED = {
    "discrete": "it chooses among parametric shapes",
    "constr": "it constrains a formula of parameters",
    "gmM": "write it as gmN, or as lnN",
    "trG": "write it as lnN, or as a rateParam with a param line",
    "unif": "write it as lnU, or as a rateParam with a range",
    "dFD": "write it as lnN or lnU",
    "dFD2": "write it as lnN or lnU",
    "shapeU": "write it as shape, which has a normal constraint",
}


def check_type(line: Line, kind: str) -> None:
    if kind not in TYPES:
        why = REFUSED.get(kind, f"choose from {', '.join(TYPES)}")
        raise line.error(f"sdsearch does not read the type {kind!r}: {why}.")


def read_entry(line: Line, word: str, kind: str, what: str) -> Entry:
    """A dash is 0, which stands for no effect."""
    if not word.strip("-"):
        return 0.0
    if "/" not in word:
        if (value := line.value(word, what)) < 0:
            raise line.error(f"{what} is negative. Write a positive number, or - for no effect.")
        return value
    if kind not in ("lnN", "lnU") and not kind.endswith("?"):
        raise line.error(f"{what} has two values, which only lnN and lnU take. Give one.")
    down, up = (line.value(part, f"a part of {what}") for part in word.split("/", 1))
    if min(down, up) <= 0:
        raise line.error(f"{what} is {word}. Both factors must be above 0, as in 0.9/1.2.")
    return down, up


def kappas(entry: Entry) -> tuple[float, float]:
    """The factors of a log-normal at -1 and at +1."""
    return entry if isinstance(entry, tuple) else (1 / entry, entry)
