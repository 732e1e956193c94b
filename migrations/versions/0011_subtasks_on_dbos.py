"""Subtasks are DBOS workflows now. A job that was in the middle of its subtasks starts them again."""

from alembic import op

revision = "0011"
down_revision = "0010"


def upgrade() -> None:
    op.execute(
        "INSERT INTO orphans (id, folder) "
        "SELECT DISTINCT 'orphan_' || job_id, 'jobs/' || job_id || '/tasks' FROM tasks"
    )
    op.drop_table("tasks")
