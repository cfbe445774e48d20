"""Tail probabilities from weighted toys, which reach a precision with far fewer fits.

Drawing a toy costs much less than fitting it. So a large pool is drawn around the threshold of the
tail, and is weighted back to each hypothesis (`proposal`). A `pilot` trains a `predictor` of the
test statistic. `planning` uses it to `aim` the pool at the `ways` into the tail, and to make the
`design` that chooses which toys to fit. The `estimator` calibrates their weights to the whole pool.
A `study` runs these steps. Only fitted toys ever count towards a tail, so a poor predictor costs
time and does not move the answer.
"""
