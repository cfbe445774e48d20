"""Lets the minimiser work with u = ln(x) in place of some free factors x.

Where a product of factors is measured and one of them is not, the NLL has a long, curved valley,
and its infimum can lie at infinity. In logarithms that valley is straight, and each step along it
takes a constant share of what remains.
"""

from sdsearch.kernels.elementary import exp
from sdsearch.kernels.jit import inlined
from sdsearch.kernels.lanes import Lanes, larger, splat
from sdsearch.kernels.layout import Indices, Layout
from sdsearch.kernels.scratch import Work

LONGEST_STEP = 2.0
"""In a logarithm."""


@inlined
def exponentiate(w: Work, factors: Indices) -> None:
    """Turn `w.x` into the point that the likelihood takes."""
    for p in factors:
        w.logarithm[p] = w.x[p]
        w.x[p] = exp(w.x[p])


@inlined
def apply_chain_rule(m: Layout, w: Work, factors: Indices) -> None:
    """Undo `exponentiate`, with df/du = x f' and d2f/du2 = x**2 f'' + x f'.

    The last term is left out where it is negative, so that the step stays a descent.
    """
    for p in range(m.n_parameters):
        w.stretch[p] = 1.0
    for p in factors:
        x = w.stretch[p] = w.x[p]
        w.x[p] = w.logarithm[p]
        w.gradient[p] *= x
        w.information[p] *= x * x
        w.curvature[p] = w.curvature[p] * x * x + larger(w.gradient[p], 0.0)
    for s in range(len(m.slot_bin)):
        w.jacobian[s] *= w.stretch[m.slot_parameter[s]]


@inlined
def safe_length(w: Work, factors: Indices) -> Lanes:
    """The share of `w.solution`, at most 1, that moves no logarithm by over `LONGEST_STEP`."""
    longest = splat(LONGEST_STEP)
    for p in factors:
        longest = larger(larger(w.solution[p], -w.solution[p]), longest)
    return LONGEST_STEP / longest
