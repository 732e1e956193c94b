"""The database's schema, as Alembic revisions in versions/."""

from alembic import command
from alembic.config import Config
from sqlalchemy import func, select

from app.db import Database

POSTGRESQL_LOCK = 0x1EAF


def migrate(db: Database) -> None:
    """Bring the schema up to date, in one transaction. Processes that start together take turns."""
    with db.write() as session:
        if db.engine.dialect.name == "postgresql":
            session.execute(select(func.pg_advisory_xact_lock(POSTGRESQL_LOCK)))
        config = Config(attributes={"connection": session.connection()})
        config.set_main_option("script_location", "app:migrations")
        command.upgrade(config, "heads")
