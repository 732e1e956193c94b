"""Writing to a terminal. Results go to standard output, and all else to standard error."""

import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, BinaryIO

if TYPE_CHECKING:
    from rich.progress import Progress


def printable(text: str) -> str:
    """With line breaks, escape sequences and other unseen characters spelled out, so that none acts."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def print_message(message: str) -> None:
    print(printable(message), file=sys.stderr)


def print_notices(notices: Iterable[Mapping[str, Any]]) -> None:
    for notice in notices:
        print_message(f"Note: {notice['message']}")


class ProgressBar:
    def __init__(self, progress: "Progress", doing: str) -> None:
        self._progress, self._doing = progress, doing
        self._task = progress.add_task(doing, total=1)

    def show(self, fraction: float, stage: str | None) -> None:
        description = printable(f"{self._doing}: {stage}") if stage else self._doing
        self._progress.update(self._task, completed=fraction, description=description)

    def follow(self, file: BinaryIO, size: int) -> BinaryIO:
        """The file, which now moves the bar as it is read."""
        return self._progress.wrap_file(file, size, task_id=self._task)


@contextmanager
def progress_bar(doing: str) -> Iterator[ProgressBar]:
    """It shows only on a terminal, and leaves no trace."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    label = TextColumn("{task.description}", markup=False)
    columns = BarColumn(), TaskProgressColumn(), TimeElapsedColumn(), label
    console = Console(stderr=True)
    with Progress(*columns, console=console, transient=True, disable=not sys.stderr.isatty()) as progress:
        yield ProgressBar(progress, doing)
