"""How a dataset is stored: one database row, and its original file and typed table in storage."""

from typing import Any

from sqlalchemy import JSON, BigInteger
from sqlalchemy.orm import Mapped, mapped_column

from app.infra.db.records import Record


class DatasetRecord(Record):
    """The database row of a dataset."""

    __tablename__ = "datasets"
    noun = "dataset"

    name: Mapped[str]
    file_name: Mapped[str]
    bytes: Mapped[int] = mapped_column(BigInteger)
    sha256: Mapped[str]
    rows: Mapped[int] = mapped_column(BigInteger)
    # The options, what was decided, the notices and the columns. It is not loaded for lists.
    reading: Mapped[dict[str, Any]] = mapped_column(JSON, deferred=True)


def folder(dataset_id: str) -> str:
    """Return the storage folder that holds the dataset's two files."""
    return f"datasets/{dataset_id}"


def original_key(dataset_id: str) -> str:
    return f"{folder(dataset_id)}/original"


def table_key(dataset_id: str) -> str:
    return f"{folder(dataset_id)}/table.parquet"
