"""How a job waits for a storage or a database that is away."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from app.engine.control import Control
from app.infra.db.errors import Result
from app.infra.storage import Content, Storage, StorageUnavailable

OUTAGE_SECONDS = 15 * 60


def outlast(
    away: tuple[type[Exception], ...], work: Callable[[], Result], control: Control, pause_seconds: float
) -> Result:
    """Do the work again whenever it raises one of `away`, unless that lasts or the job is stopped."""
    deadline = None
    while True:
        try:
            return work()
        except away:
            deadline = deadline or time.monotonic() + OUTAGE_SECONDS
            if time.monotonic() > deadline:
                raise
        time.sleep(pause_seconds)
        control.check()


class RetryingStorage(Storage):
    """Repeats each read and write through an outage, so that the job keeps the work that it has done."""

    def __init__(self, storage: Storage, control: Control, pause_seconds: float) -> None:
        vars(self).update(vars(storage))
        self._control, self._pause_seconds = control, pause_seconds
        self.is_away = False

    def put(self, key: str, content: Content, *, urgent: bool = False) -> None:
        assert isinstance(content, bytes | Path), "a stream can't be sent a second time"
        self._repeat(partial(super().put, key, content, urgent=urgent))

    def get(self, key: str) -> bytes:
        return self._repeat(partial(super().get, key))

    def stream(self, key: str) -> Iterator[bytes]:
        for chunk in super().stream(key):
            self._control.check()  # a download may take minutes
            yield chunk

    def _download(self, key: str, path: Path) -> None:
        self._repeat(partial(super()._download, key, path))

    def _repeat(self, call: Callable[[], Result]) -> Result:
        try:
            return call()
        except StorageUnavailable:
            self.is_away = True
        try:
            return outlast((StorageUnavailable,), call, self._control, self._pause_seconds)
        finally:
            self.is_away = False
