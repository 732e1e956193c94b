"""Progress reports, cancellation and threads: the engine's only view of its caller."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import closing
from dataclasses import dataclass, field, replace
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

Item = TypeVar("Item")
Result = TypeVar("Result")

# Threads are started as needed and then kept: starting one takes as long as scoring hundreds of rows.
_THREADS = ThreadPoolExecutor(max_workers=1024, thread_name_prefix="engine")


class Stopped(Exception):
    """The work was asked to stop."""


def available_cores() -> int:
    """Return the number of cores that this process may run on."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@dataclass(frozen=True)
class Control:
    """A control lets a caller follow and stop long work, and says how many threads that may use."""

    threads: int = field(default_factory=available_cores)
    on_progress: Callable[[float], None] = lambda fraction: None
    # An array, so that kernels running without the GIL see it change.
    stop_flag: NDArray[np.uint8] = field(default_factory=lambda: np.zeros(1, np.uint8))

    def stop(self) -> None:
        """Ask the work to stop. Any thread may call this."""
        self.stop_flag[0] = 1

    def check(self) -> None:
        """Raise `Stopped` if the work was asked to stop."""
        if self.stop_flag[0]:
            raise Stopped

    def part(self, start: float, end: float) -> "Control":
        """Return a control whose progress from 0 to 1 is reported as progress from `start` to `end`."""
        return replace(self, on_progress=lambda fraction: self.on_progress(start + fraction * (end - start)))

    def map(self, work: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
        """Yield `work(item)` for each item, in order. The caller's thread is one of the `threads`."""

        def checked(item: Item) -> Result:
            self.check()
            result = work(item)
            self.check()  # a stopped kernel returns early with half a result
            return result

        n_helpers = min(self.threads, len(items)) - 1
        results = (
            _map_on_threads(checked, items, n_helpers) if n_helpers > 0 else (checked(item) for item in items)
        )
        with closing(results):
            for done, result in enumerate(results, 1):
                self.on_progress(done / len(items))
                yield result


def _map_on_threads(
    work: Callable[[Item], Result], items: Sequence[Item], n_helpers: int
) -> Generator[Result, None, None]:
    results: deque[Future[Result]] = deque(Future() for _ in items)
    waiting = deque(zip(items, results, strict=True))
    helpers = [_THREADS.submit(_do_until, lambda: False, work, waiting) for _ in range(n_helpers)]
    try:
        while results:
            _do_until(results[0].done, work, waiting)
            yield results.popleft().result()
    finally:
        waiting.clear()
        wait([helper for helper in helpers if not helper.cancel()])


def _do_until(
    is_done: Callable[[], bool], work: Callable[[Item], Result], waiting: deque[tuple[Item, Future[Result]]]
) -> None:
    while not is_done():
        try:
            item, result = waiting.popleft()
        except IndexError:
            return
        try:
            result.set_result(work(item))
        except Exception as error:
            waiting.clear()  # every earlier item has already been started
            result.set_exception(error)
