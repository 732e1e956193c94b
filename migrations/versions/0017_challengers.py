"""A version's challenger, and which side made each decision."""

import sqlalchemy as sa
from alembic import op

revision = "0017"
down_revision = "0016"


def upgrade() -> None:
    # SQLite can add a foreign key only within the definition of a new column.
    op.execute(
        "ALTER TABLE deployment_versions ADD COLUMN challenger_id VARCHAR "
        "CONSTRAINT fk_deployment_versions_challenger_id REFERENCES models (id)"
    )
    op.create_index("ix_deployment_versions_challenger_id", "deployment_versions", ["challenger_id"])
    op.add_column(
        "decisions", sa.Column("by_challenger", sa.Boolean, nullable=False, server_default=sa.false())
    )
