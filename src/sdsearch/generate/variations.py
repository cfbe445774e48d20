"""From the varied yields of one sample in one region to the modifiers of one systematic.

The steps that the config asks for are taken in this order: envelope, smooth, symmetrise, split,
prune. Each records what it changed.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from sdsearch.arrays import Floats
from sdsearch.errors import InputError
from sdsearch.formats.workspace.spec import Spec, modifier
from sdsearch.generate.binned import ratio, rounded
from sdsearch.generate.constraints import UniformShift
from sdsearch.generate.schema import EffectConfig, Systematic
from sdsearch.generate.smoothing import smoothed

ROUNDING = 1e-6
"""A relative change below this is only the rounding of the templates."""
AdjustmentKind = Literal[
    "envelope", "smoothed", "symmetrised", "split", "not split", "normalisation dropped",
    "shape pruned", "normalisation pruned", "pruned",
]  # fmt: skip


class Adjustment(NamedTuple):
    """What one step did to one systematic's templates for one sample in one region."""

    systematic: str
    step: AdjustmentKind
    sample: str
    region: str
    point: str | None
    """The signal point, if the template depends on it."""
    size: float
    """The largest change of a bin, or the effect that was moved or dropped, over the nominal."""


@dataclass
class Template:
    """One process in one region, with its systematics."""

    values: Floats
    errors: Floats
    """The MC error of each bin: the root of the sum of squared weights."""
    modifiers: list[Spec] = field(default_factory=list)
    shifts: dict[str, UniformShift] = field(default_factory=dict)


class Adjuster:
    """Turns one systematic's varied yields, or relative changes, into a template's modifiers."""

    def __init__(
        self,
        name: str,
        systematic: Systematic,
        effect: EffectConfig,
        template: Template,
        changes: Sequence[Floats | float],
    ) -> None:
        self._name, self._systematic, self._template = name, systematic, template
        self.steps: list[tuple[AdjustmentKind, float]] = []
        values = template.values
        in_percent = all(isinstance(change, float) for change in changes)
        varied = [values * (1 + c) if isinstance(c, float) else c for c in changes]
        self._is_flat = in_percent or systematic.modifier == "normsys"
        """Then the variation is held as one bin: its total, or its factor over a nominal of 1."""
        if in_percent:
            values, varied = np.ones(1), [np.array([1 + change]) for change in changes]
        elif self._is_flat:
            values, varied = values.sum(keepdims=True), [v.sum(keepdims=True) for v in varied]
        self._nominal = values
        if effect.envelope:
            self._up, self._down = np.max([values, *varied], 0), np.min([values, *varied], 0)
            self.steps.append(("envelope", self._distance(values, values)))
        else:
            self._up, self._down = varied[0], varied[1] if varied[1:] else 2 * values - varied[0]

    def add(self, shape: tuple[int, ...]) -> None:
        """Take the steps, and add what is left. `shape` is the region's bins along each axis."""
        systematic = self._systematic
        if systematic.smooth and not self._is_flat:
            errors, width = self._template.errors, systematic.smooth
            sides = (
                smoothed(s, self._nominal, errors, shape, width) for s in (self._up, self._down)
            )
            self._move("smoothed", *sides)
        if systematic.symmetrise:
            self._symmetrise()
        names = systematic.parameters(self._name)
        if systematic.split and self._split(names[0]):
            if self._has_effect(ROUNDING) and not self._prune("shape pruned"):
                self._add_histosys(names[-1])
        elif self._prune("pruned"):
            return
        elif systematic.constraint == "uniform":
            self._add_uniform()
        elif systematic.modifier == "histosys":
            self._add_histosys(names[-1])
        elif factors := self._factors():
            self._add_normsys(self._name, factors)
        else:
            raise InputError(
                f"the totals {self._up[0]:g} (up) and {self._down[0]:g} (down) are not positive "
                f'multiples of the nominal {self._nominal[0]:g}. Use modifier = "histosys".'
            )

    def _distance(self, up: Floats, down: Floats) -> float:
        """The largest difference from the present variations, over the nominal yield."""
        differences = np.abs([up - self._up, down - self._down]).max(axis=0)
        return float(ratio(differences, np.abs(self._nominal)).max())

    def _move(self, step: AdjustmentKind, up: Floats, down: Floats) -> None:
        if not np.allclose([up, down], [self._up, self._down], rtol=ROUNDING, atol=0):
            self.steps.append((step, self._distance(up, down)))
        self._up, self._down = up, down

    def _symmetrise(self) -> None:
        """To nominal ± shift: half the difference of up and down, or the larger deviation."""
        nominal = self._nominal
        shift = (self._up - self._down) / 2
        if self._systematic.symmetrise == "maximum":
            larger = np.maximum(np.abs(self._up - nominal), np.abs(self._down - nominal))
            shift = larger * np.sign(np.where(shift != 0, shift, self._up - nominal))
        self._move("symmetrised", nominal + shift, nominal - shift)

    def _factors(self) -> tuple[float, float] | None:
        """What up and down do to the total, if a normsys can express that."""
        nominal, up, down = self._nominal.sum(), self._up.sum(), self._down.sum()
        if nominal == up == down == 0:
            return 1.0, 1.0
        return (up / nominal, down / nominal) if min(up * nominal, down * nominal) > 0 else None

    def _split(self, name: str) -> bool:
        """Move the change of the total into a normsys, and leave the change of shape."""
        factors = self._factors()
        if factors is None:
            self.steps.append(("not split", self._distance(self._nominal, self._nominal)))
            return False
        self._up, self._down = self._up / factors[0], self._down / factors[1]
        size = max(abs(factor - 1) for factor in factors)
        if size <= ROUNDING:
            return True
        if self._systematic.split == "shape_only":
            self.steps.append(("normalisation dropped", size))
        elif size < (self._systematic.prune or 0):
            self.steps.append(("normalisation pruned", size))
        else:
            self.steps.append(("split", size))
            self._add_normsys(name, factors)
        return True

    def _has_effect(self, threshold: float) -> bool:
        deviations = np.abs([self._up - self._nominal, self._down - self._nominal])
        return bool(((deviations >= threshold * np.abs(self._nominal)) & (deviations > 0)).any())

    def _prune(self, step: AdjustmentKind) -> bool:
        threshold = self._systematic.prune
        if threshold is None or self._has_effect(threshold):
            return False
        self.steps.append((step, self._distance(self._nominal, self._nominal)))
        return True

    def _add_normsys(self, name: str, factors: tuple[float, float]) -> None:
        high, low = rounded(factors)
        self._template.modifiers.append(modifier(name, "normsys", {"hi": high, "lo": low}))

    def _add_histosys(self, name: str) -> None:
        scale = self._template.values if self._is_flat else 1
        data = {"hi_data": rounded(scale * self._up), "lo_data": rounded(scale * self._down)}
        self._template.modifiers.append(modifier(name, "histosys", data))

    def _add_uniform(self) -> None:
        """Without a down variation, up is mirrored, so the shift is up - nominal."""
        shift, nothing = (self._up - self._down) / 2, np.zeros_like(self._template.values)
        absolute = nothing if self._is_flat else shift * (self._nominal == 0)
        relative = nothing + ratio(shift, self._nominal)
        self._template.shifts[self._name] = UniformShift(relative, absolute)
