"""Run a peer in a process of its own, which answers each line of input with a line of numbers."""

import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

Ask = Callable[[str], list[float]]

PROGRAMS = Path(__file__).with_name("peers")


@contextmanager
def conversation(*command: str | Path) -> Iterator[Ask]:
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:

        def ask(line: str) -> list[float]:
            print(line, file=process.stdin, flush=True)
            if not (answer := process.stdout.readline()):
                raise SystemExit(f"{command[1]} ended without answering {line!r}.")
            return [float(number) for number in answer.split()]

        yield ask
