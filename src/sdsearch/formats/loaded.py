"""A model that has been read and checked, with all that is known of where it came from."""

import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, fields, is_dataclass, replace
from typing import Any

import numpy as np

from sdsearch.arrays import Floats
from sdsearch.errors import for_caller, refuse_if
from sdsearch.manifest import Companion, Region
from sdsearch.model.channels import Role
from sdsearch.model.model import Model, Values
from sdsearch.results.base import InputFile, Observations


@dataclass(frozen=True, repr=False, kw_only=True)
class Workspace:
    """What `sdsearch.load` returns, whatever the format. Every analysis accepts it."""

    name: str
    """What results are called: the file's stem, or the signal point's name."""
    label: str
    """How messages name it: the path, and the signal point if there is one."""
    model: Model = field(compare=False)
    """The likelihood. Validation and discovery regions are not part of it."""
    full_model: Model = field(compare=False)
    """The model with those regions too, to predict their yields."""
    channel_order: tuple[str, ...]
    """The channels of `full_model` in the order of the file."""
    named_poi: str
    """The POI that the file or the caller names. There may be no such parameter."""
    replaced_poi: str | None = None
    """The file's own POI, if the caller named another."""
    digest: str
    measurement: str = ""
    spec: dict[str, Any] | None = None
    """`model` as valid pyhf JSON with one measurement, or None if pyhf cannot express it.
    Nothing may modify it: the points of a scan share parts."""
    inputs: tuple[InputFile, ...] = field(default=(), compare=False)
    observations: Observations = "observed"
    unblinded: tuple[str, ...] | None = None
    """If it was loaded blind, the control regions. All other counts were replaced by zeros."""
    file_notes: tuple[str, ...] = ()
    poi_notes: tuple[str, ...] = ()

    mass: float | None = None
    point: dict[str, float | str] = field(default_factory=dict)
    """The labelled coordinates of a patchset's signal point."""
    in_grid: bool = False
    """Whether the call selected other points of the patchset too."""
    signal_yield: float | None = None
    """Signal events at POI = 1 before any selection, if the build recorded them."""
    cross_section: float | None = None
    """In femtobarns, at POI = 1."""
    cross_section_uncertainty: float | None = None
    """Relative."""
    regions: tuple[Region, ...] = ()
    """The channels as they were built, if a manifest beside the file knows it."""
    companions: tuple[Companion, ...] = ()
    """The samples that the build wrote for systematics with a uniform constraint."""
    sampled_data: bool = False
    """The build drew the data. Unlike `observations`, this also holds in a blind build."""
    luminosity: float | None = None
    """In inverse femtobarns, if the build recorded it."""

    def __repr__(self) -> str:
        model = self.model
        return (
            f"<sdsearch model {self.name!r}: {len(model.channels)} channels, {model.n_bins} bins, "
            f"{len(model.names)} parameters, POI {self.poi!r}>"
        )

    @property
    def poi(self) -> str | None:
        """The parameter of interest, or None if the model has none."""
        return self.named_poi if self.named_poi in self.model.names else None

    @property
    def parameter_names(self) -> list[str]:
        return self.model.names

    @property
    def roles(self) -> dict[str, Role | None]:
        """The role of each channel of `full_model`."""
        return {channel.name: channel.role for channel in self.full_model.channels}

    @property
    def notes(self) -> tuple[str, ...]:
        return tuple(map(for_caller, self.file_notes + self.poi_notes))

    @property
    def blind(self) -> bool:
        return self.unblinded is not None

    def without_signal_size(self) -> "Workspace":
        """For another POI, of which the built signal's yield and cross section say nothing."""
        return replace(self, signal_yield=None, cross_section=None, cross_section_uncertainty=None)

    def nll(self, values: Values | None = None) -> float:
        """-ln L up to a constant, with the parameters not named at their start values."""
        refuse_if(self.blind, f"{self.label} was loaded blind, so it has no data to evaluate.")
        return self.model.nll(_checked(values, self.model))

    def yields(self, values: Values | None = None) -> dict[str, Floats]:
        """Each channel's expected counts, with the parameters not named at their start values."""
        yields = self.full_model.yields(_checked(values, self.full_model))
        return {name: yields[name] for name in self.channel_order}


def _checked(values: Values | None, model: Model) -> Values | None:
    refuse_if(not isinstance(values, Mapping | None), 'Give values by name, as in {"mu": 2.0}.')
    for name, value in (values or {}).items():
        size, array = len(model.indices(str(name))), np.asarray(value)
        refuse_if(
            array.dtype.kind not in "iuf" or array.shape not in ((), (size,)),
            f"The value of {name!r} must be a number" + f", or {size} of them" * (size > 1) + ".",
        )
    return values


def model_digest(value: object) -> str:
    """A SHA-256 of everything in a model, for formats that have no canonical text."""
    digest = hashlib.sha256()
    for part in _parts(value):
        digest.update(b"%d:%b" % (len(part), part))
    return digest.hexdigest()


def _parts(value: Any) -> Iterator[bytes]:
    if isinstance(value, np.ndarray):
        yield from (repr(value.shape).encode(), value.astype(float).tobytes())
    elif hasattr(value, "__name__"):  # A function, such as an interpolation
        yield value.__name__.encode()
    elif is_dataclass(value):
        yield type(value).__name__.encode()
        yield from _parts([getattr(value, each.name) for each in fields(value)])
    elif isinstance(value, list | tuple | Mapping):
        yield b"%d items" % len(value)
        for item in value.items() if isinstance(value, Mapping) else value:
            yield from _parts(item)
    else:
        yield repr(value).encode()
