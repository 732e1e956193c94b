"""The file storage, in a folder and on S3, and the problems that its errors become."""

import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from unittest.mock import patch

import pytest

from app.errors import Unavailable
from app.infra.storage import CHUNK_BYTES, FileGone, Storage, StorageUnavailable
from app.settings import Settings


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


class S3Error(BaseHTTPRequestHandler):
    """Answers with the error that the key names, as in `403/AccessDenied`."""

    def do_GET(self):
        self.rfile.read(int(self.headers.get("content-length", 0)))
        status, code = self.path.partition("?")[0].split("/")[-2:]
        body = f"<Error><Code>{code}</Code><Token-0>secret-token</Token-0></Error>".encode()
        self.send_response(int(status))
        self.send_header("content-length", len(body))
        self.end_headers()
        self.wfile.write(body)

    do_PUT = do_POST = do_GET


@pytest.fixture(scope="module")
def failing_s3():
    with ThreadingHTTPServer(("127.0.0.1", 0), S3Error) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        variables = {
            "AWS_ENDPOINT_URL_S3": f"http://127.0.0.1:{server.server_port}",
            "AWS_ACCESS_KEY_ID": "made-up",
            "AWS_SECRET_ACCESS_KEY": "made-up-too",
        }
        try:
            with patch.dict(os.environ, variables, clear=True):
                storage = Storage(Settings(storage_url="s3://bucket"))
            yield storage
        finally:
            server.shutdown()


@pytest.mark.parametrize(
    ("key", "cause"),
    [
        ("301/PermanentRedirect", "another region"),
        ("400/AuthorizationHeaderMalformed", "another region"),
        ("400/ExpiredToken", "have expired"),
        ("403/InvalidAccessKeyId", "credentials are wrong"),
        ("403/SignatureDoesNotMatch", "credentials are wrong"),
        ("403/AccessDenied", "access is denied"),
        ("404/NoSuchBucket", "no such bucket"),
        ("400/InvalidBucketName", "it answers InvalidBucketName"),
    ],
)
def test_a_lasting_refusal_of_s3_is_named_and_is_no_outage(failing_s3, caplog, key, cause):
    for call in (
        failing_s3.get,
        lambda key: failing_s3.put(key, b"."),
        lambda key: failing_s3.put(key, iter([b"."])),
    ):
        with pytest.raises(Unavailable, match=cause) as raised:
            call(key)
        assert raised.type is Unavailable
    assert "secret-token" not in str([vars(record) for record in caplog.records])


@pytest.mark.parametrize(
    ("key", "problem"),
    [
        ("400/RequestTimeout", StorageUnavailable),
        ("429/SlowDown", StorageUnavailable),
        ("404/NoSuchKey", FileGone),
    ],
)
def test_other_errors_of_s3_are_no_refusals(failing_s3, key, problem):
    with pytest.raises(problem):
        failing_s3.get(key)
