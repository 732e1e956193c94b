"""Training turns a `Plan` into a `Model`, in a worker.

`job` runs `pipeline`, which gets its rows from `loading`, fits them with `fitting`, and evaluates the model
with `cross_validation`, `importance`, `leakage` and `holdout_shift`. `memory_estimate` refuses a training
that is too large, and `seen_rows` finds a model's training rows in another dataset, with `refreshed_rows`.
"""
