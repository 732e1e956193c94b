"""Keeps what a process holds in memory in step with the changes that other processes make."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from app.infra.db.errors import DATABASE_UNAVAILABLE

REFRESH_SECONDS = 1.0

_THREAD = ThreadPoolExecutor(1, "following")

Result = TypeVar("Result")

log = logging.getLogger(__name__)


async def run_refresh_query(query: Callable[[], Result]) -> Result:
    """Run a short query on a thread that no request uses, so that no load can hold up a revoked key."""
    return await asyncio.get_running_loop().run_in_executor(_THREAD, query)


async def keep_refreshing(catch_up: Callable[[], Awaitable[None]], meanwhile: str) -> None:
    """No failure ends this. `meanwhile` tells the log what holds until `catch_up` works again."""
    while True:
        try:
            await catch_up()
        except DATABASE_UNAVAILABLE:
            log.warning("The database is away, so %s", meanwhile)
        except Exception:
            log.warning("The database can't be read, so %s", meanwhile, exc_info=True)
        await asyncio.sleep(REFRESH_SECONDS)
