"""`pyhf.infer.hypotest`, with the same arguments and return values."""

import warnings
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from sdsearch.api.frequentist import CLsOptions
from sdsearch.api.options import SELECTION
from sdsearch.api.sources import open_session, workspace_of
from sdsearch.engines.base import POI_CEILING
from sdsearch.engines.problem import Problem
from sdsearch.engines.provenance import bound_notes
from sdsearch.errors import UsageError, refuse_if
from sdsearch.formats.loaded import Workspace
from sdsearch.formats.purpose import has_empty_signal
from sdsearch.formats.pyhf_model import workspace_of_model
from sdsearch.frequentist.drop_in import NO_SIGNAL, PyhfAnswer, q0_test, qmu_test
from sdsearch.public import passes_on

PYHF_TOYS = 2000
"""The default of pyhf's `ntoys`."""


@passes_on(CLsOptions, without={"source", "test_poi", "toys", "progress", *SELECTION} - {"poi"})
def hypotest(
    poi_test: float,
    data: Any,
    pdf: Any,
    init_pars: Any = None,
    par_bounds: Any = None,
    fixed_params: Any = None,
    calctype: Literal["asymptotics", "toybased"] = "asymptotics",
    return_tail_probs: bool = False,
    return_expected: bool = False,
    return_expected_set: bool = False,
    return_calculator: bool = False,
    *,
    test_stat: Literal["qtilde", "q", "q0"] = "qtilde",
    ntoys: int | None = None,
    precision: float | None = None,
    seed: int | None = None,
    track_progress: bool = True,
    calc_base_dist: Literal["normal"] = "normal",
    **options: Any,
) -> Any:
    """Compute CLs, or p0, with the arguments and return values of `pyhf.infer.hypotest`.

    The test statistics are those of arXiv:1007.1727: q0 (equation 12), q (14) and q-tilde (16).
    Unlike in pyhf, ties count, and a tail that no toy reaches gives a bound and not zero.

    Example:
        >>> import pyhf
        >>> model = pyhf.simplemodels.uncorrelated_background([12, 11], [50, 52], [3, 7])
        >>> round(float(sdsearch.hypotest(1.0, [51, 48, *model.config.auxdata], model)), 4)
        0.0525

    Args:
        poi_test: The POI value to test. It is 0 for q0.
        data: The counts of all bins, and optionally the auxiliary data.
        pdf: A `pyhf.Model`.
        init_pars: Where fits start, and the values of fixed parameters.
        par_bounds: A lower and an upper bound for each parameter. Without them, only the bounds in
            the model's own spec count. A fit to the data that sits on a bound raises a warning.
        fixed_params: Whether each parameter is fixed.
        calctype: The asymptotic formulae, or toys.
        return_tail_probs: Also return [CLs+b, CLb], or [CLb] for q0.
        return_expected: Also return the median expected value.
        return_expected_set: Also return the five expected values.
        return_calculator: Not supported.
        test_stat: The test statistic. "q" is for a POI with a negative lower bound.
        ntoys: How many plain toys per hypothesis. The default is 2,000.
        precision: In place of `ntoys`, the relative MC error wanted on CLs.
        seed: The seed of the toys. By default it is drawn from NumPy's global generator.
        track_progress: Show progress on standard error.
        calc_base_dist: Only "normal" is supported.
    """
    for name, supported in {
        "return_calculator=True": not return_calculator,
        f"test_stat={test_stat!r}": test_stat in ("qtilde", "q", "q0"),
        f"calc_base_dist={calc_base_dist!r}": calc_base_dist == "normal",
    }.items():
        refuse_if(not supported, f"hypotest does not support {name}. Use pyhf's hypotest for it.")
    for name in {"source", "test_poi"} & options.keys():
        raise UsageError(f"hypotest takes no `{name}`. It has an argument of pyhf's for that.")
    refuse_if("toys" in options and ntoys is not None, "Give `ntoys` alone, without `toys`.")
    refuse_if(test_stat == "q0" and precision, "For q0, give `ntoys`, or use sdsearch.p0.")
    refuse_if("cl" in options and precision is None, "`cl` has an effect only with `precision`.")
    if test_stat == "q0" and poi_test != 0:
        warnings.warn("q0 always tests a POI of 0, as it does in pyhf.", stacklevel=2)
    given = {"toys": ntoys, "precision": precision, "seed": seed}
    options = {name: value for name, value in given.items() if value is not None} | options
    if calctype == "toybased" and "seed" not in options:
        options["seed"] = int(np.random.randint(2**31))  # noqa: NPY002
    if calctype == "toybased" and precision is None:
        options.setdefault("toys", PYHF_TOYS)
    refuse_if(not hasattr(pdf, "logpdf"), "`pdf` must be a pyhf.Model, such as workspace.model().")
    workspace = workspace_of_model(pdf, data, init_pars, par_bounds, fixed_params)
    own = {"calctype": calctype, "test_poi": poi_test, "progress": track_progress}
    try:
        chosen = CLsOptions.of({"source": workspace} | own | options, "hypotest")
    except UsageError as error:  # Two of the options have pyhf's names here.
        message = str(error).replace("`toys`", "`ntoys`").replace("`test_poi`", "`poi_test`")
        raise UsageError(message) from None
    outcome = _outcome(chosen, test_stat)
    returned: list[Any] = [np.asarray(outcome.value)]
    returned += [list(map(np.asarray, outcome.tails))] * bool(return_tail_probs)
    returned += [np.asarray(outcome.band[2])] * bool(return_expected)
    returned += [list(map(np.asarray, outcome.band))] * bool(return_expected_set)
    return tuple(returned) if len(returned) > 1 else returned[0]


def _outcome(chosen: CLsOptions, test_stat: str) -> PyhfAnswer:
    given = chosen.source
    selects = chosen.poi or chosen.measurement or chosen.patches or chosen.patchset
    if isinstance(given, Workspace) and not selects and has_empty_signal(given):
        return replace(NO_SIGNAL, tails=NO_SIGNAL.tails[: 1 + (test_stat != "q0")])
    workspace = workspace_of(chosen)
    parameters = workspace.model.parameters
    low, high = parameters.bounds[parameters.names.index(str(workspace.poi))].tolist()
    mu = 1.0 if test_stat == "q0" else chosen.test_poi
    refuse_if(
        not (low <= 0 and mu <= high),
        f"The POI's bounds [{low:g}, {high:g}] have to hold both 0 and {mu:g}. Widen them.",
    )
    problem = Problem(workspace, chosen.settings, (max(low, -POI_CEILING), min(high, POI_CEILING)))
    with open_session(chosen) as session:
        if test_stat == "q0":
            outcome = q0_test(problem, session)
        else:
            outcome = qmu_test(problem, session, mu, bounded=test_stat == "qtilde")
    notes = bound_notes(problem, problem.fitted_points([0.0, mu]))
    if problem.mu_hat != 0 and problem.mu_hat in (low, high):
        notes.append(f"The best fit sits on the POI's bound, {problem.mu_hat:g}. Widen it.")
    for note in notes:
        warnings.warn(note, stacklevel=3)
    return outcome
