"""The reader of Parquet files."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from app.errors import InvalidInput
from app.tabular.reading.columns.number_columns import MAX_EXACT_DIGITS
from app.tabular.reading.content import open_bytes
from app.tabular.reading.formats.short_floats import widen_floats
from app.tabular.reading.grid import Grid
from app.tabular.reading.options import Context
from app.tabular.table import as_array

_UNITS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


def read_parquet(content: memoryview, context: Context) -> Grid:
    """Read a Parquet file into a grid. Nested and binary columns are left out, with a notice."""
    try:
        return _read_parquet(content, context)
    except MemoryError:  # Arrow's own is also an ArrowException
        raise
    except (pa.ArrowException, OSError, ValueError, KeyError):
        raise InvalidInput("The Parquet file is damaged or cut short. Export it again.") from None


def _read_parquet(content: memoryview, context: Context) -> Grid:
    with pq.ParquetFile(open_bytes(content)) as file:
        metadata, schema = file.metadata, file.schema_arrow
    groups = [metadata.row_group(group) for group in range(metadata.num_row_groups)]
    context.limits.check_size(sum(group.num_rows for group in groups), len(schema))
    unpacked = sum(group.total_byte_size for group in groups)
    context.limits.check_unpacked(unpacked)
    fields, columns = [], []
    # Strings are read as dictionaries, so that their full size is known before they take it up.
    # In nanoseconds, which are the default, Spark's INT96 timestamps overflow after the year 2262.
    with pq.ParquetFile(
        open_bytes(content), read_dictionary=range(metadata.num_columns), coerce_int96_timestamp_unit="ms"
    ) as file:
        for position, field in enumerate(schema):
            column = None if pa.types.is_nested(field.type) else file.reader.read_column(position)
            if column is not None:
                column.validate(full=True)
                unpacked += sum(map(_size_as_strings, column.chunks))
                context.limits.check_unpacked(unpacked)
                column = _floats_or_text(_periods_as_dates(column, field))
            if column is None:
                context.notice(
                    "column_left_out", "It holds lists, records or bytes, and was left out.", field.name
                )
            else:
                if pa.types.is_duration(field.type):
                    context.notice("durations", "It holds durations, which were read as seconds.", field.name)
                fields.append(field)
                columns.append(context.spool.keep(column))
    if len(schema) and not columns:
        raise InvalidInput(
            "Every column of the Parquet file holds lists, records or bytes. "
            "Export the table with one plain value in each cell."
        )
    declared = frozenset(i for i, field in enumerate(fields) if pa.types.is_dictionary(field.type))
    if len(lengths := set(map(len, columns))) > 1:
        raise pa.ArrowInvalid("columns of different lengths")
    return Grid(columns, np.arange(max(lengths, default=0)) + 1, [field.name for field in fields], declared)


def _size_as_strings(chunk: pa.Array) -> int:
    """Return the bytes that a dictionary-encoded chunk of text takes once it is decoded."""
    if not pa.types.is_dictionary(chunk.type) or pa.types.is_primitive(chunk.type.value_type):
        return 0
    return int(pc.sum(pc.binary_length(chunk.dictionary).take(chunk.indices), min_count=0).as_py())


def _holds_short_integers(column: pa.ChunkedArray) -> bool:
    """Return whether the column holds integers that float64 keeps exactly. Longer ones are codes."""
    if not pa.types.is_integer(column.type) or column.null_count == len(column):
        return False
    return all(len(str(end)) <= MAX_EXACT_DIGITS for end in pc.min_max(column).as_py().values())


def _periods_as_dates(column: pa.ChunkedArray, field: pa.Field) -> pa.ChunkedArray:
    """Return pandas' periods, which are stored as counts from 1970, as the moments at which they start."""
    # pyarrow knows the type only once pandas has registered it. Until then the field's metadata names it.
    if isinstance(field.type, pa.ExtensionType) and field.type.extension_name == "pandas.period":
        frequency = field.type.freq
    elif (field.metadata or {}).get(b"ARROW:extension:name") == b"pandas.period":
        frequency = json.loads(field.metadata[b"ARROW:extension:metadata"])["freq"]
    else:
        return column
    import pandas as pd

    ordinals = column.cast(pa.int64()).fill_null(pd.NaT.value).to_numpy()
    return pa.chunked_array([pa.array(pd.PeriodIndex.from_ordinals(ordinals, freq=frequency).start_time)])


def _floats_or_text(column: pa.ChunkedArray) -> pa.ChunkedArray | None:
    """Return the column as float64 or as strings, or None if it can be neither."""
    if column.type in (pa.float16(), pa.float32()):
        return widen_floats(column)
    if pa.types.is_duration(column.type):
        counts = column.cast(pa.int64()).cast(pa.float64(), safe=False)
        return pc.divide(counts, _UNITS_PER_SECOND[column.type.unit])
    if pa.types.is_time(column.type):  # the same text, whatever the unit
        return pc.replace_substring_regex(column.cast(pa.string()), r"\.0+$|(\..*?)0+$", r"\1").fill_null("")
    if pa.types.is_floating(column.type) or _holds_short_integers(column):
        return column.cast(pa.float64())
    if pa.types.is_decimal(column.type) and column.type.scale > 0:
        return column.cast(pa.string()).cast(pa.float64())
    if pa.types.is_timestamp(column.type):
        column = column.cast(pa.timestamp("ms"), safe=False)
    if isinstance(column.type, pa.UuidType):
        return pa.chunked_array([[str(value or "") for value in column.to_pylist()]], pa.string())
    try:
        if pa.types.is_date32(column.type):  # days repeat, and writing one is slow
            days = as_array(column).dictionary_encode()
            column = pa.chunked_array([days.dictionary.cast(pa.large_string()).take(days.indices)])
        return column.cast(pa.large_string()).fill_null("")
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return None
