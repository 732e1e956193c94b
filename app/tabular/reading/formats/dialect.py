"""Detection of the separator and the quote of delimited text, by trying each on the first lines."""

import csv
import io
import re
from collections import Counter
from dataclasses import dataclass
from itertools import islice
from typing import Any

from app.tabular.reading.options import ReadOptions
from app.tabular.reading.sample import is_quantity
from app.tabular.values.numbers import parse_number

_SEPARATORS = "\t;|,"  # of equally good ones, the first wins: commas are common inside cells
_TRIAL_ROWS = 200
_UNSPLIT = re.compile(r'[\t;|"]|,(?! )')  # a comma before a space is prose
_EXCEL_HINT = re.compile(r'"?sep=([\t !#-~])"?[,;]*(?:[\r\n]|$)', re.IGNORECASE)
_SINGLE_QUOTED = re.compile(r"(?:^|[,;\t|])'[^'\r\n]*'(?=[,;\t|\r\n])", re.MULTILINE)
_RUN_OF_WORDS = re.compile(r"(?:\b[^\W\d_]++ ){3}[^\W\d_]|[^\W\d_]{6}[\u3001\u3002\uff0c]")
_BETWEEN_CELLS = re.compile(r"[\t|]|[,;][^ ]|  [^ ]*+  ")

csv.field_size_limit(2**25)


@dataclass(frozen=True, slots=True)
class Dialect:
    """The separator and the quote character of delimited text. An empty quote means none."""

    separator: str
    quote: str

    def csv_arguments(self) -> dict[str, Any]:
        quoting = {"quotechar": self.quote} if self.quote else {"quoting": csv.QUOTE_NONE}
        return {"delimiter": self.separator, "skipinitialspace": True, **quoting}

    def split(self, text: str) -> list[list[str]]:
        """Split the first rows of `text` that are not empty into cells."""
        rows = csv.reader(io.StringIO(text, newline=""), **self.csv_arguments())
        return list(islice((row for row in rows if "".join(row).strip()), _TRIAL_ROWS))


def detect_dialect(head: str, options: ReadOptions) -> Dialect:
    """Return the dialect that the options give, detecting what they leave out from the first lines."""
    quote = _detect_quote(head) if options.quote is None else options.quote
    hint = _EXCEL_HINT.match(head)
    separator = options.separator or (hint[1] if hint else _detect_separator(head, quote))
    return Dialect(separator, "" if quote == separator else quote)


def is_prose(head: str, dialect: Dialect) -> bool:
    """Return whether the text is sentences, whose commas split it into no table."""
    lines = [line.strip() for line in head.splitlines()[:_TRIAL_ROWS] if line.strip()]
    sentences = [line for line in lines if _RUN_OF_WORDS.search(line) and not _BETWEEN_CELLS.search(line)]
    if not sentences or sum(map(len, sentences)) < 0.8 * sum(map(len, lines)):
        return False
    if lines[0].endswith((".", "!", "\u3002")) and len(lines) < 10:
        return True
    (width, count), *_ = Counter(map(len, rows := dialect.split(head))).most_common() or [(0, 0)]
    if width > 1:
        return count < 0.8 * len(rows)
    is_named_column = count == len(rows) > 1 and len(lines[0].split()) == 1 and lines[0][-1].isalnum()
    return not is_named_column


def _detect_quote(head: str) -> str:
    return "'" if '"' not in head and len(_SINGLE_QUOTED.findall(head)) >= max(2, head.count("\n")) else '"'


def _detect_separator(head: str, quote: str) -> str:
    if _is_one_column_of_numbers(head):
        return ";"
    scores = {separator: _score_split(Dialect(separator, quote).split(head)) for separator in _SEPARATORS}
    best = max(scores, key=scores.__getitem__)
    if scores[best] > 0:
        return best
    return " " if _is_spaced_table(Dialect(" ", quote).split(head)) else ","


def _score_split(rows: list[list[str]]) -> float:
    """Score a split from 0 to 1, by how many rows have one width and how few cells hold a separator."""
    widths = Counter(len(row) for row in rows if len(row) > 1)
    if not widths:
        return 0
    width, count = widths.most_common(1)[0]
    cells = [cell for row in rows if len(row) == width for cell in row[:50]]
    unsplit = sum(1 for cell in cells if _UNSPLIT.search(cell) and not is_quantity(cell.strip()))
    return count / len(rows) * (1 - unsplit / len(cells) / 2)


def _is_one_column_of_numbers(head: str) -> bool:
    """Return whether the text is one name above numbers with decimal commas, such as 1,5."""
    name, *values = [line.strip() for line in head.splitlines()[:_TRIAL_ROWS] if line.strip()] or [""]
    unsplit = not re.search(r"[\t;|,]", name) and any("," in value for value in values)
    return unsplit and all(parse_number(value, ",") for value in values)


def _is_spaced_table(rows: list[list[str]]) -> bool:
    """Return whether spaces separate the cells: every row must split alike and hold a number."""
    names, *widths = [len([cell for cell in row if cell]) for row in rows] or [0]
    has_numbers = all(any(parse_number(cell, ".") for cell in row) for row in rows[1:])
    has_row_numbers = all(row[0] == str(number) for number, row in enumerate(rows[1:], 1))  # as R writes them
    is_even = set(widths) == {names} or (has_row_numbers and set(widths) == {names + 1})
    return is_even and names > 1 and has_numbers
