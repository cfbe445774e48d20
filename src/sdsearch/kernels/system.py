"""The order in which `kernels.newton` eliminates the unknowns of its linear system."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Indices = NDArray[np.uint32]


class System(NamedTuple):
    outer: Indices
    """The nodes (parameters, then bins) that the Newton system eliminates one by one."""
    outer_start: Indices
    """Slots are in this order: each belongs to one outer node."""
    slot_node: Indices
    """The node at the slot's other end."""
    slot_row: Indices
    """That node's place in `core`."""
    core: Indices
    """The nodes left for a factorisation in one piece."""
    row_start: Indices
    """Where each row of the core's lower triangle is stored. It omits the row's leading zeros."""
