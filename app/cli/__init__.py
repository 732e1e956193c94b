"""The `leafpath` command.

- `commands` declares every command and its options. `options` has those that `train` and `predict` share.
- `serve`, `worker` and `keys` work on the database directly, after `startup` and `warm_up`.
- `train` and `predict` call a running server through `client`, and print through `terminal`.
"""

from app.cli.commands import main

__all__ = ["main"]  # the entry point in pyproject.toml
