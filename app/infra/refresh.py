"""The periodic refresh that keeps a process's caches in step with other processes' changes."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from app.infra.db.errors import DATABASE_UNAVAILABLE

REFRESH_SECONDS = 1.0

_THREAD = ThreadPoolExecutor(1, "refresh")

Result = TypeVar("Result")

log = logging.getLogger(__name__)


async def run_refresh_query(query: Callable[[], Result]) -> Result:
    """Run a short query on a thread that no request uses, so that no load can hold up a revoked key."""
    return await asyncio.get_running_loop().run_in_executor(_THREAD, query)


async def keep_refreshing(refresh: Callable[[], Awaitable[None]], consequence: str) -> None:
    """Call `refresh` every second until cancelled. A failure is logged with its `consequence`."""
    while True:
        try:
            await refresh()
        except DATABASE_UNAVAILABLE:
            log.warning("The database is unavailable, so %s", consequence)
        except Exception:
            log.warning("The database can't be read, so %s", consequence, exc_info=True)
        await asyncio.sleep(REFRESH_SECONDS)
