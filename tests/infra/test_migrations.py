"""The migrations must produce the tables that the code declares."""

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

import app.main  # noqa: F401 (it imports every table)
from app.infra.db.records import Base
from tests.servers import Server


@pytest.mark.database
def test_processes_that_start_together_build_the_schema_that_the_tables_declare(
    tmp_path, database_server, fork_server
):
    server = Server(tmp_path, postgresql=database_server, fork_server=fork_server)
    processes = [server.spawn("keys", "list") for _ in range(3)]
    assert [process.wait(120) for process in processes] == [0, 0, 0], server.log
    with server.database().read() as session:
        assert compare_metadata(MigrationContext.configure(session.connection()), Base.metadata) == []
