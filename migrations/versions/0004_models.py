"""Models and batch predictions."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.create_table(
        "models",
        sa.Column("id", sa.String, primary_key=True),
        sa.Column("created_at", sa.DateTime, nullable=False),
        sa.Column(
            "job_id", sa.String, sa.ForeignKey("jobs.id", ondelete="CASCADE"), nullable=False, index=True
        ),
        sa.Column("name", sa.String),
        sa.Column("dataset_id", sa.String, nullable=False),
        sa.Column("algorithm", sa.String, nullable=False),
        sa.Column("task", sa.String, nullable=False),
        sa.Column("target", sa.String, nullable=False),
        sa.Column("plan", sa.JSON, nullable=False),
        sa.Column("findings", sa.JSON),
        sa.Column("file_key", sa.String),
    )
    op.create_table(
        "batch_predictions",
        sa.Column("id", sa.String, primary_key=True),
        sa.Column("created_at", sa.DateTime, nullable=False),
        sa.Column(
            "job_id", sa.String, sa.ForeignKey("jobs.id", ondelete="CASCADE"), nullable=False, index=True
        ),
        sa.Column("model_id", sa.String, nullable=False),
        sa.Column("dataset_id", sa.String, nullable=False),
        sa.Column("explain", sa.JSON, nullable=False),
        sa.Column("explain_class", sa.String),
        sa.Column("keep_columns", sa.JSON, nullable=False),
        sa.Column("format", sa.String, nullable=False),
        sa.Column("rows", sa.Integer),
        sa.Column("file_key", sa.String),
    )
