"""The Idempotency-Keys of requests that create something."""

import sqlalchemy as sa
from alembic import op

revision = "0012"
down_revision = "0011"


def upgrade() -> None:
    op.create_table(
        "idempotency_keys",
        sa.Column("key_digest", sa.String, primary_key=True),
        sa.Column("request_digest", sa.String, nullable=False),
        sa.Column("record_id", sa.String, nullable=False),
        sa.Column("created_at", sa.DateTime, nullable=False, index=True),
    )
