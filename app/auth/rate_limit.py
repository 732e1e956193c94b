"""The limit on how often each key may call this process."""

from math import ceil
from time import monotonic

from app.errors import TooBusy
from app.settings import PREFIX


class RateLimit:
    """A token bucket per key, with room for one second's requests. Use it from the event loop only."""

    def __init__(self, per_second: float) -> None:
        self._per_second, self._interval = per_second, 1 / per_second
        self._burst_seconds = max(1 - self._interval, 0)
        self._full_at: dict[str, float] = {}

    def spend(self, key_digest: str) -> None:
        """Count one request for the key, or raise a 429 if its bucket is empty."""
        now = monotonic()
        backlog_seconds = self._full_at.get(key_digest, now) - now
        if backlog_seconds > self._burst_seconds:
            raise TooBusy(
                f"This key may make {self._per_second:,g} requests a second. "
                f"Slow down, or raise {PREFIX}MAX_REQUEST_RATE.",
                retry_after=ceil(backlog_seconds - self._burst_seconds),
            )
        self._full_at[key_digest] = now + self._interval + (backlog_seconds if backlog_seconds > 0 else 0)
