"""The fixtures that all tests share, the `database` marker, and the order in which the tests run."""

import gc
import os
from contextlib import ExitStack, contextmanager
from functools import partial

import pytest

from tests import servers
from tests.api import Api
from tests.backends import PostgreSQL, SeaweedFS
from tests.fork_server import run_fork_server
from tests.servers import ROOT, TEST_SETTINGS, Server, environment

# These start first, so that no long file is left to run alone at the end.
SLOWEST = (
    "tests/cluster/",
    "tests/http/test_conformance.py",
    "tests/faults/",
    "tests/jobs/test_recovery.py",
    "tests/lending/decisions/test_durability.py",
    "tests/models/test_lifecycle.py",
    "tests/web/",
)

# Every process that the tests start inherits these. Without them it would compile the package's bytecode
# again, and start BLAS threads that spin.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


def pytest_configure(config):
    config.addinivalue_line("markers", "database: runs on SQLite, and again on PostgreSQL")


def pytest_generate_tests(metafunc):
    if metafunc.definition.get_closest_marker("database"):
        if "database_server" not in metafunc.fixturenames:
            pytest.fail(f"{metafunc.definition.nodeid} is marked `database`, but no fixture gives it one")
        # None is what an unmarked test gets, so both kinds share their servers on SQLite.
        databases = [pytest.param(None, id="sqlite"), "postgresql"]
        metafunc.parametrize("database_server", databases, indirect=True, scope="session")


def pytest_itemcollected(item):
    """Keep a file's tests on one database in one xdist worker, where they share their fixtures."""
    if hasattr(item.config, "workerinput"):
        database = "-postgresql" if _is_on_postgresql(item) else ""
        item.add_marker(pytest.mark.xdist_group(f"{item.path.parent.name}-{item.path.stem}{database}"))


@pytest.hookimpl(wrapper=True)
def pytest_collection_modifyitems(items):
    """Run PostgreSQL last, so that each process replaces its shared server only once."""
    as_written = {item: position for position, item in enumerate(items)}
    result = yield
    items.sort(key=lambda item: (_is_on_postgresql(item), _rank_by_duration(item), as_written[item]))
    return result


def pytest_collection_finish():
    """Keep the imported modules and the collected tests out of every later garbage collection."""
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _refuse_skip_in_ci((yield))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _refuse_skip_in_ci((yield))


def _refuse_skip_in_ci(report):
    if report.skipped and os.environ.get("CI"):
        report.outcome, report.longrepr = "failed", f"No test may skip in CI: {report.longrepr}"
    return report


def _is_on_postgresql(item):
    return hasattr(item, "callspec") and item.callspec.params.get("database_server") == "postgresql"


def _rank_by_duration(item):
    return next((rank for rank, path in enumerate(SLOWEST) if item.nodeid.startswith(path)), len(SLOWEST))


@pytest.fixture(scope="session")
def postgresql():
    with PostgreSQL() as postgresql:
        yield postgresql


@pytest.fixture(scope="session")
def s3():
    with SeaweedFS() as s3:
        yield s3


@pytest.fixture(scope="session")
def database_server(request):
    """The PostgreSQL server in the second run of a `database` test. Otherwise None, which means SQLite."""
    return request.getfixturevalue("postgresql") if getattr(request, "param", None) else None


@pytest.fixture(scope="session")
def fork_server():
    with run_fork_server(env=environment(), cwd=ROOT, process_group=0) as address:
        yield address


@contextmanager
def _server_starter(tmp_path_factory, **defaults):
    """Yield a function that starts a server, and kill all that it started on exit."""
    with ExitStack() as cleanup:

        def start(*options, **settings):
            folder = tmp_path_factory.mktemp("server")
            server = Server(folder, *options, **TEST_SETTINGS | defaults | settings)
            cleanup.callback(server.kill)
            return server.start()

        yield start


@pytest.fixture(scope="session")
def server(tmp_path_factory, database_server, fork_server):
    """All tests that leave a server running share this one."""
    with _server_starter(tmp_path_factory, postgresql=database_server, fork_server=fork_server) as start:
        yield start()


@pytest.fixture
def start_server(tmp_path_factory, database_server, fork_server):
    """`start_server("--no-worker", max_json_size=100)` gives a private server, to stop, kill or restart."""
    with _server_starter(tmp_path_factory, postgresql=database_server, fork_server=fork_server) as start:
        yield start


@pytest.fixture(scope="module")
def start_module_server(tmp_path_factory, database_server, fork_server):
    """This is `start_server` for a server that the tests of one file share."""
    with _server_starter(tmp_path_factory, postgresql=database_server, fork_server=fork_server) as start:
        yield start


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


@pytest.fixture(scope="session")
def shared():
    """The folder of public data sets and reference results, beside the checkout."""
    folder = ROOT.parent / "shared"
    if not folder.is_dir():
        pytest.skip("the public data in ../shared is missing")
    return folder
