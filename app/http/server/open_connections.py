"""The open connections of a server: closing stalled ones, and staying within the file descriptors."""

import asyncio
import logging
import resource
from time import monotonic
from typing import Protocol

from app.infra import logs
from app.settings import Settings

_RESERVED_DESCRIPTORS = 128  # for the database, the storage and the process itself
_DESCRIPTORS_PER_CONNECTION = 2  # its socket, and a file that it uploads or downloads
# Finding the longest stalled connection means checking all of them, so this share is dropped in one go.
_DROPPED_SHARE = 1 / 16
# Connections without a key are dropped first only above this share, since every new one starts without.
_ANONYMOUS_SHARE = 1 / 4

log = logging.getLogger(__name__)


class WatchedConnection(Protocol):
    """The part of `Connection` that `OpenConnections` uses."""

    @property
    def is_authenticated(self) -> bool: ...
    def stalled_since(self) -> float | None: ...
    def allowed_stall(self) -> float: ...
    def drop(self) -> None: ...


class OpenConnections:
    """The connections of one server. One periodic check serves them all, so a request sets no timer."""

    def __init__(self, settings: Settings) -> None:
        self._connections: set[WatchedConnection] = set()
        self._capacity = reserve_descriptors(settings.max_connections)
        self._check_seconds = min(1, settings.client_timeout_seconds / 10)

    def admit(self, connection: WatchedConnection) -> bool:
        """Add a connection, dropping stalled ones if it needs their room. Return whether it has room."""
        if len(self._connections) >= self._capacity:
            self._make_room()
        self._connections.add(connection)
        return len(self._connections) <= self._capacity

    def discard(self, connection: WatchedConnection) -> None:
        self._connections.discard(connection)

    async def keep_closing_stalled(self) -> None:
        """Periodically close the connections that have stalled for too long, until cancelled."""
        while True:
            # Read before the pause, so that a time in which this process stood still counts against nobody.
            now = monotonic()
            await asyncio.sleep(self._check_seconds)
            stalled = self._find_stalled()
            self._drop([each for each, since in stalled.items() if now - since > each.allowed_stall()])

    def _make_room(self) -> None:
        stalled = self._find_stalled()
        anonymous = [each for each in stalled if not each.is_authenticated]
        candidates = anonymous if len(anonymous) > self._capacity * _ANONYMOUS_SHARE else list(stalled)
        # Where most connections are busy, the few others may have only just arrived.
        dropped = sorted(candidates, key=stalled.__getitem__)[: int(len(candidates) * _DROPPED_SHARE) + 1]
        self._drop(dropped)
        details = logs.fields(capacity=self._capacity, dropped=len(dropped))
        log.warning("The connections are at their limit", extra=details)

    def _find_stalled(self) -> dict[WatchedConnection, float]:
        return {each: since for each in self._connections if (since := each.stalled_since()) is not None}

    def _drop(self, connections: list[WatchedConnection]) -> None:
        for connection in connections:
            self.discard(connection)
            connection.drop()


def reserve_descriptors(max_connections: int) -> int:
    """Raise the limit on open files as far as needed and allowed, and return how many connections fit."""
    needed = max_connections * _DESCRIPTORS_PER_CONNECTION + _RESERVED_DESCRIPTORS
    soft, hard = (
        needed if limit == resource.RLIM_INFINITY else min(limit, needed)
        for limit in resource.getrlimit(resource.RLIMIT_NOFILE)
    )
    if soft < hard:
        try:
            resource.setrlimit(resource.RLIMIT_NOFILE, (hard, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
            soft = hard
        except (ValueError, OSError):  # macOS has a lower limit than it reports
            log.warning("The limit on open files can't be raised", extra=logs.fields(limit=soft))
    return max((soft - _RESERVED_DESCRIPTORS) // _DESCRIPTORS_PER_CONNECTION, 1)
