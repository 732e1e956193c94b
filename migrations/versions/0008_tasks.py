"""The tasks that a job is cut into, and the folders to sweep."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    op.create_table(
        "tasks",
        sa.Column("job_id", sa.String, sa.ForeignKey("jobs.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("start", sa.Integer, primary_key=True),
        sa.Column("stop", sa.Integer, nullable=False),
        sa.Column("terms", sa.JSON, nullable=False),
        sa.Column("tries", sa.Integer, nullable=False),
        sa.Column("worker_id", sa.String),
        sa.Column("attempt_id", sa.String),
        sa.Column("done", sa.Boolean, nullable=False),
    )
    op.create_table(
        "orphans",
        sa.Column("id", sa.String, primary_key=True),
        sa.Column("folder", sa.String, nullable=False),
        sa.Column("due_at", sa.DateTime),
    )
