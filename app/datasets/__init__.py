"""Datasets: uploaded tables, which are stored once and never change.

- `routes.py`, `schemas.py`, `service.py` and `tables.py` are the API and the storage.
- `loader.py` loads a stored dataset's columns for training and scoring.
- `readers/` runs the parsers of `app.tabular.reading` in child processes.
"""
