"""The options and limits for reading a file, and the record of how it was read."""

import codecs
from dataclasses import dataclass, field
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, field_validator

from app.errors import Fault, InvalidInput, Notice, TooLarge
from app.schemas import pattern_with_message
from app.tabular.reading.spool import Spool
from app.tabular.table import ColumnType
from app.tabular.values.labels import label
from app.tabular.values.numbers import DecimalMark

FileFormat = Literal["csv", "workbook", "parquet", "json", "sas7bdat", "xpt", "stata", "spss"]
ValueList = Annotated[list[str], Field(max_length=100)]

_NOT_FOR_FILES = ("idna", "punycode", "unicode-escape", "raw-unicode-escape")
_SEPARATOR = pattern_with_message(
    r"^[\t\x01\x1f !#-~]$", "Give one ASCII character, such as `;` or a tab, but no double quote."
)


class ReadOptions(BaseModel):
    """Each option overrides one decision that is otherwise made from the file's content."""

    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True)

    encoding: str | None = None
    """The text encoding, such as "utf-8", "cp1250" or "shift_jis"."""
    separator: Annotated[str, Field(pattern=_SEPARATOR)] | None = None
    """The one character that separates cells."""
    quote: Literal['"', "'", ""] | None = None
    """The mark around cells that hold a separator. An empty string reads quotes as ordinary text."""
    backslash_escapes: bool | None = None
    """Whether a quote inside a quoted cell has a backslash before it, as from Spark or MySQL."""
    sheet: str | Annotated[int, Field(ge=1)] | None = None
    """The workbook sheet to read, by name or by position from 1."""
    header_row: Annotated[int, Field(ge=0, le=10**9)] | None = None
    """The line that holds the column names, counting from 1. 0 if there is none."""
    keep_all_rows: bool = False
    """Whether to read rows that look like units, totals, notes or a repeated header as data."""
    ragged_rows: bool = False
    """Whether to pad short rows with missing values, and ignore empty cells past the last column."""
    decimal: DecimalMark | None = None
    """The decimal mark. The other one then separates thousands."""
    day_first: bool | None = None
    """Whether 01/02/2024 is 1 February."""
    last_year: Annotated[int, Field(ge=1900, le=2200)] | None = None
    """The latest year that two digits can mean."""
    missing_values: ValueList = []
    """More values that mean "missing", in every column."""
    keep_values: ValueList = []
    """Words to keep as they are written: neither read as missing nor merged with another spelling."""
    types: dict[str, ColumnType] = {}
    """The type to give each named column: "numeric", "categorical", "date" or "text"."""

    @field_validator("encoding")
    @classmethod
    def _is_text_encoding(cls, encoding: str | None) -> str | None:
        if encoding is None:
            return None
        try:
            if codecs.lookup(encoding).name not in _NOT_FOR_FILES and "a".encode(encoding):
                return codecs.lookup(encoding).name
        except (LookupError, ValueError):
            pass
        raise ValueError("unknown encoding; use a name such as utf-8, cp1252 or shift_jis")

    @field_validator("missing_values", "keep_values", mode="before")
    @classmethod
    def _numbers_as_text(cls, values: object) -> object:
        if not isinstance(values, list):
            return values
        return [label(value) if isinstance(value, int | float) else value for value in values]


class ReadAs(BaseModel):
    """How the file as a whole was read. A field is null where it does not apply."""

    format: FileFormat = "csv"
    compression: Literal["gzip", "zip"] | None = None
    encoding: str | None = None
    separator: str | None = None
    quote: str | None = None
    backslash_escapes: bool | None = None
    sheet: str | None = None
    header_row: int | None = Field(default=None, description="The line of the header, or 0 for none.")
    decimal: DecimalMark | None = None
    day_first: bool | None = None


@dataclass(frozen=True, slots=True)
class Limits:
    """The size limits for one file. Each field is the setting of the same name."""

    max_unpacked_size: int
    max_columns: int
    max_cells: int
    max_cell_size: int
    min_free_disk: int = 0

    def check_unpacked(self, size: int) -> None:
        """Raise a 413 if `size` bytes are more than a file may unpack to."""
        if size > self.max_unpacked_size:
            raise past_limit(f"The file unpacks to over {self.max_unpacked_size:,} bytes", "UNPACKED_SIZE")

    def check_size(self, rows: int, columns: int) -> None:
        """Raise a 413 if a table has too many columns or cells."""
        if columns > self.max_columns:
            raise past_limit(f"The table has {columns:,} columns, over {self.max_columns:,}", "COLUMNS")
        if rows * columns > self.max_cells:
            raise past_limit(f"The table has over {self.max_cells:,} cells", "CELLS")


def past_limit(cause: str, setting: str) -> TooLarge:
    """Return a 413 that names the setting LEAFPATH_MAX_`setting`."""
    return TooLarge(f"{cause}. Send less, or raise LEAFPATH_MAX_{setting}.")


def refusal_at(line: int, message: str) -> InvalidInput:
    """Return a 422 about one line of the file."""
    return InvalidInput(message, [Fault(line, None, message)])


@dataclass(slots=True)
class Context:
    """The state that the stages of reading one file share."""

    options: ReadOptions
    limits: Limits
    read_as: ReadAs = field(default_factory=ReadAs)
    notices: list[Notice] = field(default_factory=list)
    spool: Spool = field(default_factory=Spool)

    def notice(self, code: str, message: str, column: str | None = None) -> None:
        self.notices.append(Notice(code, column, message))

    def close(self) -> None:
        self.spool.close()
