"""Files, in a folder or on S3. A key is a path such as `datasets/ID/table.parquet`."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO
from urllib.parse import urlsplit
from urllib.request import url2pathname

from obstore.store import LocalStore, S3Store

from app.settings import Settings

CHUNK_BYTES = 2**20


class Storage:
    def __init__(self, settings: Settings) -> None:
        url = settings.storage_url or (settings.make_data_dir() / "files").as_uri()
        self._store: LocalStore | S3Store
        self._folder: Path | None = None
        if url.startswith("s3://"):
            self._store = S3Store.from_url(url)
        else:
            self._folder = Path(url2pathname(urlsplit(url).path))
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._store = LocalStore(self._folder)

    def put(self, key: str, content: bytes | Path | IO[bytes] | Iterable[bytes]) -> None:
        """Write all of it or nothing. It is on disk when this returns, so a row may then name it."""
        self._store.put(key, content, max_concurrency=2)
        if self._folder:
            for part in (Path(key), *Path(key).parents):
                _flush(self._folder / part)

    def get(self, key: str) -> bytes:
        return self._store.get(key).bytes().to_bytes()

    def stream(self, key: str) -> Iterator[bytes]:
        """The file in chunks. A missing file raises here, before the first chunk is asked for."""
        return map(bytes, self._store.get(key).stream(CHUNK_BYTES))

    @contextmanager
    def local_path(self, key: str) -> Iterator[Path]:
        """A path to read the file from, for libraries that seek."""
        if self._folder:
            yield self._folder / key
            return
        with TemporaryDirectory() as scratch:
            path = Path(scratch, "download")
            with path.open("wb") as file:
                file.writelines(self.stream(key))
            yield path

    def delete_folder(self, prefix: str) -> None:
        """Delete every file below `prefix`. There may be none."""
        if self._folder:
            # The store's own listing hides half-written files, which must go too.
            with suppress(FileNotFoundError):
                shutil.rmtree(self._folder / prefix)
            return
        for files in self._store.list(prefix):
            self._store.delete([file["path"] for file in files])


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
