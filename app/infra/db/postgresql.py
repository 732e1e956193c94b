"""The PostgreSQL engine. It keeps no state in a session, so it works behind a pooler in transaction mode."""

from typing import Any

from sqlalchemy import URL, Connection, Dialect, Engine, create_engine, event
from sqlalchemy.exc import DBAPIError

# A machine that freezes or is lost in mid-transaction holds its locks for this long, instead of for hours.
_IDLE_TIMEOUT = "SET LOCAL idle_in_transaction_session_timeout = '15s'"
_LOCK_NOT_AVAILABLE = "55P03"
_CONNECT_ARGUMENTS = {
    "connect_timeout": 5,
    "keepalives_idle": 5,
    "keepalives_interval": 2,
    "tcp_user_timeout": 15_000,
}


def create_postgresql_engine(url: URL) -> Engine:
    """Return an engine that takes the execution options `read_only` and `lock_timeout_ms`."""
    engine = create_engine(url, hide_parameters=True, pool_pre_ping=True, connect_args=_CONNECT_ARGUMENTS)
    event.listen(engine, "begin", _set_timeouts)
    return engine


def is_lock_timeout(error: DBAPIError) -> bool:
    """Return whether a statement gave up on a lock after its `lock_timeout_ms`."""
    return getattr(error.orig, "sqlstate", None) == _LOCK_NOT_AVAILABLE


@event.listens_for(Engine, "do_connect")
def _prepare_no_statements(dialect: Dialect, _record: object, _args: object, options: dict[str, Any]) -> None:
    """Turn off prepared statements, which live in one session and so break behind a pooler.

    This listens on every engine, so that it also covers the one that DBOS creates for its migrations.
    """
    if dialect.driver == "psycopg":
        options["prepare_threshold"] = None


def _set_timeouts(connection: Connection) -> None:
    """Limit every transaction that may write, those of DBOS included."""
    options = connection.get_execution_options()
    if options.get("read_only") or options.get("isolation_level") == "AUTOCOMMIT":
        return
    statements = _IDLE_TIMEOUT
    if milliseconds := options.get("lock_timeout_ms"):
        statements += f"; SET LOCAL lock_timeout = {milliseconds:d}"
    connection.exec_driver_sql(statements)
