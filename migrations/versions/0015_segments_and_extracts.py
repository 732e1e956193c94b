"""Segments of the decision log, and the datasets that are extracted from it."""

import sqlalchemy as sa
from alembic import op

revision = "0015"
down_revision = "0014"


def upgrade() -> None:
    _create_segments()
    op.create_table(
        "extracts",
        sa.Column("id", sa.String, primary_key=True),
        sa.Column("created_at", sa.DateTime, nullable=False),
        sa.Column(
            "job_id", sa.String, sa.ForeignKey("jobs.id", ondelete="CASCADE"), nullable=False, index=True
        ),
        sa.Column("deployment", sa.String, nullable=False),
        sa.Column("name", sa.String, nullable=False),
        sa.Column("since", sa.DateTime),
        sa.Column("until", sa.DateTime, nullable=False),
        sa.Column("erased", sa.Integer, nullable=False),
        sa.Column("dataset_id", sa.String),
        sa.Column("rows", sa.Integer),
        sa.Column("ids_key", sa.String),
    )


def _create_segments() -> None:
    op.add_column("deployments", sa.Column("log_revision", sa.BigInteger, nullable=False, server_default="0"))
    op.create_table(
        "segments",
        sa.Column("id", sa.String, primary_key=True),
        sa.Column(
            "deployment", sa.String, sa.ForeignKey("deployments.name", ondelete="CASCADE"), nullable=False
        ),
        sa.Column("format", sa.Integer, nullable=False),
        sa.Column("after_id", sa.String, nullable=False),
        sa.Column("last_id", sa.String, nullable=False),
        sa.Column("rows", sa.Integer, nullable=False),
    )
    op.create_index("ix_segments_deployment_last_id", "segments", ["deployment", "last_id"])
    op.create_table(
        "segment_arrays",
        sa.Column(
            "segment_id", sa.String, sa.ForeignKey("segments.id", ondelete="CASCADE"), primary_key=True
        ),
        sa.Column("name", sa.String, primary_key=True),
        sa.Column("content", sa.LargeBinary, nullable=False),
    )
