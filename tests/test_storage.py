import os

import pytest

from app.settings import Settings
from app.storage import CHUNK_BYTES, FileGone, Storage


@pytest.fixture
def storage(tmp_path):
    return Storage(Settings(data_dir=tmp_path / "my données", storage_url=None))


def test_a_file_written_in_chunks_reads_back_in_every_way(storage):
    chunks = [bytes([number]) * CHUNK_BYTES for number in range(7)]
    content = b"".join(chunks)
    storage.put("a/b/file", iter(chunks))
    assert storage.get("a/b/file") == content
    assert b"".join(storage.stream("a/b/file")) == content
    with storage.local_path("a/b/file") as path:
        assert path.read_bytes() == content
    with storage.open("a/b/file") as file:
        for start, length in [(CHUNK_BYTES - 1, 2), (5, 3 * CHUNK_BYTES), (len(content) - 1, 9)]:
            file.seek(start - len(content), os.SEEK_END)
            assert file.read(length) == content[start : start + length]


def test_a_write_that_fails_leaves_no_file(storage):
    def chunks():
        yield bytes(6 * CHUNK_BYTES)
        raise ConnectionError

    with pytest.raises(ConnectionError):
        storage.put("a/file", chunks())
    with pytest.raises(FileGone):
        storage.get("a/file")


def test_deleting_a_folder_spares_its_neighbours(storage):
    storage.put("jobs/1/file", b"gone")
    storage.put("jobs/10/file", b"kept")
    storage.delete_folder("jobs/1")
    storage.delete_folder("jobs/1")
    assert storage.get("jobs/10/file") == b"kept"
    with pytest.raises(FileGone):
        storage.get("jobs/1/file")
