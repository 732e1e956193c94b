from datetime import datetime

from pydantic import BaseModel, Field

from app.errors import Notice
from app.pagination import BAD_CURSOR
from app.schemas import ResponseBody, worded_pattern
from app.tabular.profile import ColumnProfile
from app.tabular.reading.options import ReadAs, ReadOptions


class DatasetSummary(ResponseBody):
    id: str
    created_at: datetime
    name: str
    file_name: str
    bytes: int
    """The size of the file as it was uploaded."""
    sha256: str
    """The checksum of that file."""
    rows: int


class Dataset(DatasetSummary):
    options: ReadOptions
    """As they were sent."""
    read_as: ReadAs
    notices: list[Notice]
    columns: list[ColumnProfile]

    @property
    def profiles(self) -> dict[str, ColumnProfile]:
        """The columns by name."""
        return {column.name: column for column in self.columns}


class RowQuery(BaseModel):
    limit: int = Field(default=50, ge=1, le=10_000, description="The most rows to return.")
    cursor: str | None = Field(
        default=None,
        pattern=worded_pattern(r"^[0-9]{1,12}$", BAD_CURSOR),
        description="The `next_cursor` of the page before.",
    )
