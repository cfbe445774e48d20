"""Weighted toys stay right, whatever their shortcuts do."""

import numpy as np
import pytest
from builders import (
    EXAMPLE,
    assert_limits,
    assert_within,
    counting,
    histosys,
    normsys,
    numbers,
    random_workspace,
)
from differential.families import negative_signal
from enumeration import Constrained, KnownBackground, OnOff, last_crossing
from scipy.stats import chi2, norm, poisson

import sdsearch
from sdsearch.errors import NoResultError
from sdsearch.frequentist import discovery
from sdsearch.frequentist.weighted import pools, predictor, proposal, scan, study
from sdsearch.frequentist.weighted.proposal import Components, Family, Mixture


@pytest.fixture(scope="module")
def exact():
    model = Constrained(8.0, 2.0, 10, 60)
    return model.spec, model.limits(3, 24, steps=30)


@pytest.fixture(scope="module")
def on_off():
    model = OnOff(2, [9, 5], [50, 36])
    return model.spec, model.limits(2, 24, steps=400)


def test_weights_are_likelihood_ratios_and_are_bounded():
    family = Family(np.array([0, 0, 0.5]))
    means = np.array([[3.0, 0.0, 1.0], [7.0, 2.0, 0.2], [0.4, 0.0, 3.0]])
    wide = Components(means[2:], np.array([[1, 1, 1.4]]))
    mixture = Mixture.of(family, (0.5, means[:2]), (0.5, wide))
    data = mixture.draw(20_000, np.random.default_rng(0))
    densities = np.array(
        [
            poisson.pmf(data[:, :2], m[:2]).prod(1) * norm.pdf(data[:, 2], m[2], width)
            for m, width in zip(means, [0.5, 0.5, 0.7], strict=True)
        ]
    )
    weights = np.exp(mixture.log_weights(data, means[:2]))
    np.testing.assert_allclose(weights, densities[:2] / (mixture.shares @ densities), atol=1e-10)
    assert weights.max() <= 4 + 1e-9
    assert_within(weights.mean(axis=1), weights.std(axis=1) / len(data) ** 0.5, [1, 1])


@pytest.mark.parametrize("terms", ["noise", "backwards"])
def test_a_useless_predictor_costs_toys_and_leaves_the_answer(exact, monkeypatch, terms):
    spec, (observed, *band) = exact
    usual, predict = sdsearch.limits(spec, precision=0.002), predictor.Predictor.__call__

    def useless(self, data):
        return np.sin(1e6 * data[:, 1]) + 2 if terms == "noise" else 4 - predict(self, data)

    monkeypatch.setattr(predictor.Predictor, "__call__", useless)
    result = sdsearch.limits(spec, precision=0.002)
    assert_limits(result, observed, band)
    assert result.observed_error <= 0.002 * result.observed
    assert result.toys > 2 * usual.toys


def test_poor_weights_fall_back_to_plain_toys(exact, monkeypatch):
    """Nearly all toys are drawn where neither hypothesis has any."""
    mixture_of = Mixture.of.__func__

    def misplaced(cls, family, *groups):
        return mixture_of(cls, family, (0.001, groups[0][1]), (1, groups[0][1] + 1000))

    monkeypatch.setattr(proposal.Mixture, "of", classmethod(misplaced))
    spec, (observed, *band) = exact
    result = sdsearch.limits(spec)
    assert_limits(result, observed, band)
    assert numbers(result) == numbers(sdsearch.limits(spec, sampling="plain"))


@pytest.mark.parametrize(
    "spec",
    [
        random_workspace(3),
        counting([4.0, 1.0], [6, 1], normsys("a", 1.6, 1.4), signal=[1, 1]),
        counting([9.0, 0.8], [7, 0], histosys("a", [12, 2.0], [7, -0.3]), signal=[2, 1]),
    ],
    ids=["all modifiers", "same-sided", "corner"],
)
def test_weighted_and_plain_toys_agree_and_weighted_ones_are_fewer(spec):
    ours, plain = (sdsearch.limits(spec, sampling=s) for s in ("weighted", "plain"))
    errors = np.hypot(*([r.observed_error, *r.expected_error] for r in (ours, plain)))
    assert_within([ours.observed, *ours.expected], errors, [plain.observed, *plain.expected])
    assert ours.toys < plain.toys / 5


def test_a_far_tail_that_one_sided_systematics_widen_agrees_with_plain_toys():
    shifts = [normsys(f"a{i}", 1.12, 1.1) for i in range(6)]
    spec = counting([6.0, 20.0], [19, 26], *shifts, signal=[1, 0.2])
    ours, plain = sdsearch.p0(spec, precision=0.02), sdsearch.p0(spec, toys=300_000)
    assert ours.significance > 3
    assert_within(ours.p0, np.hypot(ours.p0_error, plain.p0_error), plain.p0)


def test_more_precision_reuses_the_stored_toys(tmp_path, monkeypatch):
    drawn, draw = [], pools.SampledPool._draw

    def counting_draws(self, means, count, rng):
        drawn.append(count)
        return draw(self, means, count, rng)

    monkeypatch.setattr(pools.SampledPool, "_draw", counting_draws)

    def run(precision, **options):
        drawn.clear()
        return numbers(sdsearch.limits(EXAMPLE, precision=precision, **options)), sum(drawn)

    fresh, cost = run(0.002)
    _, first = run(0.003, store=tmp_path)
    resumed, second = run(0.002, store=tmp_path)
    assert resumed == fresh
    assert second < cost - first / 2
    assert run(0.002, store=tmp_path) == (fresh, 0)


def test_a_grid_is_shown_and_the_limits_are_still_bracketed(exact):
    spec, (observed, *band) = exact
    result = sdsearch.limits(spec, scan=[2, 12, 30])
    assert [point.mu for point in result.scan] == [2, 12, 30]
    assert_limits(result, observed, band)


def test_a_quantile_next_to_a_step_falls_on_its_right_side():
    """The +2 sigma level lies so near a step that 100,000 plain toys would not tell the side."""
    model = KnownBackground([1, 0.9], [4, 0.3], [1, 2], [40, 34])
    exact = last_crossing(lambda mu: model.cls(mu)[5] > 0.05, np.linspace(4, 6, 100))
    results = [sdsearch.limits(model.spec, seed=seed) for seed in range(8)]
    edges, errors = np.transpose([(r.expected[4], r.expected_error[4]) for r in results])
    assert_within(edges, errors, [exact] * 8)
    assert errors.max() < 0.007 * exact


def test_a_slow_p0_settles_for_a_precise_significance_and_says_so(monkeypatch):
    model = Constrained(6.0, 1.5, 24, 80)
    quick = sdsearch.p0(model.spec, precision=0.004)
    monkeypatch.setattr(discovery, "PATIENCE", 1e-9)
    slow = sdsearch.p0(model.spec, precision=0.004)
    assert quick.p0_error <= 0.004 * quick.p0 < slow.p0_error
    assert slow.significance_error <= 0.00401
    assert_within([quick.p0, slow.p0], [quick.p0_error, slow.p0_error], [model.p0()] * 2, 0.01)
    assert not quick.notes
    assert "`precision`" in slow.notes[0]


@pytest.mark.parametrize(
    ("yields", "scaling", "shifted", "cl", "edge", "exact"),
    [
        (
            [[0.72, 1.29], [4.74, 4.19], [6, 4]], (0.86, 1.6), ([4.12, 4.47], [2.78, 9.51]),
            0.95, 0, 2.579,
        ),
        ([[1], [4], [2]], (1.1, 2.12), ([5.97], [3.74]), 0.95, 0, 3.69),
        ([[1], [7.12], [4]], (0.82, 0.6), ([6.15], [7.07]), 0.8997, 4, 20.88),
    ],
    ids=["a second way into the tail", "few toys at first", "hypotheses in two minima"],
)  # fmt: skip
def test_band_edges_where_one_nuisance_bends_the_statistic(
    yields, scaling, shifted, cl, edge, exact
):
    """The exact values are sums over the counts and the auxiliary datum, with fits on a grid."""
    signal, background, counts = yields
    spec = counting(background, counts, histosys("a", *shifted), signal=signal)
    spec["channels"][0]["samples"][0]["modifiers"].append(normsys("a", *scaling))
    results = [sdsearch.limits(spec, cl=cl, seed=seed) for seed in range(4)]
    edges, errors = np.transpose([(r.expected[edge], r.expected_error[edge]) for r in results])
    assert_within(edges, errors, [exact] * 4, 0.002)


def test_toys_are_aimed_at_a_second_way_into_a_tail(monkeypatch):
    """A tenth of this -2 sigma tail has the auxiliary datum near +3 sigma, away from the rest.

    The exact value is a sum over the counts and that datum, with fits on a grid.
    """
    shape = histosys("a", [3.76, 4.08], [1.49, 3.74])
    spec = counting([1.85, 3.18], [1, 5], shape, signal=[1.17, 0.44])
    spec["channels"][0]["samples"][0]["modifiers"].append(normsys("a", 1.8, 0.86))
    auxiliary, draw = [], pools.SampledPool._draw

    def noting_draws(self, means, count, rng):
        drawn = draw(self, means, count, rng)
        auxiliary.extend(drawn.data[:, 2] if self.stream.startswith("-2 sigma") else [])
        return drawn

    monkeypatch.setattr(pools.SampledPool, "_draw", noting_draws)
    results = [sdsearch.limits(spec, seed=seed, jobs=1) for seed in range(3)]
    edges, errors = np.transpose([(r.expected[0], r.expected_error[0]) for r in results])
    assert_within(edges, errors, [2.323] * 3, 0.002)
    assert np.mean(np.array(auxiliary) > 3) > 0.03


@pytest.mark.parametrize("seed", range(4))
def test_the_last_tooth_of_a_sawtooth_is_found_whatever_the_seed(on_off, seed):
    """A later tooth of the +1 sigma curve stays 0.3 % below the level."""
    spec, exact = on_off
    result = sdsearch.limits(spec, seed=seed)
    np.testing.assert_allclose([result.observed, *result.expected], exact, rtol=0.002)
    assert_limits(result, exact[0], exact[1:])


def test_dealt_copies_follow_the_mixture():
    means = np.array([[0.3, 40.0, 0.0], [4.0, 2.0, 1.5]])
    mixture = Mixture.of(Family(np.zeros(3)), (0.3, means[:1]), (0.7, means[1:]))
    rows, copies = mixture.draw_distinct(10**7, np.random.default_rng(0))
    assert copies.sum() == 10**7
    assert len(np.unique(rows, axis=0)) == len(rows)
    expected = 10**7 * poisson.pmf(rows[:, None], means).prod(axis=2) @ [0.3, 0.7]
    np.testing.assert_allclose(10**7 * np.exp(mixture.log_probabilities(rows)), expected)
    common = expected > 30
    assert chi2.sf(((copies - expected) ** 2 / expected)[common].sum(), common.sum()) > 1e-4


def test_blocks_of_a_pool_follow_the_mixture():
    """The counts of one datum come from tables, and those of the other are too large for that."""
    means = np.array([[0.02, 3e6, 1.0], [70.0, 1e6, -2.0]])
    mixture = Mixture.of(Family(np.array([0, 0, 0.5])), (0.4, means[:1]), (0.6, means[1:]))
    data = np.vstack(list(mixture.blocks(40_000, 700, np.random.default_rng(0))))
    is_first = data[:, 1] > 2e6
    assert_within(is_first.mean(), (0.24 / 40_000) ** 0.5, 0.4)
    for part, mean in zip((data[is_first], data[~is_first]), means, strict=True):
        variances = np.array([*mean[:2], 0.25])
        assert_within(part.mean(axis=0), np.sqrt(variances / len(part)), mean)
        spreads = np.sqrt((2 * variances**2 + variances * [1, 1, 0]) / len(part))
        assert_within(part.var(axis=0), spreads, variances)


def test_a_curve_that_bends_sharply_is_not_interpolated_straight():
    """CLs plunges where the negative signal empties a bin."""
    spec = negative_signal(np.random.default_rng(0))
    results = [sdsearch.limits(spec, seed=seed) for seed in range(12)]
    edges, errors = np.transpose([(r.expected[3], r.expected_error[3]) for r in results])
    cls = sdsearch.cls(spec, test_poi=edges.mean(), precision=0.003)
    # ln CLs falls 16 times as fast as ln mu rises there.
    error = 16 * np.linalg.norm(errors) / edges.sum()
    assert_within(cls.CLs_exp[3], np.hypot(0.05 * error, cls.CLs_exp_error[3]), 0.05)


@pytest.mark.parametrize("command", [sdsearch.limits, sdsearch.interval])
def test_max_toys_also_bounds_the_first_round(exact, command):
    with pytest.raises(NoResultError, match="10 toys allowed"):
        command(exact[0], max_toys=10, precision=0.04)


def test_a_band_value_of_exactly_one_needs_no_more_toys():
    """At a small mu, over a third of the background's toys have a statistic of zero."""
    model = Constrained(8.0, 2.0, 10, 60)
    result = sdsearch.cls(model.spec, test_poi=0.7, precision=0.03)
    assert result.CLs_exp[3:] == [1, 1]
    assert_within(result.CLs_obs, result.CLs_obs_error, model.cls(0.7)[0], 0.002)
    assert numbers(result) != numbers(
        sdsearch.cls(model.spec, test_poi=0.7, precision=0.03, sampling="plain")
    )


def test_a_tiny_cls_gets_the_toys_that_it_takes_to_be_shown(monkeypatch):
    """Only its magnitude is asked for, which a first round may not even give."""
    for module in (study, scan):
        monkeypatch.setattr(module, "LEAST_SHOWN", 3000)
    model = Constrained(8.0, 2.0, 10, 90)
    result = sdsearch.cls(model.spec, test_poi=26, precision=0.1)
    assert_within(result.CLs_obs, result.CLs_obs_error, model.cls(26)[0], 0.01)
