"""Alembic runs this file, on the connection that `migrate` hands it."""

from alembic import context

from app.infra.db.records import Base

context.configure(connection=context.config.attributes["connection"], target_metadata=Base.metadata)
context.run_migrations()
