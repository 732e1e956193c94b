"""Temporary files. They may contain applicants' data, so those of a killed process are deleted too."""

import fcntl
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import gettempdir, mkdtemp

_SUFFIX = ".leafpath-scratch"


@contextmanager
def scratch_path() -> Iterator[Path]:
    """Yield a path for one private file, which is deleted at the end of the `with` block."""
    unclaimed = Path(mkdtemp())
    with _locked(unclaimed):
        folder = unclaimed.rename(f"{unclaimed}{_SUFFIX}")  # only now can a sweep see it
        try:
            yield folder / "file"
        finally:
            shutil.rmtree(folder)


def sweep_scratch() -> None:
    """Delete the temporary files that no running process has locked."""
    for folder in Path(gettempdir()).glob(f"*{_SUFFIX}"):
        with suppress(OSError), _locked(folder):  # it may be in use, or another user's
            shutil.rmtree(folder)


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(descriptor)
