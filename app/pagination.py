"""Cursor pagination for lists, which return their newest items first."""

from collections.abc import Callable
from typing import Generic, TypeVar

from pydantic import BaseModel, ConfigDict, Field
from sqlalchemy import Select
from sqlalchemy.orm import Session

from app.infra.db.records import RecordT
from app.schemas import ResponseBody, pattern_with_message

BAD_CURSOR = "Give the `next_cursor` of the page before, or leave it out."

Item = TypeVar("Item")


class PageQuery(BaseModel):
    limit: int = Field(default=50, ge=1, le=1000, description="The maximum number of items to return.")
    cursor: str | None = Field(
        default=None,
        pattern=pattern_with_message(r"^([a-z]+_[0-9a-f]{24})?$", BAD_CURSOR),
        description="The `next_cursor` of the previous page.",
    )


class Page(ResponseBody, Generic[Item]):
    # For each `Page[...]`, pydantic would search every loaded module for docstrings, which slows the start.
    model_config = ConfigDict(use_attribute_docstrings=False)

    items: list[Item]
    next_cursor: str | None = Field(
        description="Pass this as `cursor` to get the next page. It is null on the last page."
    )


def paginate(
    session: Session, query: Select[RecordT], page: PageQuery, describe: Callable[[RecordT], Item]
) -> Page[Item]:
    """Return one page of the query's records, each converted by `describe`."""
    record_id = query.column_descriptions[0]["entity"].id
    if page.cursor:
        query = query.where(record_id < page.cursor)
    records = session.scalars(query.order_by(record_id.desc()).limit(page.limit + 1)).all()
    shown = records[: page.limit]
    next_cursor = shown[-1].id if len(records) > page.limit else None
    return Page(items=[describe(record) for record in shown], next_cursor=next_cursor)
