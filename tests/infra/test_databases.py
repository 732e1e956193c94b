"""What is particular to SQLite, and to PostgreSQL: its locks, poolers, roles and encodings."""

import secrets
import sys
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
from sqlalchemy import insert, select, text

from app.errors import CannotStart
from app.infra.db import sqlite
from app.infra.db.database import Database
from app.infra.db.records import new_id
from app.infra.migrate import migrate
from app.jobs.queue import migrate_queue
from app.lending.decisions.routes import _digest_key
from app.lending.decisions.tables import DecisionRecord
from app.settings import Settings
from tests.api import Api, answer
from tests.backends import PgBouncer
from tests.lending.lending import RISKY, SAFE, Lender, at_once, book


def test_every_connection_has_the_sqlite_of_the_package(tmp_path):
    from sqlite3 import dbapi2  # as SQLAlchemy imports it for the engine that DBOS makes

    db = Database(Settings(data_dir=tmp_path))
    with db.read() as session:
        version, mode = (
            session.scalar(text(sql)) for sql in ("SELECT sqlite_version()", "PRAGMA journal_mode")
        )
    db.engine.dispose()
    assert version == dbapi2.sqlite_version == sqlite.sqlite3.sqlite_version
    assert (mode == "wal") == (tuple(map(int, version.split("."))) >= (3, 51, 3))


def test_without_the_package_the_systems_sqlite_decides_and_erases(start_server):
    without = "import sys; sys.modules['pysqlite3'] = None; from app.cli import main; main()"
    server = start_server(command=[sys.executable, "-c", without])
    lender = Lender(server.client).deploy(Api(server.client).train(book(300)))
    assert len(lender.decide_all([SAFE] * 40)) == lender.monitor()["decisions"] == 40
    assert answer(lender.erase(reference="7"))["erased"] == 1


def test_an_older_sqlite_gets_no_write_ahead_log_and_a_very_old_one_is_refused():
    modes = [sqlite.choose_journal_mode(version) for version in [(3, 35, 0), (3, 51, 2), (3, 51, 3)]]
    assert modes == ["DELETE", "DELETE", "WAL"]
    with pytest.raises(CannotStart, match=r"SQLite 3\.34\.1 is too old"):
        sqlite.choose_journal_mode((3, 34, 1))


@pytest.fixture(scope="module")
def pooled(postgresql, start_module_server):
    """A server that reaches PostgreSQL only through PgBouncer, from its first start."""
    with PgBouncer(postgresql) as pooler:
        server = start_module_server(postgresql=pooler)
        yield server
        server.kill()


@pytest.fixture(scope="module")
def model(pooled):
    return Api(pooled.client).train(book())


def test_postgresql_behind_a_pooler_trains_decides_and_previews(pooled, model):
    lender = Lender(pooled.client).deploy(model)
    decisions = at_once(lambda n: lender.decide(RISKY, f"k{n // 2}"), range(120))
    assert len({each["id"] for each in decisions}) == lender.monitor()["decisions"] == 60
    assert lender.preview(model)["report"]["outcome_changed"] == 0
    assert '"level": "error"' not in pooled.log


def test_on_postgresql_a_key_that_a_frozen_process_holds_delays_no_other_decision(pooled, model):
    lender = Lender(pooled.client).deploy(model)
    first, table = lender.decide(SAFE), DecisionRecord.__table__
    with pooled.database().engine.connect() as frozen, ThreadPoolExecutor(1) as pool:
        row = frozen.execute(select(table).where(table.c.id == first["id"])).one()._asdict()
        frozen.execute(
            insert(table), row | {"id": new_id("decision"), "key_digest": _digest_key(lender.name, "held")}
        )
        retry, n_others = pool.submit(lender.post, SAFE, "held"), 0
        while not retry.done():
            n_others += len(at_once(lambda _: lender.decide(SAFE, secrets.token_hex(8)), range(4)))
        assert "still storing" in answer(retry.result(), 503)["detail"] and n_others > 8
    assert lender.decide(SAFE, "held")["outcome"] == "approve"


def test_on_postgresql_every_transaction_that_may_write_has_an_idle_timeout(pooled):
    db, show = pooled.database(), text("SHOW idle_in_transaction_session_timeout")
    for transaction in (db.write, db.engine.begin):  # DBOS is given the plain engine
        with transaction() as connection:
            assert connection.scalar(show) == "15s"


@pytest.mark.parametrize(
    ("options", "grant", "words"),
    [
        ("ENCODING 'SQL_ASCII'", None, "has the encoding SQL_ASCII"),
        ("", None, "permission denied for schema public. To create or upgrade its tables"),
        ("", "GRANT CREATE ON SCHEMA public TO PUBLIC", "permission denied for database"),
    ],
)
def test_a_postgresql_that_cannot_serve_is_refused_in_one_line(postgresql, tmp_path, options, grant, words):
    name = f"odd_{secrets.token_hex(4)}"
    postgresql.execute(f"CREATE ROLE {name} LOGIN", f"CREATE DATABASE {name} {options} TEMPLATE template0")
    address = f"127.0.0.1:{postgresql.port}/{name}"
    with psycopg.connect(f"postgresql://leafpath@{address}") as connection:
        connection.execute(f"REVOKE CREATE ON SCHEMA public FROM PUBLIC; {grant or ''}")
    db = Database(Settings(data_dir=tmp_path, database_url=f"postgresql://{name}@{address}"))
    with pytest.raises(CannotStart, match=words):
        migrate(db)
        migrate_queue(db)
    db.engine.dispose()
