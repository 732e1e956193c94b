"""What a model is, whichever learner made it.

- `nodes`: `Trees`, the one format, which also says where a missing value goes.
- `ensemble`: how the trees' leaves combine into a prediction.
- `competing_splits`: the runner-up splits of a single tree.
- `concatenation`, `memory_map`: joining and slicing sets of trees, also those too large for memory.
- `validation`: the checks that imported trees must pass.
- `monotone`: clipping node values to meet monotone constraints.
"""
