"""Record which rows an evaluation measures."""

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"


def upgrade() -> None:
    op.add_column("evaluations", sa.Column("selection", sa.String, nullable=False, server_default="all"))
    # Finished evaluations measured every row. Those still to run get the default.
    op.execute(
        "UPDATE evaluations SET selection = 'unseen' "
        "WHERE job_id IN (SELECT id FROM jobs WHERE status IN ('queued', 'running'))"
    )
