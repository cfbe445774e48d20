"""Errors at kinks, bounds and skews, against exact answers and slow profiles."""

import numpy as np
import pytest
from builders import counting, histosys, modifier, normsys, random_workspace, sample, workspace
from scipy.optimize import brentq, minimize, minimize_scalar

import sdsearch
from sdsearch.diagnostics import bestfit, curvature, minos


def fit(spec, *settings, **options):
    spec["measurements"][0]["config"]["parameters"] += settings
    return sdsearch.fit(spec, toys=0, **options)


def bounded(name, low, high):
    return {"name": name, "bounds": [[low, high]], "inits": [min(max(1, low), high)]}


def poisson_errors(n):
    def rise(rate):
        return rate - n + n * np.log(n / rate) - 0.5

    return brentq(rise, n, 10 * n + 10) - n, n - brentq(rise, 1e-9, n)


def sides(parameter):
    return parameter.error_up, parameter.error_down


def test_the_errors_of_a_small_count_are_skewed():
    result = fit(counting(0.5, 3, signal=2), bounded("mu", -5, 50))
    assert sides(result.parameters["mu"]) == pytest.approx(np.divide(poisson_errors(3), 2), 1e-5)


def test_a_poi_on_the_corner_of_an_empty_bin():
    spec = counting([30.0, 0.6], [30, 0], signal=[2, 3])
    result, model = fit(spec, bounded("mu", -10, 10)), sdsearch.load(spec)
    mu = result.parameters["mu"]

    def rise(distance):
        return model.nll({"mu": -0.2 + distance}) - model.nll({"mu": -0.2}) - 0.5

    up, down = brentq(rise, 0, 5), -brentq(rise, -5, 0)
    assert (mu.value, *sides(mu), mu.error) == pytest.approx(
        (-0.2, up, down, (up + down) / 2), 1e-4
    )
    assert result.channels["SR"].postfit.error[0] == pytest.approx(2 * mu.error, 1e-4)
    assert result.group_impacts["Data statistics"].impact == pytest.approx(mu.error)
    assert min(result.profile.profile[0], result.profile.profile[-1]) > 1.5
    assert result.channels["SR"].postfit.clipped == [1]


def test_a_nuisance_parameter_on_a_corner_keeps_the_yield_that_the_data_measure():
    """The POI absorbs bin 0, so the profile is a**2 / 2 + max(2 + 2 a, 0), least at a = -1."""
    result = fit(counting([50.0, 2.0], [90, 0], histosys("a", [55, 4], [45, 0]), signal=[10, 0]))
    up = down = 2**0.5 - 1
    assert sides(result.parameters["a"]) == pytest.approx((up, down), 1e-3)
    impact = result.impacts["a"]
    assert (impact.postfit_up, impact.postfit_down) == pytest.approx((-up / 2, down / 2), 1e-3)
    assert result.channels["SR"].postfit.error == pytest.approx([90**0.5, 2 * up], 1e-3)


def test_a_negative_total_is_shown_as_zero_and_named():
    result = fit(counting([12.0, 1.0], [6, 0], signal=[3, 2]), bounded("mu", -10, 10))
    yields = result.channels["SR"].postfit
    assert yields.total == pytest.approx([6, 0]) and yields.summed.total.value == pytest.approx(6)
    assert "channel 'SR', bin 1" in result.notes[-1]


def test_no_events_leave_a_slope_and_no_curvature():
    result = fit(counting(2.0, 0, signal=4))
    mu = result.parameters["mu"]
    assert (mu.value, *sides(mu), mu.at_bound) == (0, pytest.approx(1 / 8), 0, True)
    assert result.channels["SR"].postfit.error == pytest.approx([0.5])


def test_stated_bounds_hold_and_are_named_and_unstated_ones_do_not_exist():
    assert fit(counting(10.0, 60)).parameters["mu"].value == pytest.approx(50)
    result = fit(counting(10.0, 60), bounded("mu", 0, 20))
    assert (result.parameters["mu"].value, result.parameters["mu"].error_up) == (20, 0)
    assert "upper bound of 20, which the model states" in result.notes[0]
    tight = counting(
        [1e4, 10], [1.2e4, 20], histosys("a", [1.01e4, 10], [0.99e4, 10]), signal=[0, 1]
    )
    assert fit(tight).parameters["a"].value > 5
    assert "a = 3" in fit(tight, bounded("a", -3, 3)).notes[0]


def test_a_blind_ranking_goes_below_zero():
    spec = counting(100.0, 0, histosys("a", [110.0], [90.0]), signal=10)
    impact = fit(spec, bounded("mu", 0, 10), asimov=True).impacts["a"]
    assert (impact.postfit_up, impact.prefit_up, impact.prefit_down) == pytest.approx(
        (-1, -1, 1), abs=1e-4
    )


def test_prefit_yields_ignore_the_start_of_a_constrained_parameter():
    result = fit(
        counting(100.0, 120, normsys("a", 1.1, 0.9), signal=5), {"name": "a", "inits": [2]}
    )
    prefit = result.channels["SR"].prefit
    assert (prefit.background, prefit.total, result.prefit_poi) == ([100], [105], 1)
    assert result.channels["SR"].signal_samples == ["signal"]


@pytest.mark.parametrize("seed", [3, 8])
def test_every_error_is_where_a_slow_profile_has_risen_by_a_half(seed):
    rng = np.random.default_rng(seed)
    background = rng.uniform(1, 6, 3)
    modifiers = [
        normsys("a", *rng.uniform([1.2, 0.3], [1.8, 0.9])),
        histosys("b", background * rng.uniform(0.5, 2, 3), background * rng.uniform(0.2, 1, 3)),
        modifier("c", "shapesys", (0.6 * background).tolist()),
    ]
    spec = counting(background, rng.poisson(background + 6), *modifiers, signal=[3, 2, 1])
    result, model = fit(spec), sdsearch.load(spec)
    best = {p.name: p.value for p in result.parameters}
    for parameter in result.parameters:
        others = [name for name in best if name != parameter.name]
        for value in (parameter.value + parameter.error_up, parameter.value - parameter.error_down):
            slow = minimize(
                lambda x, held={parameter.name: value}, names=others: model.nll(
                    dict(zip(names, x, strict=True)) | held
                ),
                [best[name] for name in others],
                bounds=[(None, None) if name in "ab" else (1e-9, None) for name in others],
            )
            rise = slow.fun - result.nll
            assert rise < 0.5 if value < 1e-9 and parameter.name == "mu" else abs(rise - 0.5) < 5e-3


def test_no_poi_a_fixed_one_and_any_parameter_as_the_poi():
    def spec(poi):
        made = counting(100.0, 150, histosys("a", [110.0], [90.0]), signal=10)
        made["measurements"][0]["config"]["poi"] = poi
        return made

    without = fit(spec(""))
    assert (without.poi, without.impacts, without.profile.mu) == ("", [], [])
    assert without.parameters["mu"].value == pytest.approx(5)
    for held in (fit(spec("mu"), {"name": "mu", "fixed": True}), fit(spec("mu"), fix={"mu": 1})):
        assert (held.parameters["mu"].value, held.parameters["mu"].error) == (1, None)
        assert held.parameters["a"].value > 1
    other = fit(spec("mu"), poi="a")
    assert (other.poi, [impact.name for impact in other.impacts]) == ("a", ["mu"])
    assert other.profile.profile == pytest.approx(np.square(other.profile.mu) / 2, abs=1e-6)


def many_bins():
    background = np.geomspace(40, 1, 60)
    counts = np.random.default_rng(0).poisson(1.3 * background)
    stat = modifier("stat", "shapesys", (0.3 * background).tolist())
    return counting(background, counts, stat, normsys("a", 1.05, 0.9), signal=background**2 / 50)


def many_channels():
    own = {f"c{i}": [normsys(f"s{i}_{k}", 1.3, 0.8) for k in range(2)] for i in range(40)}
    signal = sample("signal", [1, 4], modifier("mu", "normfactor"))
    channels = {name: [signal, sample("top", [9, 4], *each)] for name, each in own.items()}
    return workspace(channels, {name: [5 + i % 9, 8] for i, name in enumerate(own)})


@pytest.mark.parametrize("make", [many_bins, many_channels, lambda: random_workspace(4)])
@pytest.mark.parametrize("most_numbers", [curvature.MOST_NUMBERS, 0])
def test_the_ways_of_large_models_agree_with_refits(make, most_numbers, monkeypatch):
    """The Gauss-Newton matrix, which the widest models use, is the Hessian of Asimov data."""
    options = {} if most_numbers else {"inject": 1}
    slow = fit(make(), **options)
    monkeypatch.setattr(bestfit, "ALL_REFITTED", 0)
    monkeypatch.setattr(bestfit, "LEADING", 2)
    monkeypatch.setattr(curvature, "MOST_NUMBERS", most_numbers)
    quick = fit(make(), **options)
    for ours, theirs in zip(quick.parameters, slow.parameters, strict=True):
        assert sides(ours) == pytest.approx(sides(theirs), rel=0.015)
    for ours, theirs in zip(quick.channels, slow.channels, strict=True):
        assert ours.postfit.error == pytest.approx(theirs.postfit.error, rel=0.03)


@pytest.mark.parametrize(
    ("name", "parameter", "expected"),
    [
        ("corner_poi", "k_sig", (-0.267, 0.18, 0.70)),
        ("corner_nuisance", "gen", (-1, 0.62, 0.41)),
        ("placeholder_poi", "k_prompt", (1.209, 0.096, 0.096)),
        ("poi_lumi", "lumi", (1.0186, 0.0277, 0.0277)),
    ],
)
def test_reference_values(shared, name, parameter, expected):
    found = sdsearch.fit(shared / "faults" / f"{name}.json", toys=0).parameters[parameter]
    assert (found.value, *sides(found)) == pytest.approx(expected, abs=0.005)


def two_minima(counts):
    """The second bin puts x near +3 or -3, and the sign decides the background in the first."""
    return counting([4.0, 400.0], counts, histosys("x", [1, 500], [5.5, 498]), signal=[2, 0])


def profile_on_a_grid(model, mus):
    xs = np.linspace(-4, 4, 161)

    def lowest(mu):
        def nll(x):
            return model.nll({"mu": mu, "x": x})

        best = min(xs, key=nll)
        return minimize_scalar(nll, bounds=(best - 0.05, best + 0.05)).fun

    return np.array([lowest(mu) for mu in mus])


@pytest.mark.parametrize("count", [9, 20])
def test_the_errors_of_the_poi_reach_over_a_second_minimum(count):
    result, model = fit(spec := two_minima([count, 700])), sdsearch.load(spec)
    mu = result.parameters["mu"]
    low, high = mu.value - mu.error_down, mu.value + mu.error_up
    best, *ends = profile_on_a_grid(model, [mu.value, low, high])
    assert ends[1] - best == pytest.approx(0.5, abs=1e-3)
    assert low == pytest.approx(0, abs=1e-9) or ends[0] - best == pytest.approx(0.5, abs=1e-3)
    # At x = -3 the background is 8.5, so this signal fits the first bin exactly.
    other = (count - 8.5) / 2
    assert low < other and min(result.profile.mu) < other
    assert profile_on_a_grid(model, [other])[0] - best < 0.5
    (note,) = (note for note in result.notes if "another minimum" in note)
    assert "x = -" in note and "errors include it" in note
    assert result.channels["SR"].postfit.error[1] == pytest.approx(700**0.5, 0.1)


def test_a_second_minimum_is_named_without_a_poi_and_only_where_there_is_one():
    spec = counting(400.0, 700, histosys("x", [500], [498]))
    assert any("another minimum at x = -2.8" in note for note in fit(spec, fix={"mu": 0}).notes)
    spec = counting(400.0, 700, histosys("x", [500], [300]))
    assert not any("another minimum" in note for note in fit(spec, fix={"mu": 0}).notes)


@pytest.mark.parametrize("tolerance", [minos.TOLERANCE, minos.POI_TOLERANCE])
@pytest.mark.parametrize("guess", [0.4, 40])
def test_a_crossing_is_found_on_a_shoulder_of_the_profile(guess, tolerance):
    def rises(rows, distances):
        return 0.5 * (distances / 1.8) ** 0.05

    found = minos.crossings(rises, np.array([float(guess)]), np.array([np.inf]), tolerance)
    assert found == pytest.approx([1.8], max(2 * tolerance, minos.NARROWEST))


@pytest.mark.parametrize("scale", [1e-5, 1e-9, 1e-15])
def test_a_bounded_factor_on_a_vanishing_sample_changes_no_other_error(scale):
    samples = [
        sample("b", 100, modifier("mu", "normfactor")),
        sample("tiny", scale, modifier("u", "normfactor")),
    ]
    result = fit(workspace({"SR": samples}, {"SR": 100}), bounded("u", 0.5, 1.5))
    assert result.parameters["mu"].error == pytest.approx(0.1, 0.01)
    assert result.channels["SR"].postfit.error == pytest.approx([10], 0.01)
    assert sum(sides(result.parameters["u"])) == pytest.approx(1)
