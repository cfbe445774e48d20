"""Bayesian limits beside an independent sampler on pyhf's own logpdf.

    python -m benchmarks.bayes_peer [DRAWS [NAME...]]

The peer is BlackJAX's NUTS, with JAX's gradients. It shares no code with sdsearch. Parameters with
bounds are sampled through a softplus or a logistic function.
"""

import sys
from typing import Any

import blackjax
import jax
import jax.numpy as jnp
import numpy as np
import pyhf

import sdsearch
from benchmarks.harness import SHARED, measure, read, table

BATCHES = 20


def _workspace(name: str) -> tuple[dict[str, Any], str]:
    if name == "1lbb":
        return read(SHARED / "1lbb_700_250.json"), "mu_SIG"
    patches = pyhf.PatchSet(read(SHARED / "sbottom_A.patchset.json"))
    return patches["sbottom_1500_205_60"].apply(read(SHARED / "sbottom_A_bkg.json")), "mu_Sig"


def _bounds(spec: dict[str, Any], model: Any) -> tuple[np.ndarray, np.ndarray]:
    """Those that the file states. Otherwise factors start at zero, and nothing else is bounded."""
    config = model.config
    low = np.where(np.transpose(config.suggested_bounds())[0] < 0, -np.inf, 0)
    high = np.full(config.npars, np.inf)
    for entry in spec["measurements"][0]["config"]["parameters"]:
        if "bounds" in entry and entry["name"] in config.par_order:
            place = config.par_slice(entry["name"])
            low[place], high[place] = np.transpose(entry["bounds"])
    low[config.poi_index], high[config.poi_index] = 0, np.inf
    return low, high


def nuts(spec: dict[str, Any], poi: str, draws: int) -> tuple[float, float]:
    """The 95 % limit, and its error from the scatter between batches of the chain."""
    pyhf.set_backend("jax", precision="64b")
    workspace = pyhf.Workspace(spec)
    model = workspace.model(poi_name=poi)
    data, start = jnp.array(workspace.data(model)), np.array(model.config.suggested_init())
    free = np.flatnonzero(~np.array(model.config.suggested_fixed()))
    low, high = (side[free] for side in _bounds(spec, model))
    both, lower = np.isfinite(high), np.isfinite(low) & np.isinf(high)
    origin, span = np.where(np.isfinite(low), low, 0), np.where(both, high - low, 1)

    def values(u: Any) -> Any:
        return origin + jnp.where(
            both, span * jax.nn.sigmoid(u), jnp.where(lower, jax.nn.softplus(u), u)
        )

    def log_density(u: Any) -> Any:
        log_jacobian = (both | lower) * jax.nn.log_sigmoid(u) + both * jax.nn.log_sigmoid(-u)
        return model.logpdf(jnp.array(start).at[free].set(values(u)), data)[0] + log_jacobian.sum()

    share = ((start[free] - origin) / span).clip(0.01, 0.99)
    first = np.where(both, np.log(share / (1 - share)), np.where(lower, 0.55, start[free]))
    warm_up, sample = jax.random.split(jax.random.key(0))
    adaptation = blackjax.window_adaptation(blackjax.nuts, log_density)
    (state, tuned), _ = adaptation.run(warm_up, jnp.array(first), 400)
    step, place = blackjax.nuts(log_density, **tuned).step, list(free).index(model.config.poi_index)

    def advance(state: Any, key: Any) -> tuple[Any, Any]:
        state, _ = step(key, state)
        return state, values(state.position)[place]

    mus = np.array(jax.lax.scan(advance, state, jax.random.split(sample, draws))[1])
    limit = np.quantile(mus, 0.95)
    shares = [(batch < limit).mean() for batch in np.array_split(mus, BATCHES)]
    spread = np.std(shares, ddof=1) / np.sqrt(BATCHES)
    below, above = np.quantile(mus, [0.95 - 2 * spread, 0.95 + 2 * spread])
    return float(limit), float(above - below) / 4


def main(draws: int = 20_000, *names: str) -> None:
    def row(name: str) -> list[object]:
        spec, poi = _workspace(name)
        ours = measure(lambda: sdsearch.bayes(spec, poi=poi, toys=0, jobs=1))
        peer = measure(lambda: nuts(spec, poi, int(draws)))
        limits = (ours.value.observed, ours.value.observed_error), peer.value
        pull = (limits[0][0] - limits[1][0]) / np.hypot(limits[0][1], limits[1][1])
        first, second = (f"{limit:.3f} ± {error:.3f}" for limit, error in limits)
        return [name, first, ours.cpu, second, peer.cpu, float(pull)]

    table(
        f"Bayesian limits beside {int(draws):,} draws of NUTS on pyhf",
        ["Workspace", "sdsearch", "CPU-seconds", "NUTS", "CPU-seconds", "Pull"],
        map(row, names or ("sbottom", "1lbb")),
    )


if __name__ == "__main__":
    main(*sys.argv[1:])  # type: ignore[arg-type]
