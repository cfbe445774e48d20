import numpy as np
import pytest

from sdsearch.frequentist.jumps import Margins, jump_of_toys


def passing_at(places):
    """Margins at POI values 1 and 2, of toys that leave the tail at these places between them."""
    effects = np.full(len(places), 1e-4)
    return [Margins(mu, places - mu, effects, effects) for mu in (1.0, 2.0)]


def test_toys_that_pass_the_threshold_one_by_one_make_no_jump():
    assert jump_of_toys(*passing_at(np.linspace(1.001, 1.999, 2000))) is None


@pytest.mark.parametrize("place", [1.1, 1.3, 1.85])
def test_toys_that_pass_the_threshold_together_locate_a_jump(place):
    places = np.concatenate([np.linspace(1.001, 1.999, 2000), np.full(500, place)])
    jump = jump_of_toys(*passing_at(places))
    assert jump.below < place < jump.above < jump.below + 0.11
    assert jump.size == pytest.approx(500 * 1e-4 * max(place - 1, 2 - place), rel=0.02)
