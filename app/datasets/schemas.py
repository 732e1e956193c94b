"""The API schemas of datasets."""

from datetime import datetime

from pydantic import BaseModel, Field

from app.errors import Notice
from app.pagination import BAD_CURSOR
from app.schemas import ResponseBody, pattern_with_message
from app.tabular.profile import ColumnProfile
from app.tabular.reading.options import ReadAs, ReadOptions


class DatasetSummary(ResponseBody):
    """An uploaded table, as it appears in a list."""

    id: str
    created_at: datetime
    name: str
    file_name: str
    bytes: int
    """The size of the file as it was uploaded."""
    sha256: str
    """The SHA-256 checksum of the uploaded file."""
    rows: int


class Dataset(DatasetSummary):
    """An uploaded table, with how it was read and a profile of each column."""

    options: ReadOptions
    """The options that were sent with the upload."""
    read_as: ReadAs
    notices: list[Notice]
    columns: list[ColumnProfile]

    @property
    def profiles(self) -> dict[str, ColumnProfile]:
        """The column profiles by name."""
        return {column.name: column for column in self.columns}


class RowQuery(BaseModel):
    """The query parameters for a page of a dataset's rows."""

    limit: int = Field(default=50, ge=1, le=10_000, description="The maximum number of rows.")
    cursor: str | None = Field(
        default=None,
        pattern=pattern_with_message(r"^[0-9]{1,12}$", BAD_CURSOR),
        description="The `next_cursor` of the page before.",
    )
