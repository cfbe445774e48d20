"""A binned likelihood with its data."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from sdsearch.arrays import Floats, Integers
from sdsearch.errors import UsageError
from sdsearch.model.channels import Channel
from sdsearch.model.parameters import Constraints, Parameters
from sdsearch.spelling import suggest

Values = Mapping[str, ArrayLike]
"""Values by the name of a parameter, or of a family of per-bin parameters."""


@dataclass(frozen=True, repr=False, eq=False)
class Model:
    """L = product over bins of Pois(n | yield), times the constraint terms.

    Which parameter is of interest belongs to the question that is asked, and not to the model.
    A point is an array with a value for each parameter. A row of data is the counts of all bins,
    channel by channel, followed by the auxiliary data.
    """

    parameters: Parameters
    constraints: Constraints
    channels: tuple[Channel, ...]
    groups: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """The names of the parameters in each group that the file defines."""

    def __repr__(self) -> str:
        sizes = f"{len(self.channels)} channels, {self.n_bins} bins, {len(self.names)} parameters"
        return f"<sdsearch model: {sizes}>"

    @property
    def names(self) -> list[str]:
        return self.parameters.names

    @cached_property
    def bins(self) -> dict[str, slice]:
        """Where each channel lies in a row of data."""
        edges = pairwise(accumulate((len(c.observed) for c in self.channels), initial=0))
        return {c.name: slice(*span) for c, span in zip(self.channels, edges, strict=True)}

    @property
    def n_bins(self) -> int:
        return len(self.data) - len(self.constraints)

    @cached_property
    def data(self) -> Floats:
        """The observed row of data."""
        return np.concatenate([*(c.observed for c in self.channels), self.constraints.auxdata])

    @cached_property
    def data_widths(self) -> Floats:
        """The standard deviation of each normal datum, and zero for each Poisson one."""
        auxiliary = np.where(self.constraints.is_poisson, 0, self.constraints.scale)
        return np.concatenate([np.zeros(self.n_bins), auxiliary])

    @cached_property
    def widths(self) -> Floats:
        """The standard deviation that its constraint gives each parameter, or else infinity."""
        widths = np.full(len(self.parameters), np.inf)
        widths[self.constraints.parameters] = self.constraints.widths
        return widths

    @cached_property
    def nominal(self) -> Floats:
        """Each constrained parameter at its auxiliary value, and any other at its start.

        A fixed parameter stays where it was fixed.
        """
        parameters, constraints = self.parameters, self.constraints
        point = parameters.start.copy()
        point[constraints.parameters] = constraints.auxdata / constraints.factors
        return np.where(parameters.fixed, parameters.start, point.clip(*parameters.bounds.T))

    def bin_name(self, index: int) -> str:
        name, span = next(item for item in self.bins.items() if index < item[1].stop)
        return f"channel {name!r}, bin {index - span.start}"

    def indices(self, name: str) -> Integers:
        """The parameter, or the family of per-bin parameters, that has this name."""
        if not len(found := self.parameters.named(name)):
            known = dict.fromkeys([*self.parameters.families, *self.names])
            raise UsageError(f"There is no parameter {name!r}. {suggest(name, known)}")
        return found

    def point(self, values: Values | None = None) -> Floats:
        """The point with these values, and every other parameter at its start."""
        point = self.parameters.start.copy()
        # A family comes first, so that the value of one of its bins wins in either order.
        for name, value in sorted((values or {}).items(), key=lambda item: item[0] in self.names):
            point[self.indices(name)] = value
        return point

    def yields(self, values: Values | None = None) -> dict[str, Floats]:
        """The expected counts of each channel, with the parameters not named at their starts."""
        point = self.point(values)
        return {channel.name: channel.yields(point).clip(min=0) for channel in self.channels}

    def nll(self, values: Values | None = None) -> float:
        """-ln L up to a constant, with the parameters not named at their starts.

        The constant is that of the saturated model, which predicts every datum exactly. A yield
        below zero counts as zero. Bounds play no part. Where a formula is not defined, the NLL is
        infinite.
        """
        constraints = self.constraints
        auxiliary = constraints.factors * self.point(values)[constraints.parameters]
        means = np.concatenate([*self.yields(values).values(), auxiliary])
        total = float(self.nll_terms(means, self.data).sum())
        return np.inf if np.isnan(total) else total

    def nll_terms(self, means: Floats, data: Floats) -> Floats:
        """The NLL of each datum, given its mean. Both may be rows or tables of rows."""
        widths, rates = self.data_widths, means.clip(min=0)
        with np.errstate(all="ignore"):
            poisson = rates - data + np.where(data > 0, data * np.log(data / rates), 0)
            terms = np.where(widths > 0, ((data - means) / widths) ** 2 / 2, poisson)
        two_sided = self.constraints.two_sided
        terms[..., two_sided.columns] += two_sided.extra_nll(data, means)
        return terms

    def holding(self, values: Values) -> Self:
        """The same model with these parameters fixed at these values."""
        fixed = self.parameters.fixed.copy()
        for name in values:
            fixed[self.indices(name)] = True
        parameters = replace(self.parameters, start=self.point(values), fixed=fixed)
        return replace(self, parameters=parameters)

    def restricted(self, channels: Collection[str]) -> Self:
        """The likelihood of these channels alone. Every parameter and constraint term stays."""
        return replace(self, channels=tuple(c for c in self.channels if c.name in channels))
