"""Micro-batching: small requests that arrive together are scored in one call, and none waits for another.

Most of a single row's time goes into calls, which cost the same for many rows.
"""

import asyncio
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from app.errors import Problem

Rows = Sequence[Any]
RowWriter = Callable[[Rows], list[bytes]]
"""A function that returns a result for each row, which must not depend on the other rows."""


@dataclass(slots=True)
class _Batch:
    rows: list[Any] = field(default_factory=list)
    results: list[bytes] | None = None


class MicroBatcher:
    """This merges the calls that are made during one iteration of the event loop."""

    def __init__(self) -> None:
        self._open: dict[Hashable, _Batch] = {}

    async def write(self, key: Hashable, writer: RowWriter, rows: Rows) -> list[bytes]:
        """Return `writer(rows)`. Callers with equal keys must pass writers that do the same."""
        batch = self._open.get(key) or self._open.setdefault(key, _Batch())
        start = len(batch.rows)
        batch.rows += rows
        try:
            await asyncio.sleep(0)  # lets the other requests of this iteration join
        finally:
            is_first = self._open.get(key) is batch
            if is_first:
                del self._open[key]
        if is_first and len(batch.rows) > len(rows):
            with suppress(Problem):  # each caller then goes alone, and gets only its own error
                batch.results = writer(batch.rows)
        return writer(rows) if batch.results is None else batch.results[start : start + len(rows)]
