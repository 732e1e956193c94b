"""A progress bar on standard error, for a terminal or a notebook."""

import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

_BAR_WIDTH = 24
_SECONDS_BETWEEN_DRAWS = 0.1


def is_watched() -> bool:
    """Return whether a person sees standard error as it is written."""
    return sys.stderr is not None and (sys.stderr.isatty() or "ipykernel" in sys.modules)


class ProgressBar:
    """One line that is drawn again as the work goes on."""

    def __init__(self, label: str, is_shown: bool) -> None:
        self._label, self._is_shown = label, is_shown
        self._started, self._next_draw, self._width = time.monotonic(), 0.0, 0

    def show(self, fraction: float, stage: str | None = None) -> None:
        if not self._is_shown or (now := time.monotonic()) < self._next_draw:
            return
        self._next_draw = now + _SECONDS_BETWEEN_DRAWS
        bar = ("#" * round(fraction * _BAR_WIDTH)).ljust(_BAR_WIDTH, "-")
        minutes, seconds = divmod(int(now - self._started), 60)
        line = f"{self._label} [{bar}] {fraction:4.0%} {minutes}:{seconds:02} {stage or ''}"
        self._draw("".join(filter(str.isprintable, line))[: shutil.get_terminal_size().columns - 1])

    def erase(self) -> None:
        if self._width:
            self._draw("")

    def _draw(self, line: str) -> None:
        # A notebook knows no escape codes, so spaces cover the previous line.
        print(f"\r{line.ljust(self._width)}", end="" if line else "\r", file=sys.stderr, flush=True)
        self._width = len(line)


@contextmanager
def progress_bar(label: str, is_shown: bool) -> Iterator[ProgressBar]:
    """Yield a bar that is erased when the `with` block ends."""
    bar = ProgressBar(label, is_shown)
    try:
        yield bar
    finally:
        bar.erase()
