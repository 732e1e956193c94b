"""Imported models, which have an origin, and may have no dataset or target."""

import sqlalchemy as sa
from alembic import op

revision = "0016"
down_revision = "0015"


def upgrade() -> None:
    op.add_column("models", sa.Column("origin", sa.JSON))
    for column in ("dataset_id", "target"):
        if op.get_bind().dialect.name != "sqlite":
            op.alter_column("models", column, nullable=True)
            continue
        # SQLite can't alter a column, nor rebuild a table while deployments refer to its rows.
        op.add_column("models", sa.Column("copied", sa.String))
        op.execute(f"UPDATE models SET copied = {column}")
        op.drop_column("models", column)
        op.execute(f"ALTER TABLE models RENAME COLUMN copied TO {column}")
