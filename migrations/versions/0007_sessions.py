"""Create the table of the console's sessions."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    op.create_table(
        "sessions",
        sa.Column("digest", sa.String, primary_key=True),
        sa.Column("key_digest", sa.String, nullable=False),
        sa.Column("expires_at", sa.DateTime, nullable=False),
    )
