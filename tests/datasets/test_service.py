"""Datasets are stored, listed, paged, limited and deleted through the API."""

import gzip
import hashlib
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from app.datasets import service
from app.datasets.loader import load_columns
from app.datasets.schemas import RowQuery
from app.errors import NotFound
from app.infra.resources import Resources
from app.infra.storage import Storage
from app.settings import Settings

LOANS = b"income,home,applied\n10,rent,2024-01-31\n20,own,\n30,rent,2024-03-01\n,rent,2024-02-01\n"


@pytest.mark.database
def test_a_dataset_is_stored_listed_downloaded_and_deleted(client, server):
    files = {"file": ('C:\\exports\\pr"êts.csv', LOANS)}
    created = client.post("/v1/datasets", files=files, data={"name": "Loans"})
    dataset, url = created.json(), created.headers["location"]
    assert (created.status_code, dataset["name"], dataset["rows"]) == (201, "Loans", 4)
    assert dataset["sha256"] == hashlib.sha256(LOANS).hexdigest()
    assert client.get(url).json() == dataset
    assert client.get("/v1/datasets").json()["items"][0]["id"] == dataset["id"]
    download = client.get(f"{url}/file")
    assert download.content == LOANS
    assert download.headers["content-disposition"].endswith("%C3%AAts.csv")
    assert client.delete(url).status_code == 204
    assert [client.get(url + part).status_code for part in ("", "/rows", "/file")] == [404] * 3
    assert not list(server.data_dir.rglob(dataset["id"]))


@pytest.mark.database
def test_the_profile(uploads):
    income, home, applied = uploads.accepted(LOANS)["columns"]
    figures = {"missing": 1, "distinct": 3, "min": 10, "max": 30, "mean": 20, "quartiles": [15, 20, 25]}
    assert figures.items() <= income.items()
    assert home["top"] == [{"value": "rent", "rows": 3}, {"value": "own", "rows": 1}]
    assert (applied["type"], applied["min"], applied["max"]) == ("date", "2024-01-31", "2024-03-01")


def test_rows_come_in_pages(client, uploads):
    url = f"/v1/datasets/{uploads.accepted(LOANS)['id']}/rows"
    first = client.get(url, params={"limit": 3}).json()
    last = client.get(url, params={"limit": 3, "cursor": first["next_cursor"]}).json()
    assert [row["income"] for row in first["items"]] == [10, 20, 30]
    assert last == {"items": [{"income": None, "home": "rent", "applied": "2024-02-01"}], "next_cursor": None}
    assert client.get(url, params={"cursor": "-1"}).status_code == 422


@pytest.mark.database
def test_a_refused_file_leaves_nothing(uploads, server):
    uploads.accepted(LOANS)
    before = set(server.data_dir.glob("files/datasets/*"))
    uploads.refused(LOANS + b"1,2,3,4\n")
    assert set(server.data_dir.glob("files/datasets/*")) == before != set()


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"seperator": ";"}, "'separator'"),
        ({"separator": ";;"}, "options.separator"),
        ({"encoding": "zlib"}, "unknown encoding"),
        ({"types": {"incme": "text"}}, "'income'"),
        ({"types": {"income": "float"}}, "'numeric'"),
        ({"types": {"home": "numeric"}}, "line 2: 'rent'"),
        ({"header_row": 9}, "Line 9"),
    ],
)
def test_a_wrong_option_is_named(uploads, options, named):
    assert named in uploads.refused(LOANS, **options)


def test_no_form_field_is_ignored(client):
    for field in ("day_first", (None, "true")), ("file", LOANS):
        response = client.post("/v1/datasets", files=[("file", LOANS), field])
        assert response.status_code == 422
        assert f"{field[0]!r} is unknown or repeated" in response.json()["detail"]


def test_a_scoring_key_cannot_reach_datasets(client_with_scope):
    assert client_with_scope("score").get("/v1/datasets").status_code == 403


def test_the_key_is_checked_before_the_body_is_read(server):
    with socket.create_connection(("127.0.0.1", server.port), timeout=10) as connection:
        connection.sendall(
            b"POST /v1/datasets HTTP/1.1\r\nHost: localhost\r\nContent-Length: 1000000\r\n"
            b"Content-Type: multipart/form-data; boundary=x\r\n\r\n"
        )
        assert connection.recv(100).startswith(b"HTTP/1.1 401")


@pytest.fixture(scope="module")
def limited(start_module_server):
    limits = {"upload_size": 20_000, "unpacked_size": 30_000, "columns": 5, "cells": 1000, "cell_size": 50}
    settings = {f"max_{name}": value for name, value in limits.items()}
    return start_module_server("--no-worker", concurrent_uploads=1, **settings)


def test_uploads_take_turns_and_a_refusal_gives_its_turn_back(limited):
    client = limited.client
    with ThreadPoolExecutor(6) as pool:
        responses = pool.map(
            lambda content: client.post("/v1/datasets", files={"file": content}), [b"a\n", LOANS] * 3
        )
    assert [response.status_code for response in responses] == [422, 201] * 3


def test_each_limit_is_named(limited):
    files = {
        "upload_size": b"a\n" * 20_000,
        "unpacked_size": gzip.compress(b"a\n" * 20_000),
        "columns": b"a,b,c,d,e,f\n1,2,3,4,5,6\n",
        "cells": b"a,b\n" + b"1,2\n" * 600,
        "cell_size": b"a,b\n1," + b"x" * 51,
    }
    for name, content in files.items():
        response = limited.client.post("/v1/datasets", files={"file": content})
        assert response.status_code == 413
        assert f"LEAFPATH_MAX_{name.upper()}." in response.json()["detail"]


@pytest.mark.parametrize("moment", ["open", "stream", "local_path"])
def test_a_dataset_that_is_deleted_while_it_is_read_is_not_found(uploads, server, monkeypatch, moment):
    settings = Settings(data_dir=server.data_dir)
    resources = Resources(settings, server.database(), Storage(settings))
    dataset = service.get_dataset(resources.db, uploads.accepted(LOANS)["id"])
    use_file = getattr(resources.storage, moment)

    def delete_first(key):
        server.client.delete(f"/v1/datasets/{dataset.id}").raise_for_status()
        return use_file(key)

    monkeypatch.setattr(resources.storage, moment, delete_first)
    read = {
        "open": lambda: service.get_rows(resources, dataset.id, RowQuery()),
        "stream": lambda: service.open_original(resources, dataset.id),
        "local_path": lambda: load_columns(resources, dataset, ["income"]),
    }
    with pytest.raises(NotFound):
        read[moment]()
