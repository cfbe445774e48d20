"""Newton steps that heed the kinks of the NLL.

A floor makes the NLL depend on max(z, 0), where z is a cell's content less its floor, and a
piecewise interpolation does the same with z = alpha. Where the slope by that term, its *pull*, is
positive, the minimum often lies on the kink, and plain Newton steps jump to and fro across it.

So the step d minimises the quadratic model together with pull * max(z + a.d, 0) for each kink,
where a is the gradient of z. That is the ordinary step, with the slope of max(z, 0) set to some
*multiplier* between 0 and 1 at each kink (Fletcher, Practical Methods of Optimization (1987),
chapter 14). With a wrong multiplier the model is too low by the *gap*

    pull * (max(z + a.d, 0) - multiplier * (z + a.d)).

The kink with the largest gap joins a list, at the cost of solving for one more right-hand side, and
the multipliers of the list are found by coordinate descent. That repeats until the gaps are small.
A multiplier that ends strictly between 0 and 1 is kept, and the next gradient uses it.
"""

from sdsearch.kernels.bends import collect_bends
from sdsearch.kernels.jit import extra, inlined
from sdsearch.kernels.lanes import WIDTH, Lanes, bits, larger, scalars, smaller, splat, where
from sdsearch.kernels.layout import Layout
from sdsearch.kernels.scratch import Work

ALLOWED_GAP = 0.05
"""As a share of the decrease that the step predicts."""
SWEEPS = 6
"""Of coordinate descent, each time that the list grows."""
INDEX, PULL, EXCESS, AFTER, FORCE, LEAST, MOST = range(7)
"""Rows of `Work.listed` for each listed kink: which it is, its pull, z, z + a.d, the change of its
multiplier times its pull, and the range of that."""
FIELDS = 7


@extra()
def forget(m: Layout, w: Work, lane: int) -> None:
    """Drop the multipliers of a lane that begins a new fit."""
    for j in range(len(m.kinks)):
        scalars(w.kept_multiplier)[m.kinks[j, 0] * WIDTH + lane] = 0.0


@extra()
def weigh_kinks(m: Layout, w: Work) -> None:
    """After `differentiate`: find the pull of each kink. One that is not positive is left alone."""
    if len(m.kinked_curves):
        collect_bends(m, w, -1e300)
    for j in range(len(m.kinks)):
        i = m.kinks[j, 0]
        if i < len(m.cell_bin):
            pull = (1.0 - w.ratio[m.cell_bin[i]]) * w.cell_gain[i] - w.displaced[m.kinks[j, 1]]
        else:
            pull = 2.0 * w.even_pull[m.kinks[j, 1]]  # |alpha| = 2 max(alpha, 0) - alpha
        w.kink_pull[j] = larger(pull, 0.0)


@extra(False)
def extend_list(m: Layout, w: Work, count: int, wanted: Lanes) -> bool:
    """Takes a solution from `w.solution`, and returns whether it has put another right side there.

    The first solution, with `count` 0, is the ordinary step. After the last, it leaves the step.
    """
    if not len(m.kinks):
        return False
    if count:
        _absorb(m, w, count - 1)
    else:
        for p in range(m.n_parameters):
            w.kinked_step[p] = where(w.held[p] > 0.0, 0.0, w.solution[p])
        for j in range(len(m.kinks)):
            w.unlisted_pull[j] = where(wanted, w.kink_pull[j], 0.0)
    if count < m.most_listed:
        which = _widest_gap(m, w, count)
        if bits(which >= 0.0):
            _enter(m, w, count, which)
            return True
    for p in range(m.n_parameters):
        w.solution[p] = w.kinked_step[p]
    return False


@inlined
def _widest_gap(m: Layout, w: Work, count: int) -> Lanes:
    """The kink to list next, or -1 in the lanes whose gaps are small enough."""
    length, decrease = splat(0.0), _extra_decrease(m, w, count)
    for p in range(m.n_parameters):
        decrease -= w.kinked_step[p] * w.gradient[p]
    for p in m.interpolated:
        length += w.kinked_step[p] * w.kinked_step[p]
    which, widest, total = splat(-1.0), splat(0.0), splat(0.0)
    for j in range(len(m.kinks)):
        i, pull = m.kinks[j, 0], w.unlisted_pull[j]
        z = w.excess[i]
        within_reach = (z * z <= m.kink_reach[j] * length) | (w.kept_multiplier[i] > 0.0)
        if bits(within_reach & (pull > 0.0)):
            after = z + _change(m, w, j)
            gap = pull * (larger(after, 0.0) - w.kink_slope[i] * after)
            which, widest = where(gap > widest, float(j), which), larger(gap, widest)
            total += gap
    return where(total > ALLOWED_GAP * decrease, which, -1.0)


@inlined
def _change(m: Layout, w: Work, j: int) -> Lanes:
    """a.d for one kink."""
    i = m.kinks[j, 0]
    if i >= len(m.cell_bin):
        return w.kinked_step[m.curve_parameter[m.kinks[j, 1]]]
    change = splat(0.0)
    for h in range(m.morph_start[i], m.morph_start[i + 1]):
        q = m.morph_curve[h]
        slope = m.morph_terms[h, 0] + m.morph_terms[h, 1] * w.even_slope[q]
        change += slope * w.kinked_step[m.curve_parameter[q]]
    return change


@inlined
def _enter(m: Layout, w: Work, k: int, which: Lanes) -> None:
    """List each lane's own kink in place k, and make its a the right-hand side."""
    first, listed, normals = k * m.n_parameters, scalars(w.listed), scalars(w.normals)
    for p in range(m.n_parameters):
        w.normals[first + p] = 0.0
    for field in range(FIELDS):
        w.listed[FIELDS * k + field] = 0.0
    w.listed[FIELDS * k + INDEX] = which
    for lane in range(WIDTH):
        j = int(listed[(FIELDS * k + INDEX) * WIDTH + lane])
        if j < 0:
            continue
        i = m.kinks[j, 0]
        pull, slope = (
            scalars(w.kink_pull)[j * WIDTH + lane],
            scalars(w.kink_slope)[i * WIDTH + lane],
        )
        scalars(w.unlisted_pull)[j * WIDTH + lane] = 0.0
        listed[(FIELDS * k + PULL) * WIDTH + lane] = pull
        listed[(FIELDS * k + EXCESS) * WIDTH + lane] = scalars(w.excess)[i * WIDTH + lane]
        listed[(FIELDS * k + LEAST) * WIDTH + lane] = -pull * slope
        listed[(FIELDS * k + MOST) * WIDTH + lane] = pull * (1.0 - slope)
        if i >= len(m.cell_bin):
            normals[(first + m.curve_parameter[m.kinks[j, 1]]) * WIDTH + lane] = 1.0
            continue
        for h in range(m.morph_start[i], m.morph_start[i + 1]):
            q = m.morph_curve[h]
            even = m.morph_terms[h, 1] * scalars(w.even_slope)[q * WIDTH + lane]
            normals[(first + m.curve_parameter[q]) * WIDTH + lane] += m.morph_terms[h, 0] + even
    after = w.listed[FIELDS * k + EXCESS]
    for p in range(m.n_parameters):
        after += w.normals[first + p] * w.kinked_step[p]
        w.solution[p] = where(w.held[p] > 0.0, 0.0, w.normals[first + p])
    w.listed[FIELDS * k + AFTER] = after


@inlined
def _absorb(m: Layout, w: Work, last: int) -> None:
    """Take the step's response to the newest kink, and find the forces of all and the new step."""
    n, size, busy = m.n_parameters, m.most_listed, w.listed[FIELDS * last + INDEX] >= 0.0
    for p in range(n):
        w.responses[last * n + p] = where(busy & (w.held[p] == 0.0), w.solution[p], 0.0)
    for k in range(last + 1):
        product = splat(0.0)
        for p in m.interpolated:
            product += w.normals[k * n + p] * w.responses[last * n + p]
        w.coupling[k * size + last] = w.coupling[last * size + k] = product
        w.force_change[k] = 0.0
    for _ in range(SWEEPS if last else 1):
        for k in range(last, -1, -1):
            row, own = FIELDS * k, w.coupling[k * size + k]
            force = w.listed[row + FORCE] + w.listed[row + AFTER] / larger(own, 1e-300)
            force = smaller(larger(force, w.listed[row + LEAST]), w.listed[row + MOST])
            force = where(busy, force, w.listed[row + FORCE])
            change, w.listed[row + FORCE] = force - w.listed[row + FORCE], force
            w.force_change[k] += change
            for other in range(last + 1):
                w.listed[FIELDS * other + AFTER] -= change * w.coupling[k * size + other]
    for k in range(last + 1):
        for p in range(n):
            w.kinked_step[p] -= w.force_change[k] * w.responses[k * n + p]


@inlined
def _extra_decrease(m: Layout, w: Work, count: int) -> Lanes:
    """What the kinks add to -gradient.d, which is twice the decrease that the step predicts."""
    extra = splat(0.0)
    for j in range(len(m.kinks)):
        z = w.excess[m.kinks[j, 0]]
        extra += 2.0 * w.kink_pull[j] * (larger(z, 0.0) - w.kink_slope[m.kinks[j, 0]] * z)
    for row in range(0, FIELDS * count, FIELDS):
        extra -= w.listed[row + FORCE] * (w.listed[row + EXCESS] + w.listed[row + AFTER])
    return extra


@extra(0.0)
def keep_multipliers(m: Layout, w: Work, count: int, wanted: Lanes) -> Lanes:
    """Put the new multipliers into the gradient, and return the extra decrease."""
    for j in range(len(m.kinks)):
        i = m.kinks[j, 0]
        w.kept_multiplier[i] = where(wanted & (w.kink_pull[j] == 0.0), 0.0, w.kept_multiplier[i])
    listed = scalars(w.listed)
    for k in range(count):
        for p in m.interpolated:
            w.gradient[p] += w.listed[FIELDS * k + FORCE] * w.normals[k * m.n_parameters + p]
        for lane in range(WIDTH):
            row = FIELDS * k * WIDTH + lane
            j = int(listed[row + INDEX * WIDTH])
            if j >= 0:
                force, least = listed[row + FORCE * WIDTH], listed[row + LEAST * WIDTH]
                multiplier = (force - least) / listed[row + PULL * WIDTH]
                between = (least < force) & (force < listed[row + MOST * WIDTH])
                scalars(w.kept_multiplier)[m.kinks[j, 0] * WIDTH + lane] = (
                    multiplier if between else 0.0
                )
    return _extra_decrease(m, w, count)
