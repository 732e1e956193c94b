"""The reader of SAS, Stata and SPSS files. pyreadstat is imported only when such a file comes."""

import codecs
import io
import re
import struct
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from app.errors import InvalidInput
from app.tabular.reading.container import Unpacked
from app.tabular.reading.content import open_bytes
from app.tabular.reading.formats.encoding import detect_encoding
from app.tabular.reading.formats.variables import Variable, format_name, read_variable
from app.tabular.reading.formats.western import distinct_non_ascii
from app.tabular.reading.grid import Grid
from app.tabular.reading.options import Context

_PROGRAMS = {"sas7bdat": "SAS", "xpt": "SAS transport", "stata": "Stata", "spss": "SPSS"}
_BUFFER_BYTES = 2**20
_XPT_RECORD_BYTES = 80
_XPT_DATA = re.compile(rb"HEADER RECORD\*{7}OBS(?:V8)? +HEADER RECORD!{7}")
_XPT_MEMBER = re.compile(rb"HEADER RECORD\*{7}MEMB(?:ER|V8) +HEADER RECORD!{7}")
_STATA_RELEASE = re.compile(rb"<stata_dta><header><release>(\d{3})")
_FIRST_UNICODE_RELEASE = 118


def read_statistical(file: Unpacked, context: Context) -> Grid:
    """Return the file's variables, with their dates, value labels and missing codes applied."""
    import pyreadstat

    try:
        is_old_stata = file.format == "stata" and _stata_release(file.content) < _FIRST_UNICODE_RELEASE
        if (is_old_stata or file.format == "xpt") and not context.options.encoding:
            return _read_undeclared(file, context)
        return _read_grid(file, context.options.encoding, context)
    except (
        *(pyreadstat.ReadstatError, pyreadstat.PyreadstatError, struct.error),
        *(ValueError, TypeError, LookupError, OverflowError, OSError),
    ) as error:
        if isinstance(error, UnicodeError) or re.search("encoding|character set", str(error)):
            raise InvalidInput.at(
                "encoding",
                f"The text in the {_PROGRAMS[file.format]} file can't be decoded. If it is not damaged, "
                'set `encoding` to the one it was saved in, such as "utf-8", "cp1252" or "cp1251".',
            ) from None
        message = f"The {_PROGRAMS[file.format]} file is damaged or cut short. Export it again."
        raise InvalidInput(message) from None


def _read_undeclared(file: Unpacked, context: Context) -> Grid:
    """Read a file that names no encoding: first as Latin-1, which keeps every byte, to detect it."""
    grid = _read_grid(file, "iso8859-1", context)
    text = "\n".join(text for column in grid.texts() for text in distinct_non_ascii(column).to_pylist())
    if not text:
        context.read_as.encoding = "utf-8"
        return grid
    del grid
    context.notices.clear()
    return _read_grid(file, detect_encoding(text.encode("latin-1")), context)


def _read_grid(file: Unpacked, encoding: str | None, context: Context) -> Grid:
    read = partial(_parse, file, encoding)
    _, header = read(metadataonly=True, **({"user_missing": True} if file.format == "spss" else {}))
    with suppress(LookupError):  # ReadStat knows a few encodings that Python does not
        context.read_as.encoding = codecs.lookup(encoding or header.file_encoding or "utf-8").name
    row_size = max(1, sum(header.variable_storage_width.values()))
    rows = _min_xpt_rows(file.content, row_size) if file.format == "xpt" else header.number_rows or 0
    _check_limits(rows, header.number_columns, row_size, context)
    long_strings = _read_long_strings(file.content, header, context) if file.format == "stata" else {}
    # SPSS need not say how many rows it has. One past the limits is enough to refuse it.
    limits = context.limits
    max_rows = min(limits.max_cells // max(1, header.number_columns), limits.max_unpacked_size // row_size)
    frame, metadata = read(
        row_limit=min(max_rows + 1, 2**31 - 1) if header.number_rows is None else 0,
        usecols=[name for name in header.column_names if name not in long_strings] if long_strings else None,
    )
    rows = metadata.number_rows if frame.columns.empty else len(frame)
    _check_limits(rows, header.number_columns, row_size, context)
    if header.number_rows not in (None, rows):
        raise ValueError("fewer rows than the header gives")
    if file.format == "stata":
        _check_stata_end(file.content, metadata)
    labels = _value_labels(file, metadata, encoding)
    columns, categorical = [], set()
    for position, name in enumerate(header.column_names):
        is_text = header.readstat_variable_types[name] == "string"
        values = long_strings[name] if name in long_strings else frame.pop(name)
        variable = Variable(
            name=name or "",
            values=pa.array(values, pa.large_string() if is_text else pa.float64(), from_pandas=True),
            file_format=file.format,
            display_format=header.original_variable_types[name] or "",
            size=header.variable_storage_width[name],
            is_float32=header.readstat_variable_types[name] == "float",
            labels=labels.get(name, {}),
            missing_ranges=header.missing_ranges.get(name, []),
        )
        column, is_labelled = read_variable(variable, context)
        columns.append(column)
        if is_labelled:
            categorical.add(position)
    return Grid(
        columns, np.arange(rows) + 1, [name or "" for name in header.column_names], frozenset(categorical)
    )


def _parse(file: Unpacked, encoding: str | None, **options: Any) -> tuple[Any, Any]:
    """Return pyreadstat's data frame and metadata. Dates stay numbers, since it knows too few formats."""
    import pyreadstat

    readers: dict[str, Callable[..., tuple[Any, Any]]] = {
        "sas7bdat": pyreadstat.read_sas7bdat,
        "xpt": pyreadstat.read_xport,
        "stata": pyreadstat.read_dta,
        "spss": pyreadstat.read_sav,
    }
    return readers[file.format](
        _buffered(file.content), encoding=_iconv_name(encoding), disable_datetime_conversion=True, **options
    )


def _buffered(content: memoryview) -> io.BufferedReader:
    """Return a file that is quick to read a row at a time."""
    raw: Any = open_bytes(content)
    return io.BufferedReader(raw, _BUFFER_BYTES)


def _iconv_name(encoding: str | None) -> str | None:
    return encoding and encoding.removesuffix("-sig").replace("_", "-").upper()


def _check_limits(rows: int, columns: int, row_size: int, context: Context) -> None:
    context.limits.check_size(rows, columns)
    context.limits.check_unpacked(rows * row_size)


def _min_xpt_rows(content: memoryview, row_size: int) -> int:
    """Return the fewest rows that a transport file can hold. Its last record is padded with spaces."""
    if not (data := _XPT_DATA.search(content)):
        raise ValueError("no data")
    if _XPT_MEMBER.search(content, data.end()):
        raise InvalidInput("The SAS transport file holds several data sets. Export one data set to a file.")
    size = len(content) - data.start() - _XPT_RECORD_BYTES
    # The file gives no count of its rows, so only its length shows that it was cut.
    if len(content) % _XPT_RECORD_BYTES or bytes(content[len(content) - size % row_size :]).strip(b" \0"):
        raise ValueError("part of a row")
    return max(0, size - _XPT_RECORD_BYTES) // row_size


def _stata_release(content: memoryview) -> int:
    """Return the version of the format, or 0 for those before 117, which have no tags."""
    return int(match[1]) if (match := _STATA_RELEASE.match(content)) else 0


def _check_stata_end(content: memoryview, metadata: Any) -> None:
    """Raise ValueError if the file was cut within its value labels, which ReadStat passes over."""
    import pandas as pd

    if _stata_release(content):
        if b"</stata_dta>" not in bytes(content[-64:]):
            raise ValueError("no closing tag")
    elif not set(metadata.variable_to_label.values()) <= metadata.value_labels.keys():
        with pd.read_stata(_buffered(content), iterator=True) as reader:
            if sum(map(bool, reader.value_labels().values())) > len(metadata.value_labels):
                raise ValueError("part of a table of labels")


def _read_long_strings(content: memoryview, header: Any, context: Context) -> dict[str, list[str]]:
    """Return Stata's strL variables. pandas shares a repeated text among rows, where pyreadstat copies it."""
    import pandas as pd

    widths, types = header.variable_storage_width, header.readstat_variable_types
    names = [name for name in header.column_names if types[name] == "string" and not widths[name]]
    if not names or not header.number_rows:
        return {}
    with pd.option_context("mode.string_storage", "python"):
        frame = pd.read_stata(_buffered(content), columns=names, convert_categoricals=False)
    columns = {name: list(frame[name]) for name in names}
    context.limits.check_unpacked(sum(len(text) for texts in columns.values() for text in texts))
    if _stata_release(content) >= _FIRST_UNICODE_RELEASE:
        return columns
    encoding = context.read_as.encoding or "cp1252"
    return {name: [text.encode("latin-1").decode(encoding) for text in columns[name]] for name in names}


def _value_labels(file: Unpacked, metadata: Any, encoding: str | None) -> dict[str, dict[float | str, str]]:
    """Return each variable's labels by value. SAS keeps them in a catalog, under the name of a format."""
    import pyreadstat

    if file.catalog is None:
        return dict(metadata.variable_value_labels)
    _, catalog = pyreadstat.read_sas7bcat(_buffered(file.catalog), encoding=_iconv_name(encoding))
    by_format: dict[str, Any] = {format_name(name): labels for name, labels in catalog.value_labels.items()}
    return {
        name: by_format.get(format_name(display_format or ""), {})
        for name, display_format in metadata.original_variable_types.items()
    }
