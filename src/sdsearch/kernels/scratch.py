"""The scratch memory of a kernel call: the likelihood's rows, and those of the minimiser."""

from collections import namedtuple
from typing import Annotated, get_args, get_type_hints

import numpy as np
from numpy.typing import NDArray

from sdsearch.kernels.lanes import ALIGNMENT, Lanes, carver
from sdsearch.kernels.layout import Layout, PerBin, PerCount, PerParameter, Terms, term_sizes

PerNode = Annotated[Lanes, "nodes"]


class Work(Terms):
    """Pointers to rows of lanes. Each annotation names the number of rows."""

    # The Newton system.
    pinned: PerParameter
    held: PerParameter
    pivot: PerNode
    solution: PerNode
    matrix: Annotated[Lanes, "triangle"]
    scaled: PerNode
    panel: Annotated[Lanes, "panel"]
    # The last accepted point, the direction from it, and the history of steps.
    base: PerParameter
    base_gradient: PerParameter
    base_dual: PerCount
    direction: PerParameter
    floor: PerParameter
    multiplier: PerBin
    steps: Annotated[Lanes, "history"]
    changes: Annotated[Lanes, "history"]
    rho: Annotated[Lanes, "memory"]
    alpha: Annotated[Lanes, "memory"]
    state: Annotated[Lanes, "state"]
    rival: PerParameter
    """The point of the minimum that the fit has to beat."""
    # For `kernels.correction`.
    base_rate: PerBin
    base_ratio: PerBin
    shortfall: PerBin
    base_weight: PerBin
    corrected: PerParameter
    # The change of variables in `kernels.logarithms`.
    logarithm: PerParameter
    stretch: PerParameter


_ROWS = {name: get_args(row)[1] for name, row in get_type_hints(Work, include_extras=True).items()}
_Pointers = namedtuple("_Pointers", list(_ROWS))  # type: ignore[misc]
carve = carver(_Pointers)


class Scratch:
    """Makes the scratch memory for a model's kernel calls."""

    def __init__(self, layout: Layout) -> None:
        self._layout, self._offsets = layout, dict[int, NDArray[np.intp]]()

    def __call__(self, memory: int = 0) -> NDArray[np.uintp]:
        """Zeros, after the address of each `Work` row. L-BFGS remembers `memory` steps."""
        if memory not in self._offsets:
            self._offsets[memory] = _offsets(self._layout, memory)
        offsets = self._offsets[memory]
        scratch = np.zeros(offsets[-1] // 8, np.uintp)
        scratch[: len(_ROWS)] = scratch.ctypes.data // ALIGNMENT * ALIGNMENT + offsets[:-1]
        return scratch


def _offsets(layout: Layout, memory: int) -> NDArray[np.intp]:
    sizes = term_sizes(layout) | {
        "nodes": layout.n_parameters + layout.n_bins,
        "triangle": int(layout.system.row_start[-1]),
        "panel": 4 * len(layout.system.core),
        "history": memory * layout.n_parameters,
        "memory": memory,
        "state": 5,
    }
    return ALIGNMENT * np.cumsum([len(_ROWS), *(sizes[size] for size in _ROWS.values())])


def matrix_of(scratch: NDArray[np.uintp]) -> NDArray[np.uintp]:
    """A view of `Work.matrix`, where a kernel call leaves its last factorisation."""
    index = list(_ROWS).index("matrix")
    first, end = (scratch[index : index + 2] - scratch.ctypes.data) // scratch.itemsize
    return scratch[first:end]
