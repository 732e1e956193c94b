"""The audit log: who changed what, and when.

- `service`: `record`, which a feature's service calls in the transaction of its change, and the search.
- `differences`: the settings in which two configurations differ.
- `routes`, `schemas`, `tables`: the API, which only reads, and the stored rows.
"""
