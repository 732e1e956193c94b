"""Live decisions, and the decision log that keeps them.

- `routes`, `schemas`, `tables`: the API and the stored rows.
- `submission`: the life of a request, which is decided, stored and only then answered.
- `decision`: the answer and the rows of one decision. `snapshots` packs its features for monitoring.
- `group_commit`: the writer that stores concurrent decisions in one transaction.
- `service`, `export`, `replay`: reading the log, downloading it, and assessing a decision again.
- `alternatives`: what would change a decision, and its outcome over the range of one field.
"""
