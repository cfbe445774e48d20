"""Write the invented inputs of docs/tutorial.md into the current directory.

events.root holds weighted events, and histograms.root the same events binned.
"""

import numpy as np
import uproot

EDGES = np.linspace(200, 1200, 11)
MASSES = (400, 600, 800)
BACKGROUNDS = {"top": (600, 110, 0.85), "diboson": (60, 170, 0.05)}
"""The expected events, the length of the tail in GeV, and the share with a b jet."""
SIMULATED = 20_000


def background(rng, count, tail, tagged):
    mll = 200 + rng.exponential(tail, count)
    return {"mll": mll, "bjets": rng.binomial(1, tagged, count).astype(np.int32)}


def weighted(rng, events, expected):
    return events | {"weight": rng.normal(1, 0.2, SIMULATED) * expected / SIMULATED}


def make_trees(rng):
    trees, observed = {}, []
    for name, (expected, tail, tagged) in BACKGROUNDS.items():
        trees[name] = weighted(rng, background(rng, SIMULATED, tail, tagged), expected)
        observed.append(background(rng, rng.poisson(expected), tail, tagged))
    trees["data"] = {key: np.concatenate([part[key] for part in observed]) for key in observed[0]}
    top = trees["top"]
    top["mll_scale_up"] = 200 + (top["mll"] - 200) * 1.04
    top["mll_scale_down"] = 200 + (top["mll"] - 200) * 0.96
    for mass in MASSES:
        peak = rng.normal(mass, 0.06 * mass, SIMULATED)
        events = {"mll": peak, "bjets": np.zeros(SIMULATED, np.int32)}
        trees[f"signal_{mass}"] = weighted(rng, events, 25 * (400 / mass) ** 2)
    return trees


def histogram(values, weights):
    """A TH1D with underflow, overflow and the sums of squared weights."""
    edges = [-np.inf, *EDGES, np.inf]
    sums, squares = (np.histogram(values, edges, weights=w)[0] for w in (weights, weights**2))
    axis = uproot.writing.identify.to_TAxis("xaxis", "", len(EDGES) - 1, EDGES[0], EDGES[-1])
    moments = [np.sum(w) for w in (weights, weights**2, weights * values, weights * values**2)]
    return uproot.writing.identify.to_TH1x(None, "", sums, len(values), *moments, squares, axis)


def main():
    trees = make_trees(np.random.default_rng(1))
    with uproot.recreate("events.root") as events, uproot.recreate("histograms.root") as binned:
        for name, tree in trees.items():
            events.mktree(name, {key: column.dtype for key, column in tree.items()}).extend(tree)
            weights = tree.get("weight", np.ones(len(tree["mll"])))
            for region, kept in {"CR": tree["bjets"] > 0, "SR": tree["bjets"] == 0}.items():
                for column in (key for key in tree if key.startswith("mll")):
                    path = f"{region}/{name}{column.removeprefix('mll')}"
                    binned[path] = histogram(tree[column][kept], weights[kept])
    print("Wrote events.root and histograms.root")


if __name__ == "__main__":
    main()
