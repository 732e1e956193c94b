"""Terminal output. Results go to standard output, and everything else to standard error."""

import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, BinaryIO

if TYPE_CHECKING:
    from rich.progress import Progress


def printable(text: str) -> str:
    """Return the text with its control characters escaped, so that they can't affect the terminal."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def print_message(message: str) -> None:
    """Print a message on standard error."""
    print(printable(message), file=sys.stderr)


def print_notices(notices: Iterable[Mapping[str, Any]]) -> None:
    for notice in notices:
        print_message(f"Note: {notice['message']}")


class ProgressBar:
    """One progress bar, with a label and an optional stage."""

    def __init__(self, progress: "Progress", label: str) -> None:
        self._progress, self._label = progress, label
        self._task = progress.add_task(label, total=1)

    def show(self, fraction: float, stage: str | None) -> None:
        description = printable(f"{self._label}: {stage}") if stage else self._label
        self._progress.update(self._task, completed=fraction, description=description)

    def track(self, file: BinaryIO, size: int) -> BinaryIO:
        """Return a wrapper of the file that advances the bar as it is read."""
        return self._progress.wrap_file(file, size, task_id=self._task)


@contextmanager
def progress_bar(label: str) -> Iterator[ProgressBar]:
    """Yield a progress bar, which is shown only on a terminal and is erased afterwards."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    text = TextColumn("{task.description}", markup=False)
    columns = BarColumn(), TaskProgressColumn(), TimeElapsedColumn(), text
    console = Console(stderr=True)
    with Progress(*columns, console=console, transient=True, disable=not sys.stderr.isatty()) as progress:
        yield ProgressBar(progress, label)
