"""Batch decisions: a job assesses a whole dataset into a file, and logs no decision.

- `routes`, `schemas`, `service`, `tables`: starting, reading and deleting batches.
- `job`: the work itself, on the scorer of batch predictions. `columns` has the file's columns.
"""
