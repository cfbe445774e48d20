import numpy as np
import pytest
from differential.compare import FAMILIES, LARGE_FAMILIES, Trial

from sdsearch.engines.audit import ALLOWED_SHIFT
from sdsearch.engines.pilot import costly


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("family", [name for name in FAMILIES if name not in LARGE_FAMILIES])
def test_every_toy_agrees_with_the_slow_fitter(family, seed):
    assert Trial(family, seed).disagreements(500) == (0, 0)


@pytest.mark.parametrize(
    ("family", "seed"),
    [("huge", 204), ("large_counts", 200), ("large_counts", 305), ("empty_bins", 312)],
)
def test_a_kind_of_minimum_that_the_pilot_did_not_meet_is_found(family, seed):
    """Far from the free fit; along a flat valley; past a deep dip; and with a negative sample."""
    assert Trial(family, seed).disagreements(1000) == (0, 0)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("family", LARGE_FAMILIES)
def test_every_toy_of_a_costly_model_agrees_too(family, seed):
    trial = Trial(family, seed)
    assert not trial.case.engine.is_cheap
    assert trial.disagreements(150) == (0, 0)


@pytest.mark.parametrize("family", ["large", "volatile"])
def test_the_misses_of_the_cheapest_search_leave_p_values_alone(family, monkeypatch):
    monkeypatch.setattr(costly, "MODERATE", 0)
    trial = Trial(family, 2)
    shifts = -np.expm1(-np.abs(trial.differences(150)) / 2)
    assert shifts.mean(axis=1).max() < ALLOWED_SHIFT / 3


@pytest.mark.parametrize("family", ["products", "same_sided", "huge"])
def test_these_families_would_expose_a_fitter_that_does_not_search(family):
    """The comparison is only worth something if a plain local fit fails it."""
    differing = 0
    for seed in range(3):
        trial, rows = Trial(family, seed), np.arange(300)
        local = trial.case.engine.local_fit(trial.data[rows], trial.point).nll
        differing += (local > trial.slow_minima(rows, 8, (0, np.inf))[0] + 1e-3).sum()
    assert differing > 0
