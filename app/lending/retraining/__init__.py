"""Extracts: jobs that turn the decision log into an ordinary dataset, to train the next model on.

- `routes`, `schemas`, `service`, `tables`: the API and the stored rows.
- `job` writes and stores the dataset, and `rows` makes its row of a decision.
- `erasure` finds the extracts that hold erased applicants, and whatever was made from them.
"""
