"""The database, which is SQLite or PostgreSQL.

- `database` opens it and hands out transactions.
- `records` has the base classes of the tables, and their ids.
- `idempotency` stores a request's Idempotency-Key with the record that it creates.
- `errors` tells an outage from a full disk or a bad configuration.
- `sqlite` and `postgresql` each configure an engine.
"""
