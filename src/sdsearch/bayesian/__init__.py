"""Bayesian limits. docs/bayes.md describes the method, and `limits.py` is the place to start.

The observed limit (`observed`): `modes` finds the peaks of the posterior, and `laplace` puts a
Gaussian on each. From these, `walkers` start, and emcee takes their `moves` on the `posterior`,
tuned by `metric` and `ridge`. `chain` runs them until their `moments` show convergence, and reads
the limit off the POI's `histogram`.

The band (`band`): a `pool` of toys is ordered by a rough limit from the `profile` likelihood, and
cut into `strata`. `marginal` integrates a few toys of each, by `importance` sampling or by chains.
`toy_quantiles` turns their limits into the band and its errors.

Many data sets are treated at once, so arrays have the data set as their first axis. The last axis
holds one of these:

    point  every parameter of the model, as the engine takes them
    x      the parameters that are sampled, with the POI last (see `space`)
    u      the coordinates in which the walkers move (see `posterior`)

The energy is minus the logarithm of the posterior density in u.
"""
