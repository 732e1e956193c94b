"""Splitting delimited text into a grid. Nothing is skipped here: each line is accounted for."""

import csv
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.csv as arrow_csv

from app.errors import TooLarge
from app.tabular.reading.dialect import Dialect, detect_dialect
from app.tabular.reading.encoding import wrong_encoding
from app.tabular.reading.grid import Grid, Record, build_grid
from app.tabular.reading.options import Context, refusal_at

_HEAD_CHARACTERS = 2**18
_BLOCK = 2**22


class _Scan(NamedTuple):
    lines: int
    quotes: set[str]
    """The kinds of quote that occur at all."""


def read_delimited(path: Path, context: Context) -> Grid:
    """Read a UTF-8 file."""
    scan = _scan(path)
    try:
        head = _read_head(path)
        dialect = detect_dialect(head, context.options)
        context.read_as.separator, context.read_as.quote = dialect.separator, dialect.quote
        if grid := _read_line_for_row(path, head, scan, dialect, context):
            return grid
        with path.open(encoding="utf-8-sig", newline="") as file:
            return build_grid(_records(file, dialect, context), context)
    except UnicodeDecodeError:
        raise wrong_encoding(context) from None


def _scan(path: Path) -> _Scan:
    """Lines may end in LF, CRLF or CR. It refuses a line so long that splitting it would exhaust memory."""
    lines, last, quotes = 0, b"\n", set[str]()
    with path.open("rb") as file:
        while block := file.read(_BLOCK):
            codes = np.frombuffer(block, dtype=np.uint8)
            ends = np.count_nonzero(codes == ord("\n")) - (last == b"\r" and block[:1] == b"\n")
            if b"\r" in block:
                ends += np.count_nonzero((codes[:-1] == ord("\r")) & (codes[1:] != ord("\n")))
                ends += block.endswith(b"\r")
            if not ends and len(block) == _BLOCK:
                raise TooLarge(
                    f"Line {lines + 1} is over {_BLOCK:,} bytes long. Put each row on its own line."
                )
            lines, last = lines + int(ends), block[-1:]
            quotes.update(quote for quote in "\"'" if ord(quote) in block)
    return _Scan(lines + (last not in b"\r\n"), quotes)


def _read_head(path: Path) -> str:
    with path.open(encoding="utf-8-sig", newline="") as file:
        return file.read(_HEAD_CHARACTERS) + file.readline()


def _read_line_for_row(path: Path, head: str, scan: _Scan, dialect: Dialect, context: Context) -> Grid | None:
    """The fast way, for the usual file in which each line is one row. None for any other."""
    if dialect.separator == " " or (dialect.quote and f"{dialect.separator} {dialect.quote}" in head):
        return None  # pyarrow can't skip the spaces after a separator
    width = max(map(len, dialect.split(head)), default=1)
    context.limits.check_size(scan.lines, width)
    names = [str(position) for position in range(width)]
    try:
        table = arrow_csv.read_csv(
            pa.OSFile(str(path)),
            arrow_csv.ReadOptions(column_names=names),
            arrow_csv.ParseOptions(
                delimiter=dialect.separator,
                quote_char=dialect.quote or False,
                newlines_in_values=dialect.quote in scan.quotes,
                ignore_empty_lines=False,
                pad_short_rows=True,
            ),
            arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
    except pa.ArrowInvalid:
        return None
    return Grid(table.columns, np.arange(1, scan.lines + 1)) if table.num_rows == scan.lines else None


def _records(file: Iterable[str], dialect: Dialect, context: Context) -> Iterator[Record]:
    pending: list[str] = []

    def lines() -> Iterator[str]:
        for text in file:
            pending.append(text)
            yield text

    line, spanning = 1, []
    try:
        for cells in csv.reader(lines(), **dialect.csv_arguments()):
            context.limits.check_size(1, len(cells))
            if len(pending) > 1:
                list(csv.reader(pending, strict=True, **dialect.csv_arguments()))
                _refuse_swallowed_rows(cells, dialect)
                spanning.append(line)
            yield line, cells
            line += len(pending)
            pending.clear()
    except csv.Error:
        message = (
            f"A quote on line {line} is not closed where its cell ends, so the rows after it would be lost. "
            'Close it, or set `quote` to "" to read quotes as ordinary text.'
        )
        raise refusal_at(line, message) from None
    if spanning:
        message = f"Quoted cells hold line breaks, first on line {spanning[0]}. Each was kept as one cell."
        context.notice("line_breaks", message)


def _refuse_swallowed_rows(cells: list[str], dialect: Dialect) -> None:
    """Two stray quotes make one valid cell of all the rows between them."""
    for cell in cells:
        inner_lines = re.split(r"\r\n|\r|\n", cell)[1:-1]
        if (
            len(cells) > 2
            and inner_lines
            and {text.count(dialect.separator) for text in inner_lines} == {len(cells) - 1}
        ):
            raise csv.Error
