"""Results from closed formulae: a Gaussian measurement of mu with a known width."""

import hashlib
import math

import numpy as np
from scipy.stats import norm

from sdsearch.results import bayes as b
from sdsearch.results import diagnostics as d
from sdsearch.results import frequentist as f
from sdsearch.results.base import SIGMAS, Histogram, InputFile, Limits, Provenance
from sdsearch.settings import Settings


def source(path, content='{"observations": [12345]}', role="workspace"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content)
    digest = hashlib.sha256(path.read_bytes()).hexdigest()
    return InputFile(role=role, path=str(path), sha256=digest)


def common(name="mass_1000", inputs=(), settings=None, observations="observed", **fields):
    provenance = Provenance(
        workspace_digest="0" * 64,
        inputs=list(inputs),
        measurement="search",
        observations=observations,
        settings=Settings(**settings or {}),
        seed=1,
        versions={"sdsearch": "0.1.0", "pyhf": "0.7.6"},
    )
    defaults = {"poi": "mu", "signal_yield": 10.0, "toys": 250_000}
    return defaults | {"name": name, "provenance": provenance} | fields


def limit_at(width, pull):
    return width * (norm.isf(0.05 * norm.cdf(pull)) + pull)


def cls_at(mu, width, pull):
    return min(1.0, norm.sf(mu / width - pull) / norm.cdf(pull))


def q_histogram(mu, width, true):
    edges = np.linspace(0, (mu / width + 4) ** 2, 41)
    below = norm.cdf(np.sqrt(edges) - (mu - true) / width)
    below[0], below[-1] = 0, 1
    return Histogram(edges=edges, values=np.round(50_000 * np.diff(below)))


def hypothesis(mu, width, pull):
    return {
        "q_obs": max(0, mu / width - pull) ** 2,
        "CLs_obs": cls_at(mu, width, pull),
        "CLs_obs_error": 0.02 * cls_at(mu, width, pull),
        "CLs_exp": [cls_at(mu, width, n) for n in SIGMAS],
        "CLsb": norm.sf(mu / width - pull),
        "CLb": norm.cdf(pull),
        "q_sb": q_histogram(mu, width, mu),
        "q_b": q_histogram(mu, width, 0),
    }


def band(width, pull):
    expected = [limit_at(width, n) for n in SIGMAS]
    return {
        "observed": limit_at(width, pull),
        "observed_error": 0.01 * limit_at(width, pull),
        "expected": expected,
        "expected_error": [0.012 * value for value in expected],
    }


def limit(width=0.5, pull=-0.5, points=0, **fields):
    values = band(width, pull)
    mus = np.linspace(0, 5 * width, points + 1)[1:]
    made = {
        "scan": [f.ScanPoint(mu=mu, **hypothesis(mu, width, pull)) for mu in mus],
        "asymptotic": Limits(observed=0.97 * values["observed"], expected=values["expected"]),
    }
    return f.LimitResult(**values | made | common(**fields))


def cls(width=0.5, pull=-0.5, **fields):
    made = {"test_poi": 1, "CLs_exp_error": [0.001] * 5}
    return f.CLsResult(**hypothesis(1, width, pull) | made | common(**fields))


def p0(pull=2.0, **fields):
    p = norm.sf(pull) if pull > 0 else 1
    made = {"p0": p, "significance": max(pull, 0), "p0_error": math.sqrt(p * (1 - p) / 2e5)}
    made["asymptotic"] = f.PValue(p0=norm.sf(max(pull, 0)), significance=max(pull, 0))
    return f.P0Result(**made | {"q0_obs": pull**2, "mu_hat": max(pull, 0)} | common(**fields))


def global_p0(**fields):
    local = [
        f.LocalP0(name=f"m{z}", mass=500 * z, q0_obs=z**2, p0=norm.sf(z), significance=z)
        for z in (1, 3, 2)
    ]
    made = {"p0": 0.004, "p0_error": 1e-4, "significance": norm.isf(0.004), "trials_factor": 2.96}
    return f.GlobalP0Result(**made | common(**fields), most_significant="m3", local=local)


def interval(**fields):
    mu = np.linspace(0, 6, 25)
    made = {"lower": 1.04, "upper": 4.96, "lower_error": 0.01, "upper_error": 0.02, "mu_hat": 3}
    return f.IntervalResult(**made | common(**fields), scan_mu=mu, scan_p=2 * norm.sf(abs(mu - 3)))


def coverage(**fields):
    points = [
        d.CoveragePoint(method=method, mu=mu, coverage=0.95 + 0.05 / (1 + mu**k), error=0.003)
        for method, k in (("cls", 3), ("bayes", 4))
        for mu in (0.5, 1, 2, 3)
    ]
    return d.CoverageResult(**common(**fields), points=points)


def bayes(width=0.5, pull=-0.5, names=("mu", "beta", "scale"), draws=200, **fields):
    rng, edges = np.random.default_rng(1), np.linspace(0, 4 * width, 51)
    samples = rng.normal(size=(draws, len(names))).cumsum(axis=1)
    samples[:, 0] = abs(samples[:, 0]) * width
    counts, limit_edges = np.histogram(limit_at(width, rng.normal(size=draws)), 50)
    density = np.diff(norm.cdf(edges / width - pull)) / np.diff(edges) / norm.cdf(pull)
    chain = {"walkers": 32, "steps": 9000, "burn_in": 500, "acceptance": 0.4}
    made = {
        "prior": "flat",
        "chain": b.ChainSummary(**chain, autocorrelation_time=61.5, effective_samples=4423),
        "posterior": Histogram(edges=edges, values=density),
        "corner": b.Corner(names=names, samples=samples.tolist()),
        "toy_limits": Histogram(edges=limit_edges, values=counts.tolist()),
    }
    return b.BayesResult(**band(width, pull) | made | common(**fields))


def fit(
    names=("lumi", "scale", "fakes"), channels=("CR", "SR"), samples=("A", "B"), bins=2, **fields
):
    rng, shared = np.random.default_rng(1), common(**fields)
    free = {"fixed": False, "at_bound": False}
    parameters = [
        d.FittedParameter(name=name, value=pull, error=0.9, pull=pull, constraint=0.9, **free)
        for name, pull in zip(names, rng.normal(0, 0.5, len(names)), strict=True)
    ]
    parameters.append(
        d.FittedParameter(
            name=shared["poi"], value=1, error=0.5, pull=None, constraint=None, **free
        )
    )
    sizes = 0.2 / np.arange(1, len(names) + 1)
    mu = np.linspace(0, 2.5, 26)
    return d.FitResult(
        **shared,
        nll=12.5,
        parameters=parameters,
        correlated=[parameter.name for parameter in parameters],
        correlation=np.corrcoef(rng.normal(size=(len(parameters), 60))).tolist(),
        impacts=[
            d.Impact(name=n, prefit_up=s, prefit_down=-s, postfit_up=0.9 * s, postfit_down=-0.8 * s)
            for n, s in zip(names, sizes, strict=True)
        ],
        group_impacts=[d.GroupImpact(name=n, parameters=[n], impact=0.1) for n in names[:3]],
        channels=[_channel(rng, n, samples, bins, 400 / 5**i + 2) for i, n in enumerate(channels)],
        profile=d.Profile(mu=mu, profile=2 * (mu - 1) ** 2, projection=4 * (mu - 1) ** 2),
        goodness_of_fit=d.GoodnessOfFit(statistic=2.1, p_value=0.35, p_value_error=0.005),
    )


def _channel(rng, name, samples, bins, size):
    values = {
        sample: size * rng.uniform(0.5, 1, bins) / (i + 1) for i, sample in enumerate(samples)
    }
    total = sum(values.values())
    yields = d.Yields(samples=values, total=total, error=0.1 * total)
    data = rng.poisson(total).tolist()
    return d.ChannelYields(name=name, data=data, prefit=yields, postfit=yields)


def mass_scan(make, masses=(500, 1000, 1500), directory=None, scale=1.0, **fields):
    return [
        make(
            width=scale * 500 / mass,
            pull=math.sin(mass / 300),
            name=f"mass_{mass}",
            mass=mass,
            inputs=[source(directory / f"mass_{mass}.json")] if directory else [],
            **fields,
        )
        for mass in masses
    ]


def grid(make, labels, points, **fields):
    """The median limit is exp((x + y / 2 - 1400) / 200), which is 1 on a straight line."""
    return [
        make(
            width=math.exp((point[0] + point[1] / 2 - 1400) / 200) / norm.isf(0.025),
            name="_".join(map(str, point)),
            point=dict(zip(labels, point, strict=True)),
            **fields,
        )
        for point in points
    ]
