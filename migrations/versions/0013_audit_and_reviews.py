"""The audit log, reviews, and the dates of repayments."""

import sqlalchemy as sa
from alembic import op

revision = "0013"
down_revision = "0012"


def upgrade() -> None:
    _create_audit_log()
    _create_reviews()
    op.add_column("decisions", sa.Column("originated_on", sa.Date))
    op.add_column("decisions", sa.Column("settled_on", sa.Date))


def _create_audit_log() -> None:
    op.create_table(
        "audit_log",
        sa.Column("id", sa.String, primary_key=True),
        sa.Column("created_at", sa.DateTime, nullable=False),
        sa.Column("key_id", sa.String),
        sa.Column("actor_name", sa.String, nullable=False),
        sa.Column("action", sa.String, nullable=False),
        sa.Column("subject", sa.String, nullable=False),
        sa.Column("deployment", sa.String),
        sa.Column("note", sa.String),
        sa.Column("changes", sa.JSON, nullable=False),
        sa.Column("changed", sa.String, nullable=False),
        sa.Column("details", sa.JSON, nullable=False),
    )
    for column in ("deployment", "action", "subject"):
        op.create_index(f"ix_audit_log_{column}_id", "audit_log", [column, "id"])


def _create_reviews() -> None:
    op.create_table(
        "reviews",
        sa.Column("id", sa.String, sa.ForeignKey("decisions.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("created_at", sa.DateTime, nullable=False),
        sa.Column("key_id", sa.String),
        sa.Column("reviewer", sa.String, nullable=False),
        sa.Column("reasons", sa.JSON, nullable=False),
        sa.Column("note", sa.String, nullable=False),
    )
    op.add_column("decisions", sa.Column("reviewed_outcome", sa.String))
    is_pending = sa.text("outcome = 'refer' AND reviewed_outcome IS NULL")
    op.create_index(
        "ix_decisions_pending",
        "decisions",
        ["outcome", "reviewed_outcome", "id", "deployment"],
        sqlite_where=is_pending,
        postgresql_where=is_pending,
    )
