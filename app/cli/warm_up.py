"""Loading the compiled kernels at start-up, and reporting any wait for the compiler."""

import logging
import traceback
from collections.abc import Callable
from functools import cache
from pathlib import Path

from numba.core import event

import app
from app.engine.warmup import warm_scoring, warm_training
from app.http.json_tokens import warm_json_tokens
from app.models.views.path_kernels import warm_path_kernels

LATE_KERNEL = "A kernel was not ready at the start, so work waited for it"

log = logging.getLogger(__name__)


def warm_serving() -> None:
    """Load the kernels that answer requests: the engine's, and those that read and write JSON."""
    warm_json_tokens()
    warm_scoring()
    warm_path_kernels()


def compile_all() -> None:
    """Fill the cache with every kernel, as a build does ahead of the first start."""
    warm_serving()
    warm_training()


def warm_up(process: str, *steps: Callable[[], None]) -> None:
    """Run the steps, printing a line if they have to compile. Log a warning for any kernel loaded later."""

    @cache
    def explain_once() -> None:
        print(f"Compiling the engine for {process}. Later starts reuse the result.", flush=True)

    with event.install_listener("numba:compile", _Listener(explain_once)):
        for step in steps:
            step()
    # Loading from the cache takes the lock too, and there might have been no cache.
    event.register("numba:compiler_lock", _Listener(_report_late_kernel))


def _report_late_kernel() -> None:
    folder = str(Path(app.__file__).parent)
    stack = [frame.f_code for frame, _ in traceback.walk_stack(None)]
    callers = [code.co_name for code in stack if code.co_filename.startswith(folder)]
    log.warning("%s, in %s", LATE_KERNEL, " < ".join(callers))


class _Listener(event.Listener):  # type: ignore[misc]
    def __init__(self, react: Callable[[], None]) -> None:
        self._react = react

    def on_start(self, _: object) -> None:
        self._react()

    def on_end(self, _: object) -> None:
        pass
