import os
from functools import partial

import pytest

from tests import servers
from tests.api import Api
from tests.servers import ROOT, Server


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """One `leafpath serve` for all tests that leave it running."""
    server = Server(tmp_path_factory.mktemp("server"))
    try:
        yield server.start()
    finally:
        server.kill()


@pytest.fixture(scope="session")
def client(server):
    """An httpx client with the admin key."""
    return server.client


@pytest.fixture(scope="session")
def api(client):
    return Api(client)


@pytest.fixture(scope="session")
def client_with_scope(server):
    def connect(scope):
        created = server.client.post("/v1/keys", json={"name": "test", "scope": scope})
        return server.client_with(created.raise_for_status().json()["key"])

    return connect


@pytest.fixture(scope="session")
def wait_for_job(client):
    """`wait_for_job(job_id, status="succeeded")` gives the job once it has ended so."""
    return partial(servers.wait_for_job, client)


@pytest.fixture
def start_server(tmp_path_factory):
    """`start_server("--no-worker", max_json_size=100)` gives a private server, to stop, kill or restart."""
    started = []

    def start(*options, **settings):
        started.append(Server(tmp_path_factory.mktemp("server"), *options, **settings))
        return started[-1].start()

    yield start
    for server in started:
        server.kill()


@pytest.fixture(scope="session")
def shared():
    """The folder of public data sets and reference results, beside the checkout."""
    folder = ROOT.parent / "shared"
    if not folder.is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("the public data in ../shared is missing")
    return folder
