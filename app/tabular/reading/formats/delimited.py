"""The reader of delimited text, such as CSV. It skips nothing: every line is part of a row of the grid."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import islice
from typing import IO, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv
from numpy.typing import NDArray

from app.errors import InvalidInput, TooLarge
from app.tabular.reading.content import map_blocks, open_bytes, open_text
from app.tabular.reading.formats.dialect import Dialect, detect_dialect, is_prose
from app.tabular.reading.grid import Grid, Record, build_grid
from app.tabular.reading.options import Context, ReadOptions, refusal_at
from app.tabular.reading.signatures import not_a_table
from app.tabular.reading.spool import Spool
from app.tabular.strings import string_buffers

_HEAD_CHARACTERS = 2**18
_BLOCK_BYTES = 2**22
_SEGMENT_BYTES = 2**26
_SEGMENT_END = re.compile(rb"[\r\n](?!\n|\xef\xbb\xbf)")  # pyarrow would drop a leading byte order mark
# A quoted cell that goes on after \", which no file that doubles its quotes can hold.
_ESCAPED_QUOTE = re.compile(r'(?:^|[,;\t|])"[^"\r\n,;\t|][^"\r\n]{0,999}\\"[^",;|\s]', re.MULTILINE)


class _Scan(NamedTuple):
    """What one pass over the file's bytes shows."""

    lines: int
    quotes: set[str]
    """The quote characters that occur anywhere in the file."""


def read_delimited(content: memoryview, context: Context) -> Grid:
    """Split UTF-8 text into a grid, detecting its separator and quote."""
    scan, head = _scan(content), _head(content)
    if _has_backslash_escapes(head, context.options):
        content = map_blocks(_double_quotes(line).encode() for line in open_text(content))
        head, context.read_as.backslash_escapes = _head(content), True
    dialect = detect_dialect(head, context.options)
    if context.options.separator is None and is_prose(head, dialect):
        raise not_a_table("prose")
    context.read_as.separator, context.read_as.quote = dialect.separator, dialect.quote
    grid = _split_with_arrow(content, head, scan, dialect, context) or build_grid(
        _records(open_text(content), dialect, context), context
    )
    if 0 < len(grid) < scan.lines:
        spanning = grid.lines[np.diff(grid.lines, append=scan.lines + 1) > 1]
        message = f"Quoted cells hold line breaks, first on line {spanning[0]}. Each was kept as one cell."
        context.notice("line_breaks", message)
    return grid


def _head(content: memoryview) -> str:
    """Return the first lines of the text, from which its dialect is detected."""
    text = open_text(content)
    return text.read(_HEAD_CHARACTERS) + text.readline()


def _has_backslash_escapes(head: str, options: ReadOptions) -> bool:
    if options.backslash_escapes is not None:
        return options.backslash_escapes
    return options.quote in (None, '"') and '\\"' in head and bool(_ESCAPED_QUOTE.search(head))


def _double_quotes(line: str) -> str:
    """Rewrite backslash-escaped quotes as doubled ones. Other escapes, such as MySQL's null, stay."""
    return "\\".join(part.replace('\\"', '""') for part in line.split("\\\\"))


def _scan(content: memoryview) -> _Scan:
    """Count the lines, which may end in LF, CRLF or CR. Raise a 413 for one too long to split safely."""
    lines, last, quotes = 0, b"\n", set[str]()
    file = open_bytes(content)
    while block := file.read(_BLOCK_BYTES):
        codes = np.frombuffer(block, dtype=np.uint8)
        ends = np.count_nonzero(codes == ord("\n")) - (last == b"\r" and block[:1] == b"\n")
        if b"\r" in block:
            after_returns = codes.take(np.flatnonzero(codes == ord("\r")) + 1, mode="clip")
            ends += np.count_nonzero(after_returns != ord("\n"))
        if not ends and len(block) == _BLOCK_BYTES:
            raise TooLarge(
                f"Line {lines + 1} is over {_BLOCK_BYTES:,} bytes long. Put each row on its own line."
            )
        lines, last = lines + int(ends), block[-1:]
        quotes.update(quote for quote in "\"'" if ord(quote) in block)
    return _Scan(lines + (last not in b"\r\n"), quotes)


def _split_with_arrow(
    content: memoryview, head: str, scan: _Scan, dialect: Dialect, context: Context
) -> Grid | None:
    """Split the text as `_records` would, but faster. Return None for a file that pyarrow can't split."""
    if dialect.separator == " " or (dialect.quote and f"{dialect.separator} {dialect.quote}" in head):
        return None  # pyarrow can't skip the spaces after a separator
    width = max(map(len, dialect.split(head)), default=1)
    context.limits.check_size(scan.lines, width)
    names = [str(position) for position in range(width)]
    parse = partial(
        arrow_csv.read_csv,
        read_options=arrow_csv.ReadOptions(column_names=names, block_size=_BLOCK_BYTES),
        parse_options=arrow_csv.ParseOptions(
            delimiter=dialect.separator,
            quote_char=dialect.quote or False,
            newlines_in_values=dialect.quote in scan.quotes,
            ignore_empty_lines=False,
            pad_short_rows=True,
        ),
        convert_options=arrow_csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()), check_utf8=False
        ),
    )
    try:
        table = pa.concat_tables(_parse_segments(content, parse, context.spool))
    except pa.ArrowInvalid:
        return None
    if table.num_rows == scan.lines:
        return Grid(table.columns, np.arange(1, scan.lines + 1))
    return _with_spanning_rows(table, content, scan, dialect)


def _parse_segments(
    content: memoryview, parse: Callable[[IO[bytes]], pa.Table], spool: Spool
) -> Iterator[pa.Table]:
    """Parse the text a segment at a time, each on all cores. pyarrow's own streaming reader uses one."""
    start, size = 0, _SEGMENT_BYTES
    while start < len(content):
        line_end = _SEGMENT_END.search(content, start + size)
        end = line_end.end() if line_end else len(content)
        table = parse(open_bytes(content[start:end]))
        last_cells = (column[-1].as_py() or "" for column in table.columns)
        if end < len(content) and any(cell.endswith(("\r", "\n")) for cell in last_cells):
            size *= 2  # the line seems to have ended within a quoted cell
        else:
            yield pa.table([spool.keep_joined(column) for column in table.columns], table.column_names)
            start, size = end, _SEGMENT_BYTES
        del table, last_cells  # before the next segment takes as much memory again


def _with_spanning_rows(table: pa.Table, content: memoryview, scan: _Scan, dialect: Dialect) -> Grid | None:
    """Return the grid of a file with line breaks in its cells, or None if its lines don't add up."""
    spans = np.ones(table.num_rows, dtype=np.int64) + sum(map(_line_breaks, table.columns))
    if spans.sum() != scan.lines:
        return None
    lines = spans.cumsum() - spans + 1
    text, position = open_text(content), 1
    for line, span in zip(lines[spans > 1].tolist(), spans[spans > 1].tolist(), strict=True):
        _check_spanning_row(list(islice(text, line - position, line - position + span)), line, dialect)
        position = line + span
    return Grid(table.columns, lines)


def _line_breaks(column: pa.ChunkedArray) -> NDArray[np.int32] | int:
    """Return the number of line breaks in each cell, or 0 if the column has none."""
    if all(string_buffers(chunk)[1].min(initial=ord(" ")) > ord("\r") for chunk in column.chunks):
        return 0
    counts = [np.asarray(pc.count_substring(column, end).fill_null(0)) for end in ("\n", "\r", "\r\n")]
    return np.asarray(counts[0] + counts[1] - counts[2])


def _records(file: Iterable[str], dialect: Dialect, context: Context) -> Iterator[Record]:
    """Yield each row with its first line, using the csv module."""
    pending: list[str] = []

    def lines() -> Iterator[str]:
        for text in file:
            pending.append(text)
            yield text

    line = 1
    try:
        for cells in csv.reader(lines(), **dialect.csv_arguments()):
            context.limits.check_size(1, len(cells))
            if len(pending) > 1:
                _check_spanning_row(pending, line, dialect)
            yield line, cells
            line += len(pending)
            pending.clear()
    except csv.Error:
        raise _unclosed_quote(line) from None


def _check_spanning_row(texts: list[str], line: int, dialect: Dialect) -> None:
    """Raise a 422 if a row of several lines has an unclosed quote, or has swallowed other rows."""
    try:
        cells = next(csv.reader(texts, strict=True, **dialect.csv_arguments()))
    except csv.Error:
        raise _unclosed_quote(line) from None
    for cell in cells:  # two stray quotes make one valid cell of all the rows between them
        inner_lines = re.split(r"\r\n|\r|\n", cell)[1:-1]
        if len(cells) > 2 and {text.count(dialect.separator) for text in inner_lines} == {len(cells) - 1}:
            raise _unclosed_quote(line)


def _unclosed_quote(line: int) -> InvalidInput:
    return refusal_at(
        line,
        f"A quote on line {line} is not closed where its cell ends, so the rows after it would be lost. "
        'Close it. If the file quotes none of its cells, set `quote` to "" instead.',
    )
