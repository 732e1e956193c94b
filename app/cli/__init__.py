"""The `leafpath` command.

- `commands` declares every command and its options. `options` has those that several share.
- `serve`, `worker` and `keys` work on the database directly, after `startup` and `warm_up`.
- `models` (train, import), `batches` (predict, decide on a table) and `lending` (deploy, decide) call a
  running server with the Python client, which `connection` sets up. They print through `terminal`.
"""

from app.cli.commands import main

__all__ = ["main"]  # the entry point in pyproject.toml
