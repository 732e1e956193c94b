"""Create the table of evaluations."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.create_table(
        "evaluations",
        sa.Column("id", sa.String, primary_key=True),
        sa.Column("created_at", sa.DateTime, nullable=False),
        sa.Column(
            "job_id", sa.String, sa.ForeignKey("jobs.id", ondelete="CASCADE"), nullable=False, index=True
        ),
        sa.Column("model_ids", sa.JSON, nullable=False),
        sa.Column("dataset_id", sa.String, nullable=False),
        sa.Column("positive_class", sa.String),
        sa.Column("cutoff", sa.Double),
        sa.Column("bands", sa.Integer, nullable=False),
        sa.Column("results", sa.JSON),
    )
