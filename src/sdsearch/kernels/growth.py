"""The cheapest way for some systematics to make a yield grow.

The logarithm of the yield is taken as F = sum of u_k alpha_k for alpha_k > 0, and of -d_k alpha_k
for alpha_k < 0, where u and d are the logarithms of the factors at +1 and -1. The nearest point to
x at which F has a given value minimises (alpha - x)**2 / 2 - L F, for some Lagrange multiplier L.
That separates by parameter: alpha_k is the longer of max(x_k + L u_k, 0) and -max(L d_k - x_k, 0).
"""

from sdsearch.arrays import Floats
from sdsearch.kernels.jit import kernel

STEPS = 4
"""Of Newton's method for L. The result is only a start for a fit."""


@kernel
def grow(points: Floats, slopes: Floats, targets: Floats) -> None:
    """Move each row of `points` until F reaches its target. The rows of `slopes` are u and d."""
    for row in range(len(points)):
        multiplier = 0.0
        for step in range(STEPS + 1):
            value, rise = 0.0, 1e-30
            for k in range(points.shape[1]):
                up, down = slopes[0, k], slopes[1, k]
                above = max(points[row, k] + multiplier * up, 0.0)
                below = max(multiplier * down - points[row, k], 0.0)
                size, slope = (above, up) if above > below else (below, down)
                value += size * slope
                # A parameter that lowers the yield now will soon stop at zero, and then raise it.
                rise += max(up, down, -slope if size else 0.0, 0.0) ** 2
                if step == STEPS:
                    points[row, k] = above if above > below else -below
            multiplier = max(multiplier + (targets[row] - value) / rise, 0.0)
