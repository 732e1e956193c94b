"""Output of result tables in chunks, as Parquet or as CSV that is safe to open in a spreadsheet."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Literal

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as csv
import pyarrow.parquet as pq

from app.tabular.table import Column

ResultFormat = Literal["csv", "parquet"]
MEDIA_TYPES: dict[ResultFormat, str] = {
    "csv": "text/csv; charset=utf-8",
    "parquet": "application/vnd.apache.parquet",
}

_FORMULA = r"^(?:[\t\r]|[\s\x{00a0}]*[-=+@\x{ff1d}\x{ff0b}\x{ff0d}\x{ff20}])"
_NUMBER_OR_SIGN = r"^[-+]?(?:[0-9]+(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?)?$"


def write_result(chunks: Iterable[pa.Table], path: Path, result_format: ResultFormat) -> int:
    """Write one or more chunks with the same columns to `path`, and return the number of rows.

    Only one chunk is in memory at a time. In CSV, text and column names that a spreadsheet would run as a
    formula get a leading apostrophe.
    """
    rows, writer = 0, None
    try:
        for chunk in chunks:
            table = _spreadsheet_safe(chunk) if result_format == "csv" else chunk
            if writer is None:
                writer = (csv.CSVWriter if result_format == "csv" else pq.ParquetWriter)(path, table.schema)
            writer.write_table(table)
            rows += table.num_rows
    finally:
        if writer is not None:
            writer.close()
    return rows


def stream_csv(chunks: Iterable[pa.Table]) -> Iterator[bytes]:
    """Yield the CSV file that `write_result` would write, a chunk at a time."""
    for number, chunk in enumerate(chunks):
        sink = pa.BufferOutputStream()
        csv.write_csv(_spreadsheet_safe(chunk), sink, csv.WriteOptions(include_header=number == 0))
        yield sink.getvalue().to_pybytes()


def _spreadsheet_safe(table: pa.Table) -> pa.Table:
    names = _escape_formulas(pa.array(table.column_names)).to_pylist()
    return pa.table([_escape_formulas(column) for column in table.columns], names=names)


def _escape_formulas(column: Column) -> Column:
    """Put an apostrophe before each text that a spreadsheet would run as a formula."""
    if isinstance(column, pa.ChunkedArray):
        column = column.combine_chunks()
    if pa.types.is_dictionary(column.type):
        return _escape_formulas(column.dictionary).take(column.indices)
    if not (pa.types.is_string(column.type) or pa.types.is_large_string(column.type)):
        return column
    if not pc.any(like_formula := pc.match_substring_regex(column, _FORMULA)).as_py():
        return column
    is_formula = pc.and_not(like_formula, pc.match_substring_regex(column, _NUMBER_OR_SIGN))
    return pc.if_else(is_formula, pc.utf8_replace_slice(column, 0, 0, "'"), column)
