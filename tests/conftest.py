from functools import partial

import pytest

from app.commands.compiling import LATE_KERNEL
from tests import servers
from tests.api import Api
from tests.backends import PostgreSQL, SeaweedFS, unavailable
from tests.servers import ROOT, Server

SERVER_FIXTURES = {"server", "start_server", "private", "trial_server"}
NOT_ABOUT_THE_DATABASE = (
    "tests/datasets/test_formats.py",
    "tests/datasets/test_saved_files.py",
    "tests/datasets/test_shapes.py",
    "tests/datasets/test_values.py",
    "tests/interop/test_onnx.py",
    "tests/models/test_c50.py",
    "tests/models/test_monotone.py",
    "tests/models/test_references.py",
    "tests/predictions/test_c50_invariants.py",
    "tests/predictions/test_contributions.py",
    "tests/predictions/test_invariants.py",
    "tests/predictions/test_long_bodies.py",
    "tests/test_packaging.py",
    "tests/web/test_console.py",
)


def pytest_addoption(parser):
    parser.addoption("--postgresql", action="store_true", help="run the HTTP tests, on PostgreSQL")


def pytest_configure(config):
    config.addinivalue_line("markers", "once: not repeated by --postgresql")


def pytest_collection_modifyitems(config, items):
    if config.getoption("postgresql"):
        items[:] = [
            item for item in items if SERVER_FIXTURES.intersection(item.fixturenames) and not _runs_once(item)
        ]


def _runs_once(item):
    return item.get_closest_marker("once") or item.nodeid.startswith(NOT_ABOUT_THE_DATABASE)


@pytest.fixture(scope="session", autouse=True)
def chosen_database(request):
    if request.config.getoption("postgresql"):
        Server.postgresql = request.getfixturevalue("postgresql")


@pytest.fixture(scope="session")
def postgresql():
    with PostgreSQL() as postgresql:
        yield postgresql


@pytest.fixture(scope="session")
def s3():
    with SeaweedFS() as s3:
        yield s3


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """One `leafpath serve` for all tests that leave it running."""
    server = Server(tmp_path_factory.mktemp("server"))
    try:
        yield server.start()
    finally:
        server.kill()
    _check_nothing_was_compiled_late(server)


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
    for server in started:
        _check_nothing_was_compiled_late(server)


def _check_nothing_was_compiled_late(server):
    """So every test of a feature also shows that `app.engine.warmup` covers it."""
    assert not [line for line in server.log.splitlines() if LATE_KERNEL in line]


@pytest.fixture(scope="session")
def shared():
    """The folder of public data sets and reference results, beside the checkout."""
    folder = ROOT.parent / "shared"
    if not folder.is_dir():
        unavailable("the public data in ../shared is missing")
    return folder
