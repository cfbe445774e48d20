"""A model of many channels with their own systematics has a sparse Newton system."""

import numpy as np
import pytest
from builders import modifier, normsys, sample, workspace

import sdsearch
from sdsearch.engines.compiled import CompiledEngine


def test_the_core_grows_with_the_channels_and_the_fit_ends_at_a_minimum():
    rng, signal = np.random.default_rng(0), sample("s", [1, 2, 3], modifier("mu", "normfactor"))
    channels = {}
    for i in range(100):  # Each shares one systematic with its neighbour.
        own = [normsys(name, 1.2, 0.9) for name in (f"a{i}", f"link{i}", f"link{i + 1}", "all")]
        channels[f"c{i:03}"] = [signal, sample("b", [30, 20, 10], *own)]
    counts = {name: rng.poisson([33, 25, 15]) for name in channels}
    model = sdsearch.load(workspace(channels, counts)).model
    engine = CompiledEngine(model)
    assert engine.layout.system.row_start[-1] < 6 * len(model.names)
    fit = engine.fit(model.data, model.nominal, effort="tight")
    assert fit.converged[0]
    assert engine.gradient(fit.parameters, model.data) == pytest.approx(0, abs=1e-4)
