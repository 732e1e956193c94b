"""What would change a model's answer: counterfactuals, what-if curves and partial dependence.

- `routes`, `schemas`, `service`: the API, and the counterfactuals of one row.
- `search`: the engine's search, with every result checked by scoring it as a caller would send it.
- `variables`, `fields`: the changes that `vary` allows, and what is known of each field that may change.
- `curves`, `training_rows`: the answer over one feature's range, and the rows that it is averaged over.

`app.lending.policy.offers` runs the same search under a version's whole policy.
"""
