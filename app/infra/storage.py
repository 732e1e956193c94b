"""The file storage, in a folder or on S3. A key is a path such as `datasets/ID/table.parquet`."""

import errno
import io
import logging
import os
import re
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from pathlib import Path
from typing import IO, Any, TypeVar
from urllib.parse import urlsplit
from urllib.request import url2pathname

from obstore.exceptions import BaseError, GenericError
from obstore.store import LocalStore, S3Store

from app.errors import DELETED_MEANWHILE, CannotStart, NotFound, OutOfSpace, Unavailable
from app.infra.disk import require_free
from app.infra.logs import fields
from app.infra.scratch import scratch_path
from app.settings import Settings

CHUNK_BYTES = 2**20
_MIN_S3_PART_BYTES = 5 * 2**20
DISK_FULL = "The server's disk is full. Free some space and try again."
_CHECK_SETTINGS = "Check LEAFPATH_STORAGE_URL and the AWS_* variables."
_GONE = (
    "A stored file is gone. Unless it was deleted just now, check that every process has the same "
    "LEAFPATH_STORAGE_URL and can reach the same files, or restore the file from a backup."
)
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT)
# obstore has one exception for outages and most refusals, so its text has to tell them apart.
_REFUSALS = {
    "redirect without LOCATION|AuthorizationHeaderMalformed|IllegalLocationConstraint": (
        "the bucket is in another region than AWS_REGION"
    ),
    "ExpiredToken|TokenRefreshRequired": "the credentials have expired",
    "InvalidAccessKeyId|SignatureDoesNotMatch|InvalidToken": "the credentials are wrong",
    "RequestTimeTooSkewed": "this machine's clock is wrong",
    "NoSuchBucket": "there is no such bucket",
    "/latest/api/token": "no credentials are set, and the machine has no role",
    "invalid peer certificate": "the storage's certificate is not trusted",
    "status code: 40[13]": "access is denied",
}
_CLIENT_ERROR = re.compile(r"status code: (3\d\d|4(?!08|09|29)\d\d|501)")
_ENDPOINT_VARIABLES = ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT")

Content = bytes | Path | Iterable[bytes | bytearray]
_Chunk = TypeVar("_Chunk", bound=bytes | bytearray)

log = logging.getLogger(__name__)


class StorageUnavailable(Unavailable):
    """The storage failed in a way that a retry may fix."""


class FileGone(Unavailable):
    """A stored file is missing.

    This is a 503, because the cause may be this process's settings, or a delete that a retry will see.
    """

    slug, title = "file-gone", "A stored file is gone"


class FileDeleted(NotFound, FileGone):
    """The file's dataset, model or result was deleted while the file was being read."""

    status, slug, title = NotFound.status, NotFound.slug, NotFound.title


def is_disk_full(error: BaseException) -> bool:
    if isinstance(error, GenericError):  # it keeps only the text of the system's error
        return any(f"(os error {number})" in str(error) for number in _NO_ROOM)
    return isinstance(error, OSError) and error.errno in _NO_ROOM


class Storage:
    """Reads and writes of stored files, with the store's errors translated into problems.

    `was_deleted` returns whether the record that owns a key is gone. That distinguishes a 404 from a lost
    file.
    """

    _was_deleted: Callable[[str], bool] | None = None

    def __init__(self, settings: Settings, was_deleted: Callable[[str], bool] | None = None) -> None:
        self._was_deleted = was_deleted
        url = settings.storage_url or (settings.make_data_dir() / "files").as_uri()
        self._store: LocalStore | S3Store
        self.folder: Path | None = None
        self._min_free = settings.min_free_disk
        if url.startswith("s3://"):
            self._store = _open_s3(url)
        else:
            self.folder = Path(url2pathname(urlsplit(url).path))
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._store = LocalStore(self.folder)

    def put(self, key: str, content: Content, *, urgent: bool = False) -> None:
        """Write a file atomically. It is durable when this returns, so a record may then refer to it.

        Only an `urgent` file may use the room on the disk that is kept for decisions.
        """
        part_bytes = CHUNK_BYTES if self.folder else _MIN_S3_PART_BYTES  # a small part stays in the cache
        with _translate_errors():
            if self.folder and not urgent:
                content = self._checked_for_room(content)
            try:
                self._store.put(key, content, chunk_size=part_bytes, max_concurrency=2)
            except FileNotFoundError as error:
                raise _find_refusal(error) or _refused("there is no such bucket or folder") from error
            if self.folder:
                for part in (Path(key), *Path(key).parents):
                    _fsync(self.folder / part)

    def get(self, key: str) -> bytes:
        with self._reading(key), _translate_errors():
            return self._store.get(key).bytes().to_bytes()

    def stream(self, key: str) -> Iterator[bytes]:
        """Return the file in chunks. A missing file raises here, before the first chunk is requested."""
        with self._reading(key), _translate_errors():
            return map(bytes, self._store.get(key).stream(CHUNK_BYTES))

    @contextmanager
    def local_path(self, key: str, on_chunk: Callable[[], None] | None = None) -> Iterator[Path]:
        """Yield a path to the file, for libraries that seek. `on_chunk` may raise to end a download."""
        if self.folder:
            with self._reading(key):
                if not (path := self.folder / key).exists():
                    raise FileGone(_GONE)
                yield path
            return
        with scratch_path() as path:
            self._download(key, path, on_chunk)
            yield path

    @contextmanager
    def open(self, key: str) -> Iterator[IO[bytes]]:
        """Yield a seekable file that fetches only the parts that are read."""
        with self._reading(key), io.BufferedReader(_RangeReader(self._store, key), CHUNK_BYTES) as file:
            yield file

    def delete_folder(self, prefix: str) -> bool:
        """Delete any files below `prefix`. Return False if that failed, leaving them to the cleanup."""
        try:
            self._delete_folder(prefix)
        except (BaseError, OSError):
            log.warning("Files can't be deleted from storage just now, and will be swept later")
            return False
        return True

    def _checked_for_room(self, content: Content) -> Content:
        def checked(chunk: _Chunk) -> _Chunk:
            require_free(self.folder, self._min_free + len(chunk))
            return chunk

        if isinstance(content, Path):
            require_free(self.folder, self._min_free + content.stat().st_size)
            return content
        return checked(content) if isinstance(content, bytes) else map(checked, content)

    @contextmanager
    def _reading(self, key: str) -> Iterator[None]:
        """Report a failed read as a missing file if the file is missing, whatever the reader raised."""
        try:
            yield
        except Exception as error:
            if not (isinstance(error, FileGone) or (self.folder and not (self.folder / key).exists())):
                raise
            if self._was_deleted and self._was_deleted(key):
                raise FileDeleted(DELETED_MEANWHILE) from error
            raise FileGone(_GONE) from error

    def _download(self, key: str, path: Path, on_chunk: Callable[[], None] | None) -> None:
        with _translate_errors(), path.open("wb") as file:
            for chunk in self.stream(key):
                if on_chunk:
                    on_chunk()
                file.write(chunk)

    def _delete_folder(self, prefix: str) -> None:
        if self.folder:
            # The store's own listing hides half-written files, which must go too.
            with suppress(FileNotFoundError):
                shutil.rmtree(self.folder / prefix)
            return
        for files in self._store.list(prefix):
            self._store.delete([file["path"] for file in files])


class _RangeReader(io.RawIOBase):
    """A seekable file that reads by range requests."""

    def __init__(self, store: LocalStore | S3Store, key: str) -> None:
        self._store, self._key, self._position = store, key, 0
        with _translate_errors():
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
            with _translate_errors():
                buffer[:length] = self._store.get_range(self._key, start=self._position, length=length)
        self._position += length
        return length


def _open_s3(url: str) -> S3Store:
    # A large download may take long, so long as it moves. `client_options` would hide the user's settings.
    os.environ.setdefault("AWS_TIMEOUT", "1h")
    os.environ.setdefault("AWS_READ_TIMEOUT", "20s")
    for name in filter(os.environ.get, _ENDPOINT_VARIABLES):
        endpoint = os.environ[name]
        if not endpoint.startswith(("http://", "https://")):
            raise CannotStart(f"{name} must start with https:// or http://.")
        os.environ.setdefault("AWS_ALLOW_HTTP", str(endpoint.startswith("http://")))
    try:
        return S3Store.from_url(url, retry_config={"max_retries": 4, "retry_timeout": timedelta(seconds=10)})
    except BaseError as error:
        raise CannotStart(f"Can't use the storage: {_first_line(error)}. {_CHECK_SETTINGS}") from None


@contextmanager
def _translate_errors() -> Iterator[None]:
    """Turn the store's errors into problems that name the cause."""
    try:
        yield
    except FileNotFoundError as error:
        raise _find_refusal(error) or FileGone(_GONE) from error
    except (BaseError, OSError) as error:
        if is_disk_full(error):
            raise OutOfSpace(DISK_FULL) from error
        if isinstance(error, OSError):
            raise
        log.warning("The storage failed", extra=fields(cause=_first_line(error)))
        if refusal := _find_refusal(error):
            raise refusal from error
        if isinstance(error, GenericError):
            raise StorageUnavailable("The file storage can't be used just now. Try again shortly.") from error
        raise _refused("the server's log says why") from error


def _find_refusal(error: Exception) -> Unavailable | None:
    """Return the problem for an error that a retry won't fix, or None for any other error."""
    text = str(error)
    for pattern, cause in _REFUSALS.items():
        if re.search(pattern, text):
            return _refused(cause)
    status, code = _CLIENT_ERROR.search(text), re.search(r"<Code>(\w+)</Code>", text)
    # S3 answers a stalled upload with a 400.
    if status and isinstance(error, GenericError) and not (code and code[1] == "RequestTimeout"):
        return _refused(f"it answers {code[1] if code else status[1]}")
    return None


def _refused(cause: str) -> Unavailable:
    return Unavailable(f"The file storage refuses the service: {cause}. {_CHECK_SETTINGS}")


def _first_line(error: Exception) -> str:
    """Return the start of the message, without S3's response, which may quote an access key or token."""
    return re.split(r"[\n<]", str(error), maxsplit=1)[0]


def _fsync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
