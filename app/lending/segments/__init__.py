"""A copy of the decision log by columns, from which a report reads a million decisions in a moment.

A segment holds a few thousand consecutive decisions of one deployment. It is only a cache: whatever no
segment covers is read from the log's own rows, with the same result.

- `columns`: what is kept of each decision, and how rows become arrays.
- `scan`: the one way to read, which joins segments and rows.
- `builder`: the background task that makes segments. `changes` keeps them true when decisions change.
- `derived`: further columns, computed from the stored requests: protected fields and shadow scores.
- `tables`: the stored rows.
"""
