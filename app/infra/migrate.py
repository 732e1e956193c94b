"""The schema's migration. The Alembic revisions are in migrations/, which is installed beside `app`."""

from pathlib import Path

from alembic import command
from alembic.config import Config
from sqlalchemy import func, inspect, select
from sqlalchemy.exc import DBAPIError
from sqlalchemy.orm import Session

from app.errors import CannotStart
from app.infra.db.database import Database
from app.infra.db.errors import cannot_start

POSTGRESQL_LOCK = 0x1EAF
_FOLDER = Path(__file__).parents[2] / "migrations"


def migrate(db: Database) -> None:
    """Bring the schema up to date, in one transaction. Processes that start together take turns."""
    try:
        with db.write() as session:
            if not db.is_sqlite:
                session.execute(select(func.pg_advisory_xact_lock(POSTGRESQL_LOCK)))
                _require_utf8_if_new(session)
            config = Config(attributes={"connection": session.connection()})
            config.set_main_option("script_location", str(_FOLDER).replace("%", "%%"))
            command.upgrade(config, "heads")
    except DBAPIError as error:
        raise cannot_start(error) from None


def _require_utf8_if_new(session: Session) -> None:
    encoding = session.scalar(select(func.current_setting("server_encoding")))
    if encoding != "UTF8" and not inspect(session.connection()).has_table("alembic_version"):
        raise CannotStart(
            f"The database has the encoding {encoding}, which can't hold all text. "
            "Create it with: CREATE DATABASE name ENCODING 'UTF8' TEMPLATE template0"
        )
