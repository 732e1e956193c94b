"""The loops that keep work going while the database or the storage is unavailable."""

import logging
import math
import threading
import time
from collections.abc import Callable
from typing import TypeVar

from app.engine.control import Control
from app.infra.db.errors import DATABASE_UNAVAILABLE

MAX_OUTAGE_SECONDS = 15 * 60

Result = TypeVar("Result")

log = logging.getLogger(__name__)


def retry(
    work: Callable[[], Result],
    errors: tuple[type[Exception], ...] = DATABASE_UNAVAILABLE,
    control: Control | None = None,
    pause_seconds: float = 1.0,
) -> Result:
    """Call `work` until it raises none of `errors`, and return its result.

    With a job's `control`, this gives up when the job is stopped, or `MAX_OUTAGE_SECONDS` after the first
    failure. Without one, it never gives up.
    """
    deadline = math.inf
    while True:
        try:
            return work()
        except errors as error:
            deadline = min(deadline, time.monotonic() + MAX_OUTAGE_SECONDS)
            if control and time.monotonic() > deadline:
                raise
            _log_outage(error)
        time.sleep(pause_seconds)
        if control:
            control.check()


def repeat(work: Callable[[], None], pause_seconds: float, stop: threading.Event) -> None:
    """Call `work` again and again until `stop` is set, whatever it raises."""
    while not stop.is_set():
        try:
            work()
        except DATABASE_UNAVAILABLE as error:
            _log_outage(error)
        except Exception:
            log.exception("Periodic work failed, and will be tried again")
        stop.wait(pause_seconds)


def _log_outage(error: Exception) -> None:
    log.warning(
        "The %s is unavailable; trying again",
        "database" if isinstance(error, DATABASE_UNAVAILABLE) else "storage",
    )
