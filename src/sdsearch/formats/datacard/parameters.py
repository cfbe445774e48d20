"""The parameters of a datacard, under Combine's names, and their constraints."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sdsearch.arrays import Floats
from sdsearch.formats.datacard.card import Card, Derived, Free, Line, Nuisance, Range, reported
from sdsearch.formats.datacard.formulae import parse_formula
from sdsearch.formats.problems import Findings
from sdsearch.model.formulae import Formula, Operation, Variable, value_of
from sdsearch.model.parameters import Constraints, Kind, Parameters
from sdsearch.model.two_sided import TwoSided
from sdsearch.spelling import suggest

POI, MASS = "r", "MH"
MAX_OPERATIONS, MAX_DEPTH = 10_000, 150
"""Of a formula, with the formulae among its arguments written out."""


class Normal(NamedTuple):
    mean: float = 0.0
    below: float = 1.0
    above: float = 1.0


class Poisson(NamedTuple):
    events: float


@dataclass
class Parameter:
    """One parameter. Combine's default ranges only serve its minimiser, so they are left out."""

    name: str
    description: str
    start: float = 0.0
    constraint: Normal | Poisson | None = None
    range: Range | None = None
    """As the card states it."""
    lowest: float = -np.inf
    kind: Kind = Kind.SYSTEMATIC
    family: str | None = None
    fixed: bool = False


class ParameterTable:
    """The systematics come first. A free parameter is added when a process first uses it."""

    def __init__(self, card: Card, mass: float | None, findings: Findings) -> None:
        self._card, self._mass, self._findings = card, mass, findings
        self._listed: list[Parameter] = []
        self._formulae: dict[str, Formula] = {}
        self._pending: list[str] = []
        self.indices: dict[str, int] = {}
        self.uses_mass = False
        if any(column.process in card.signals for column in card.rates):
            self.add(Parameter(POI, "signal strength", 1.0, lowest=0, kind=Kind.FREE_FACTOR))
        for systematic in card.systematics:
            with reported(findings):
                self._share(systematic.line, _parameter_of(systematic))
        for each in card.measured:
            with reported(findings):
                normal = Normal(each.mean, each.below, each.above)
                self._share(each.line, Parameter(each.name, "param", each.mean, normal, each.range))
        self._definitions: dict[str, Free | Derived] = {}
        for definition in {id(each): each for each in card.unconstrained}.values():
            self._define(definition)

    def add(self, parameter: Parameter) -> int:
        self.indices[parameter.name] = len(self._listed)
        self._listed.append(parameter)
        return len(self._listed) - 1

    @property
    def start(self) -> Floats:
        return np.array([each.start for each in self._listed])

    def _share(self, line: Line, parameter: Parameter) -> None:
        if parameter.name not in self.indices:
            self.add(parameter)
            return
        first = self._listed[self.indices[parameter.name]]
        if first.constraint != parameter.constraint or first.kind != parameter.kind:
            raise line.error(
                f"{parameter.name!r} already has another constraint, as {first.description}. "
                "Rename one, or make them agree."
            )
        first.range = parameter.range or first.range

    def _define(self, definition: Free | Derived) -> None:
        name, number = definition.name, definition.line.number
        if (first := self._definitions.setdefault(name, definition)) != definition:
            self._findings.notes.append(
                f"{name!r} is defined differently on lines {first.line.number} and {number}. As in "
                f"Combine, line {first.line.number} holds."
            )
        elif name in self.indices and first is definition:
            stated = self._listed[self.indices[name]].range
            if isinstance(first, Derived) or first.constant or first.range not in (None, stated):
                self._findings.notes.append(
                    f"As in Combine, the range or formula of {name!r} on line {number} has no "
                    "effect, because the name is defined elsewhere. A range goes on the param line."
                )

    def formula(self, name: str, line: Line) -> Formula:
        """What a name stands for in a `rateParam`. `line` is where it is used."""
        if name in self.indices:
            return Variable(self.indices[name])
        match self._definitions.get(name):
            case Free(own, _, start, stated, constant):
                free = Parameter(name, own.words[1], start, None, stated, kind=Kind.FREE_FACTOR)
                free.fixed = constant
                return Variable(self.add(free))
            case Derived() as derived:
                if name not in self._formulae:
                    self._formulae[name] = self._derive(derived)
                return self._formulae[name]
        if name != MASS:
            hint = suggest(name, [*self.indices, *self._definitions])
            raise line.error(f"no line defines the argument {name!r}. {hint}")
        if self._mass is None:
            raise line.error(f"the formula uses the mass, {MASS}. Give it with --mass.")
        self.uses_mass = True
        return float(self._mass)

    def _derive(self, derived: Derived) -> Formula:
        line, name = derived.line, derived.name
        if name in self._pending:
            raise line.error(f"the formula of {name!r} depends on itself. Correct its arguments.")
        too_large = line.error(
            f"with its arguments written out, the formula of {name!r} has over {MAX_OPERATIONS:,} "
            f"operations or {MAX_DEPTH} levels. Simplify it."
        )
        if len(self._pending) > MAX_DEPTH:
            raise too_large
        self._pending.append(name)
        try:
            formula = parse_formula(derived, [self.formula(a, line) for a in derived.arguments])
        finally:
            self._pending.pop()
        if not _is_small(formula):
            raise too_large
        if not np.isfinite(value_of(formula, self.start)):
            raise line.error(
                f"the formula of {name!r} has no value at the starting values of its arguments. "
                "Change those."
            )
        return formula

    def idle(self) -> list[Free | Derived]:
        """The free parameters and formulae that no process uses."""
        used = self.indices.keys() | self._formulae.keys()
        return [each for name, each in self._definitions.items() if name not in used]

    def parameters(self) -> Parameters:
        listed = self._listed
        return Parameters(
            names=[each.name for each in listed],
            families=[each.family or each.name for each in listed],
            kinds=[each.kind for each in listed],
            descriptions=[each.description for each in listed],
            start=self.start,
            bounds=np.array([p.range or (p.lowest, np.inf) for p in listed], float).reshape(-1, 2),
            stated=np.array([[bool(each.range)] * 2 for each in listed], bool).reshape(-1, 2),
            fixed=np.array([p.fixed or p.name in self._card.frozen for p in listed], bool),
        )

    def constraints(self) -> Constraints:
        indices = [i for i, each in enumerate(self._listed) if each.constraint]
        terms = [each.constraint for each in self._listed if each.constraint]
        sigmas = np.reshape(
            [t[1:] if isinstance(t, Normal) else (1.0, 1.0) for t in terms], (-1, 2)
        )
        lopsided = np.flatnonzero(sigmas[:, 0] != sigmas[:, 1])
        return Constraints(
            parameters=np.array(indices, np.intp),
            is_poisson=np.array([isinstance(term, Poisson) for term in terms], bool),
            scale=sigmas.max(axis=1),
            auxdata=np.array([term[0] for term in terms], float),
            two_sided=TwoSided(lopsided - len(terms), *sigmas[lopsided].T),
        )


def _parameter_of(systematic: Nuisance) -> Parameter:
    name, kind, events = systematic.name, systematic.type, systematic.events
    if kind == "gmN":
        return Parameter(name, kind, events + 1, Poisson(events), lowest=0)
    if kind == "lnU":
        return Parameter(name, kind, range=(-1, 1))
    return Parameter(name, kind, constraint=Normal())


def _is_small(formula: Formula) -> bool:
    level, count = [formula], 0
    for _ in range(MAX_DEPTH):
        level = [part for each in level if isinstance(each, Operation) for part in each.operands]
        if (count := count + len(level)) > 2 * MAX_OPERATIONS:
            return False
    return not level
