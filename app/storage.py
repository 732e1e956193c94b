"""Files, in a folder or on S3. A key is a path such as `datasets/ID/table.parquet`."""

import errno
import io
import logging
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from pathlib import Path
from typing import IO, Any
from urllib.parse import urlsplit
from urllib.request import url2pathname

from obstore.exceptions import BaseError, GenericError
from obstore.store import LocalStore, S3Store

from app.errors import CannotStart, OutOfSpace, Unavailable
from app.logs import fields
from app.scratch import scratch_path
from app.settings import Settings

CHUNK_BYTES = 2**20
DISK_FULL = "The server's disk is full. Free some space and try again."
_CHECK_SETTINGS = "Check LEAFPATH_STORAGE_URL and the AWS_* variables."
_REFUSED = f"The file storage refuses the service. {_CHECK_SETTINGS}"
_GONE = (
    "A stored file is gone. Unless it was deleted just now, check that every process has the same "
    "LEAFPATH_STORAGE_URL and can reach the same files, or restore the file from a backup."
)
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT)

Content = bytes | Path | Iterable[bytes]

log = logging.getLogger(__name__)


class StorageAway(Unavailable):
    """A failure that may pass if one waits."""


class FileGone(Unavailable):
    """A 503, because the cause may be this process's settings, or a delete that the next try will see."""

    slug, title = "file-gone", "A stored file is gone"


def is_disk_full(error: BaseException) -> bool:
    if isinstance(error, GenericError):  # it keeps only the text of the system's error
        return any(f"(os error {number})" in str(error) for number in _NO_ROOM)
    return isinstance(error, OSError) and error.errno in _NO_ROOM


class Storage:
    def __init__(self, settings: Settings) -> None:
        url = settings.storage_url or (settings.make_data_dir() / "files").as_uri()
        self._store: LocalStore | S3Store
        self._folder: Path | None = None
        if url.startswith("s3://"):
            self._store = _open_s3(url)
        else:
            self._folder = Path(url2pathname(urlsplit(url).path))
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._store = LocalStore(self._folder)

    def put(self, key: str, content: Content) -> None:
        """Write all of it or nothing. It is on disk when this returns, so a row may then name it."""
        with _explained():
            try:
                self._store.put(key, content, max_concurrency=2)
            except FileNotFoundError as error:  # no such bucket
                raise Unavailable(_REFUSED) from error
            if self._folder:
                for part in (Path(key), *Path(key).parents):
                    _flush(self._folder / part)

    def get(self, key: str) -> bytes:
        with _explained():
            return self._store.get(key).bytes().to_bytes()

    def stream(self, key: str) -> Iterator[bytes]:
        """The file in chunks. A missing file raises here, before the first chunk is asked for."""
        with _explained():
            return map(bytes, self._store.get(key).stream(CHUNK_BYTES))

    @contextmanager
    def local_path(self, key: str) -> Iterator[Path]:
        """A path to read the file from, for libraries that seek."""
        if self._folder:
            if not (path := self._folder / key).exists():
                raise FileGone(_GONE)
            yield path
            return
        with scratch_path() as path:
            self._download(key, path)
            yield path

    def open(self, key: str) -> IO[bytes]:
        """For a small part of a large file: only what is read is fetched."""
        return io.BufferedReader(_Ranges(self._store, key), CHUNK_BYTES)

    def delete_folder(self, prefix: str) -> bool:
        """Delete every file below `prefix`; there may be none. False if that has to be left to the sweep."""
        try:
            self._delete_folder(prefix)
        except (BaseError, OSError):
            log.warning("Files can't be deleted from storage just now, and will be swept later")
            return False
        return True

    def _download(self, key: str, path: Path) -> None:
        with _explained(), path.open("wb") as file:
            file.writelines(self.stream(key))

    def _delete_folder(self, prefix: str) -> None:
        if self._folder:
            # The store's own listing hides half-written files, which must go too.
            with suppress(FileNotFoundError):
                shutil.rmtree(self._folder / prefix)
            return
        for files in self._store.list(prefix):
            self._store.delete([file["path"] for file in files])


class _Ranges(io.RawIOBase):
    def __init__(self, store: LocalStore | S3Store, key: str) -> None:
        self._store, self._key, self._position = store, key, 0
        with _explained():
            self._size = store.head(key)["size"]

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        length = max(min(len(buffer), self._size - self._position), 0)
        if length:
            with _explained():
                buffer[:length] = self._store.get_range(self._key, start=self._position, length=length)
        self._position += length
        return length


def _open_s3(url: str) -> S3Store:
    # A large download may take long, so long as it moves. `client_options` would hide the user's settings.
    os.environ.setdefault("AWS_TIMEOUT", "1h")
    os.environ.setdefault("AWS_READ_TIMEOUT", "20s")
    if endpoint := os.environ.get("AWS_ENDPOINT_URL"):
        if not endpoint.startswith(("http://", "https://")):
            raise CannotStart("AWS_ENDPOINT_URL must start with https:// or http://.")
        os.environ.setdefault("AWS_ALLOW_HTTP", str(endpoint.startswith("http://")))
    try:
        return S3Store.from_url(url, retry_config={"max_retries": 4, "retry_timeout": timedelta(seconds=10)})
    except BaseError as error:
        raise CannotStart(f"Can't use the storage: {_first_line(error)}. {_CHECK_SETTINGS}") from None


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except FileNotFoundError as error:
        raise FileGone(_GONE) from error
    except (BaseError, OSError) as error:
        if is_disk_full(error):
            raise OutOfSpace(DISK_FULL) from error
        if isinstance(error, OSError):
            raise
        # Its text holds addresses and keys of files, but nothing of their content.
        log.warning("The storage failed", extra=fields(cause=_first_line(error)))
        if isinstance(error, GenericError):
            raise StorageAway("The file storage can't be used just now. Try again shortly.") from error
        raise Unavailable(_REFUSED) from error


def _first_line(error: Exception) -> str:
    return str(error).partition("\n")[0]


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
