"""Free disk space, kept first for deletes and restarts, then for decisions, and last for files."""

import os
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from app.errors import CannotStart, OutOfSpace

_KEPT_FOR_DECISIONS = (
    "The server's disk is full, except for the room that is kept for decisions. "
    "Delete datasets, models or batch predictions, add space, or lower LEAFPATH_MIN_FREE_DISK."
)
_BLOCK_BYTES = 2**18


def require_free(folder: Path | None, n_bytes: float) -> None:
    """Raise a 507 unless the folder's disk has that much room. None stands for a remote service."""
    if folder and _free_bytes(folder) < n_bytes:
        raise OutOfSpace(_KEPT_FOR_DECISIONS)


def require_room_to_start(folder: Path) -> None:
    """Raise `CannotStart` on a full disk, where SQLite and DBOS would fail without naming the cause."""
    if folder.is_dir() and _free_bytes(folder) < _BLOCK_BYTES:
        raise CannotStart(f"The disk that holds {folder} is full. Free some space and start again.")


class Reserve:
    """A file beside SQLite's database that reserves disk space, because even a delete has to write.

    Every process shares it, and its size is its only state.
    """

    def __init__(self, database: Path, min_free_disk: int) -> None:
        self.folder = database.parent
        self._path = database.with_name(f"{database.stem}.reserve")
        self._full_size = min_free_disk // 8
        self._margin = min_free_disk // 16

    def release(self) -> None:
        """Shrink the file just enough to free the margin, since another program may take what is freed."""
        if (size := self._size()) and (shortfall := self._margin - _free_bytes(self.folder)) > 0:
            os.truncate(self._path, max(size - shortfall, 0))

    def _refill(self) -> None:
        """Grow the file back to its full size, as far as the disk has room beyond the margin."""
        if (size := self._size()) >= self._full_size:
            return
        end = min(self._full_size, size + _free_bytes(self.folder) - self._margin)
        if end <= size:
            return
        block = os.urandom(_BLOCK_BYTES)  # zeros would take no room on a disk that compresses
        self._path.touch(0o600)
        with self._path.open("r+b", buffering=0) as file:
            for start in range(size, end, _BLOCK_BYTES):
                os.pwrite(file.fileno(), block[: end - start], start)

    def allows_growth(self, reusable_bytes: Callable[[], int]) -> bool:
        """Return whether the database may take more rows without using the room that deletes need.

        Deleted rows leave `reusable_bytes` inside its file, but its write-ahead log needs free space as well.
        """
        with suppress(OSError):
            self._refill()
        free = _free_bytes(self.folder)
        shortfall = self._full_size + self._margin - self._size() - free
        return free >= self._margin / 2 and (shortfall <= 0 or reusable_bytes() >= shortfall)

    def _size(self) -> int:
        try:
            return self._path.stat().st_size
        except FileNotFoundError:
            return 0


def _free_bytes(folder: Path) -> int:
    usage = shutil.disk_usage(folder)
    return usage.free if usage.total else 2**62  # some network and FUSE file systems report no size
