"""The data of a blind analysis: the model's own expectation (arXiv:1007.1727, section 3.2)."""

from collections.abc import Collection

import numpy as np

from sdsearch.arrays import Floats
from sdsearch.engines.base import Engine
from sdsearch.engines.compiled import CompiledEngine
from sdsearch.errors import NoResultError


def asimov_point(engine: Engine, mu: float, control_regions: Collection[str], label: str) -> Floats:
    """The nominal point with the POI at `mu`, after a fit to any control regions."""
    model, point = engine.model, engine.model.nominal.copy()
    if engine.has_poi:
        point[engine.poi] = mu
    if not control_regions:
        return point
    # The Poisson MC-statistics terms belong in this fit too, with their nominal counts.
    used = [c for c in model.channels if c.name in control_regions or c.role == "auxiliary"]
    counts = [c.observed if c.name in control_regions else c.yields(point) for c in used]
    data = np.concatenate([*counts, model.constraints.auxdata])
    controls = CompiledEngine(model.restricted([channel.name for channel in used]), engine.poi)
    fit = controls.fit(data, point, engine.poi, effort="thorough")
    if not fit.converged[0]:
        raise NoResultError(
            f"{label}: the fit to the control regions did not converge from any start. Check that "
            "every bin with events can have a positive rate within the bounds (sdsearch check)."
        )
    return fit.parameters[0]
