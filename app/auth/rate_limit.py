"""How often each key may call this process."""

from math import ceil
from time import monotonic

from app.errors import TooBusy
from app.settings import PREFIX


class RateLimit:
    """A token bucket for each key, which holds a second's requests. Use it on the event loop only."""

    def __init__(self, per_second: float) -> None:
        self._per_second, self._interval = per_second, 1 / per_second
        self._slack = max(1 - self._interval, 0)
        self._full_at: dict[str, float] = {}

    def spend(self, key_digest: str) -> None:
        now = monotonic()
        owed = self._full_at.get(key_digest, now) - now
        if owed > self._slack:
            raise TooBusy(
                f"This key may make {self._per_second:,g} requests a second. "
                f"Slow down, or raise {PREFIX}MAX_REQUEST_RATE.",
                retry_after=ceil(owed - self._slack),
            )
        self._full_at[key_digest] = now + self._interval + (owed if owed > 0 else 0)
