"""Tree learning and inference: arrays in, arrays out. It imports only numpy, numba and scipy.

A layer imports only from those below it:

- `warmup`: loads every kernel before the first request.
- `learners`: CART, the random forest and C5.0. Each turns a `TrainingSet` into `Trees`.
- `explain`: decision paths, Shapley values and feature importance.
- `growing`, `inference`, `stats`: split search and tree growth; prediction; metrics, tests and drift.
- `tree`: what a model is.
- `compiled`, `data`: the compiler and SIMD primitives; the `TrainingSet`.
- `groups`, `control`, `arrays`: dependent rows; progress, cancellation and threads; array types.
"""
