"""Each decision's notice codes, to search by, and the erasures that a preview still has to apply."""

import orjson
import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"

_CHUNK_ROWS = 1000


def upgrade() -> None:
    op.add_column("previews", sa.Column("pending_erasure", sa.JSON))
    op.add_column("decisions", sa.Column("notice_codes", sa.String))
    connection, last_id = op.get_bind(), ""
    read = sa.text(f"SELECT id, answer FROM decision_bodies WHERE id > :id ORDER BY id LIMIT {_CHUNK_ROWS}")
    write = sa.text("UPDATE decisions SET notice_codes = :codes WHERE id = :id")
    while bodies := connection.execute(read, {"id": last_id}).all():
        last_id = bodies[-1].id
        if noticed := [{"id": body.id, "codes": codes} for body in bodies if (codes := _codes(body.answer))]:
            connection.execute(write, noticed)


def _codes(answer: bytes) -> str | None:
    if answer.endswith(b'"notices":[]}'):  # most have none, and need no parsing
        return None
    codes = dict.fromkeys(notice["code"] for notice in orjson.loads(answer)["notices"])
    return f" {' '.join(codes)} " if codes else None
