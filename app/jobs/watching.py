"""Stops work that is no longer wanted."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from app.engine.control import Control
from app.infra.db.errors import persist

CHECK_SECONDS = 0.1


@contextmanager
def stop_unless(is_wanted: Callable[[], bool], control: Control) -> Iterator[None]:
    done = threading.Event()

    def watch() -> None:
        while not done.wait(CHECK_SECONDS):
            if not persist(is_wanted):
                control.stop()
                return

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        done.set()
