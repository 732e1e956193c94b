"""Deployments, decisions and previews."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    _create_deployments()
    _create_decisions()
    op.create_table(
        "previews",
        sa.Column("id", sa.String, primary_key=True),
        sa.Column("created_at", sa.DateTime, nullable=False),
        sa.Column(
            "job_id", sa.String, sa.ForeignKey("jobs.id", ondelete="CASCADE"), nullable=False, index=True
        ),
        sa.Column("deployment", sa.String, nullable=False),
        sa.Column("dataset_id", sa.String),
        sa.Column("plan", sa.JSON, nullable=False),
        sa.Column("report", sa.JSON),
        sa.Column("file_key", sa.String),
    )


def _create_deployments() -> None:
    op.create_table(
        "deployments",
        sa.Column("id", sa.String, primary_key=True),
        sa.Column("created_at", sa.DateTime, nullable=False),
        sa.Column("name", sa.String, nullable=False, unique=True),
        sa.Column("version", sa.Integer, nullable=False),
        sa.Column("switched_at", sa.DateTime, nullable=False),
    )
    op.create_table(
        "deployment_versions",
        sa.Column("id", sa.String, primary_key=True),
        sa.Column("created_at", sa.DateTime, nullable=False),
        sa.Column(
            "deployment", sa.String, sa.ForeignKey("deployments.name", ondelete="CASCADE"), nullable=False
        ),
        sa.Column("version", sa.Integer, nullable=False),
        sa.Column("replaces", sa.Integer),
        sa.Column("model_id", sa.String, sa.ForeignKey("models.id"), nullable=False, index=True),
        sa.Column("terms", sa.JSON, nullable=False),
        sa.UniqueConstraint("deployment", "version"),
        sa.UniqueConstraint("deployment", "id"),
    )


def _create_decisions() -> None:
    op.create_table(
        "decisions",
        sa.Column("id", sa.String, primary_key=True),
        sa.Column("created_at", sa.DateTime, nullable=False),
        sa.Column("format", sa.Integer, nullable=False),
        sa.Column("deployment", sa.String, nullable=False),
        sa.Column("version_id", sa.String, nullable=False),
        sa.Column("reference_digest", sa.LargeBinary),
        sa.Column("key_digest", sa.LargeBinary, unique=True),
        sa.Column("outcome", sa.String, nullable=False),
        sa.Column("probability", sa.Double, nullable=False),
        sa.Column("raw_probability", sa.Double, nullable=False),
        sa.Column("leaf", sa.Integer),
        sa.Column("went_bad", sa.Boolean),
        sa.Column("features", sa.LargeBinary, nullable=False),
        sa.ForeignKeyConstraint(
            ["deployment", "version_id"], ["deployment_versions.deployment", "deployment_versions.id"]
        ),
    )
    for columns in (["deployment"], ["deployment", "outcome"], ["outcome"], ["reference_digest"]):
        op.create_index(f"ix_decisions_{'_'.join(columns)}_id", "decisions", [*columns, "id"])
    op.create_table(
        "decision_bodies",
        sa.Column("id", sa.String, sa.ForeignKey("decisions.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("made_by", sa.String),
        sa.Column("request", sa.LargeBinary, nullable=False),
        sa.Column("answer", sa.LargeBinary, nullable=False),
    )
