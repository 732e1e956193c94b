"""How a caller watches and stops long work, and how that work spreads over threads."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

Item = TypeVar("Item")
Result = TypeVar("Result")


class Stopped(Exception):
    """The work was asked to stop."""


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@dataclass(frozen=True)
class Control:
    threads: int = field(default_factory=available_cores)
    on_progress: Callable[[float], None] = lambda fraction: None
    # An array, so that kernels running without the GIL see it change.
    stop_flag: NDArray[np.uint8] = field(default_factory=lambda: np.zeros(1, np.uint8))

    def stop(self) -> None:
        self.stop_flag[0] = 1

    def check(self) -> None:
        if self.stop_flag[0]:
            raise Stopped

    def part(self, start: float, end: float) -> "Control":
        """A control for the stretch of the work from `start` to `end`."""
        return replace(self, on_progress=lambda fraction: self.on_progress(start + fraction * (end - start)))

    def map(self, work: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
        """Run `work` on all threads. Results come in the order of `items`, whatever the thread count."""

        def checked(item: Item) -> Result:
            self.check()
            result = work(item)
            self.check()  # a stopped kernel returns early with half a result
            return result

        pool = ThreadPoolExecutor(self.threads) if self.threads > 1 and len(items) > 1 else None
        try:
            for done, result in enumerate(pool.map(checked, items) if pool else map(checked, items), 1):
                self.on_progress(done / len(items))
                yield result
        finally:
            if pool:
                pool.shutdown(cancel_futures=True)
