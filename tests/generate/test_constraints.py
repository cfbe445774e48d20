"""Built likelihoods against the formulae, written out directly."""

import numpy as np
import pyhf
import pytest
from scipy import special, stats

from sdsearch.errors import UsageError

EFFECTS = {
    "II": {("C", "CR"): (1.2, 0.8), ("C", "SR"): (1.4, 0.7)},
    "III": {
        ("A", "CR"): (1.02, 0.98),
        ("B", "CR"): (1.05, 0.96),
        ("A", "SR"): (1.1, 0.92),
        ("B", "SR"): (1.15, 0.88),
        ("signal", "SR"): (1.05, 0.94),
    },
    "IV": {
        ("A", "CR"): (1.01, 0.99),
        ("B", "CR"): (1.05, 0.95),
        ("A", "SR"): (1.2, 0.8),
        ("B", "SR"): (1.25, 0.75),
    },
}


def poisson(n, rate):
    return np.sum(special.xlogy(n, rate) - rate - special.gammaln(np.add(n, 1)))


def exponential_factor(theta, up, down):
    """Powers outside [-1, 1]; inside, the polynomial that meets them up to second derivatives."""
    if abs(theta) >= 1:
        return (up if theta > 0 else down) ** abs(theta)
    k = np.arange(1, 7)
    rows, values = [], []
    for x, end, slope in ((1.0, up, np.log(up)), (-1.0, down, -np.log(down))):
        rows += [x**k, k * x ** (k - 1), k * (k - 1) * x ** (k - 2)]
        values += [end - 1, end * slope, end * slope**2]
    return 1 + np.linalg.solve(rows, values) @ theta**k


def additive_factor(theta, up, down):
    if abs(theta) >= 1:
        return 1 + abs(theta) * ((up if theta > 0 else down) - 1)
    even = theta**2 * (15 - 10 * theta**2 + 3 * theta**4) / 16
    return 1 + theta * (up - down) / 2 + even * (up + down - 2)


def uniform_factor(theta, up, down):
    return 1 + theta * (up - down) / 2


def log_likelihood(plain, p, factors, mc_stat, shared):
    """Takes only yields, MC errors and counts from the workspace that has no constructions."""
    total = stats.norm.logpdf(1, p["lumi"][0], 0.03)
    total += sum(stats.norm.logpdf(0, p[s][0]) for s, f in factors.items() if f != uniform_factor)
    for channel, observed in zip(plain["channels"], plain["observations"], strict=True):
        region = channel["name"]
        nominal = {s["name"]: np.array(s["data"]) for s in channel["samples"]}
        error = {s["name"]: np.array(s["modifiers"][-1]["data"]) for s in channel["samples"]}
        rate = {
            name: values
            * np.prod(
                [f(p[s][0], *EFFECTS[s].get((name, region), (1, 1))) for s, f in factors.items()]
            )
            for name, values in nominal.items()
        }
        gamma = p[f"{'mcstat' if mc_stat == 'poisson' else 'staterror'}_{region}"]
        own = {name: p[f"stat_{name}_{region}"] for name in rate if name not in shared}
        rate = {name: values * own.get(name, gamma) for name, values in rate.items()}
        simulated = p["beta_A"] * rate["A"] + rate["B"] + p["mu"] * rate["signal"]
        total += poisson(observed["data"], p["lumi"] * simulated + rate["C"])
        tau = sum(nominal[s] for s in shared) ** 2 / sum(error[s] ** 2 for s in shared)
        if mc_stat == "poisson":
            total += poisson(tau, gamma * tau)
        else:
            total += stats.norm.logpdf(1, gamma, tau**-0.5).sum()
        for name, factor in own.items():
            filled = nominal[name] > 0
            tau = (nominal[name][filled] / error[name][filled]) ** 2
            total += poisson(tau, factor[filled] * tau)
            # An empty bin's factor is fixed by pyhf, or pinned where a companion shares it.
            pinned = factors["III"] == uniform_factor and (name, region) == ("signal", "SR")
            tau = 1e8 if pinned else 1
            total += poisson(tau, factor[~filled] * tau)
    return total


def random_point(model, rng):
    point = {}
    for name in model.config.par_order:
        parset = model.config.param_set(name)
        low, high = np.transpose(parset.suggested_bounds)
        centre = np.array(parset.suggested_init)
        width = 1.2 if name in EFFECTS else 0.03
        point[name] = rng.uniform(
            np.maximum(low, centre - 1.5 * width), np.minimum(high, centre + 1.5 * width)
        )
        point[name] = np.where(parset.suggested_fixed, centre, point[name])
    return point


@pytest.mark.parametrize("binned", [False, True], ids=["one bin", "several bins"])
@pytest.mark.parametrize(
    ("third", "mc_stat", "uniform"),
    [
        pytest.param("normsys", "poisson", [], id="the paper"),
        pytest.param("normsys", "poisson", ["IV"], id="the paper's uniform variant"),
        ("histosys", "staterror", []),
        ("histosys", "staterror", ["IV"]),
        ("histosys", "poisson", ["IV"]),
        ("histosys", "staterror", ["II", "III", "IV"]),
    ],
)
def test_the_likelihood_is_the_formula(build, small, binned, third, mc_stat, uniform):
    text = small.replace("[500, 1000, 2000]", "[300]").replace('"histosys"', f'"{third}"')
    if binned:
        text = text.replace("[60, 120]", "[60, 90, 120]")
        text = text.replace('["M - 100", 3000]', '["M - 100", "M", "M + 150", 3000]')
    shared = ["A", "B"]
    if third == "normsys":
        text = text.replace('"shapesys"  # a term of its own;', '"shared" #')
        shared.append("signal")
    plain = build(text)[300]
    workspace = pyhf.Workspace(build(text, mc_stat=mc_stat, uniform=uniform)[300])
    model = workspace.model()
    factors = dict.fromkeys(EFFECTS, exponential_factor)
    if third == "histosys":
        factors["III"] = additive_factor
    factors |= dict.fromkeys(uniform, uniform_factor)
    rng = np.random.default_rng(1)
    for _ in range(6):
        point = random_point(model, rng)
        found = model.logpdf(np.concatenate([*point.values()]), workspace.data(model))[0]
        formula = log_likelihood(plain, point, factors, mc_stat, shared)
        assert found == pytest.approx(formula, rel=1e-9)
    for name in uniform:
        assert not model.config.param_set(name).constrained
        assert model.config.param_set(name).suggested_bounds == [[0 if name == "IV" else -1, 1]]


@pytest.mark.parametrize("options", [{"uniform": "IV"}, {"mc_stat": "poisson", "uniform": "II"}])
def test_bins_without_mc_events_leave_the_model_finite(build, small, options):
    text = small.replace('["M - 400", 3000]', '["M - 400", 2900, 3000, 4000]')
    workspace = pyhf.Workspace(build(text, **options)[2000])
    model = workspace.model()
    assert np.isfinite(model.logpdf(model.config.suggested_init(), workspace.data(model))).all()


def test_shortcuts_equal_the_config_keys(build, small):
    keyed = small.replace('= "gaussian" #', '= "uniform" #').replace('= "staterror"', '= "poisson"')
    assert build(keyed) == build(small, uniform=["IV"], mc_stat="poisson")


@pytest.mark.parametrize(("source", "message"), [("iv", "Did you mean 'IV'"), ("I", "Gaussian")])
def test_a_wrong_uniform_source_is_refused(build, small, source, message):
    with pytest.raises(UsageError, match=message):
        build(small, uniform=source)


def test_the_signal_does_not_set_the_width_of_the_shared_term(build, small):
    def widths(events):
        spec = build(small.replace("yield = 10\n", f"yield = {events}\n"))[2000]
        return pyhf.Workspace(spec).model().config.param_set("staterror_SR").sigmas

    assert widths(1) == widths(1000)


def test_only_bounds_that_were_asked_for_can_be_reached(build, small):
    def bounds(text):
        settings = build(text)[500]["measurements"][0]["config"]["parameters"]
        return {entry["name"]: entry["bounds"] for entry in settings if "bounds" in entry}

    assert bounds(small) == {"lumi": [[0, 31]]}
    asked = small.replace('"beta_A"', '{ name = "beta_A", bounds = [0.5, 2] }')
    assert bounds(asked)["beta_A"] == [[0.5, 2]]
