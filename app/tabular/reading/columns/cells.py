"""One column's cells, reduced to their distinct values, and what reading them gives."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from app.errors import Fault, InvalidInput, Notice
from app.tabular.reading.options import ReadOptions
from app.tabular.table import ColumnType, as_array
from app.tabular.values.column_format import ColumnFormat
from app.tabular.values.labels import TIDY_CHARACTERS, label, quoted, tidy
from app.tabular.values.missing import AMONG_QUANTITIES, SPREADSHEET_ERRORS

Mask = NDArray[np.bool_]
Question = Literal["decimal", "day_first"]

_PIECE = 10_000
FEW_VALUES = 20
"""A column with no more different values than this may well hold codes."""


@dataclass(slots=True)
class Typed:
    """A column as it was read."""

    values: pa.Array
    spelling: dict[str, object] = field(default_factory=dict)
    """The fields of `ColumnFormat` that the column's own cells showed."""
    open_question: Question | None = None
    """What the values depend on, but do not show."""
    missing_markers: list[str] = field(default_factory=list)


@dataclass
class Cells:
    name: str
    raw: pa.ChunkedArray
    lines: NDArray[np.int64]
    options: ReadOptions
    wanted: ColumnType | None
    """The type that the caller or the file asked for."""
    notices: list[Notice] = field(default_factory=list)

    @cached_property
    def _encoded(self) -> pa.DictionaryArray:
        if pa.types.is_floating(self.raw.type):
            numbers = as_array(self.raw.dictionary_encode(null_encoding="encode"))
            texts = ["" if number is None else label(number) for number in numbers.dictionary.to_pylist()]
            return pa.DictionaryArray.from_arrays(numbers.indices, pa.array(texts, pa.large_string()))
        fits_small_offsets = self.raw.get_total_buffer_size() < 2**31
        encoded = as_array(
            (self.raw if fits_small_offsets else self.raw.cast(pa.large_string())).dictionary_encode()
        )
        return pa.DictionaryArray.from_arrays(
            encoded.indices, encoded.dictionary.cast(pa.large_string()), safe=False
        )

    @cached_property
    def texts(self) -> pa.Array:
        """The distinct cells in order of first appearance, tidied, so that some may now be equal."""
        texts = pc.ascii_trim_whitespace(self._encoded.dictionary)
        unusual = pc.invert(pc.ascii_is_printable(texts))
        if pc.any(unusual).as_py():
            unusual = pc.match_substring_regex(texts, f"[^{TIDY_CHARACTERS}]")
        tidied = map_texts(tidy, texts.filter(unusual))
        return pc.replace_with_mask(texts, unusual, tidied) if len(tidied) else texts

    @cached_property
    def codes(self) -> NDArray[np.int32]:
        """Each row's position in `texts`."""
        return np.asarray(self._encoded.indices)

    @cached_property
    def counts(self) -> NDArray[np.intp]:
        return np.bincount(self.codes)

    @cached_property
    def declared_missing(self) -> Mask:
        if not self.options.missing_values:
            return np.zeros(len(self.texts), dtype=np.bool_)
        spelling = ColumnFormat(missing_values=tuple(self.options.missing_values))
        return np.array([spelling.declares_missing(text) for text in self.texts.to_pylist()])

    @cached_property
    def present(self) -> Mask:
        """Which texts are values, if this is a column of numbers or dates."""
        markers = among(pc.utf8_lower(self.texts), AMONG_QUANTITIES) & ~among(
            self.texts, self.options.keep_values
        )
        return ~(markers | self.declared_missing)

    def as_written(self) -> pa.DictionaryArray:
        missing = self.declared_missing | among(self.texts, [""])
        return pa.DictionaryArray.from_arrays(pa.array(self.codes, mask=missing[self.codes]), self.texts)

    def only(self, rows: pa.Array) -> "Cells":
        """The cells where `rows` is true. Their notices are this column's."""
        return replace(self, raw=self.raw.filter(rows), lines=self.lines[np.asarray(rows)])

    def sample(self, size: int = 100) -> list[str]:
        """Present texts from all over the column: `size` by row, and as many by distinct value."""
        codes = spread(self.codes, 100 * size)
        by_row = spread(codes[self.present[codes]], size)
        by_value = spread(np.flatnonzero(self.present), size)
        return list(self.texts.take(np.concatenate([by_row, by_value])).to_pylist())

    def first(self, mask: Mask) -> tuple[int, str]:
        """The line and the text of the first cell whose text is in `mask`."""
        row = int(mask[self.codes].argmax())
        return int(self.lines[row]), self.texts[self.codes[row]].as_py()

    def example(self, mask: Mask) -> str:
        line, text = self.first(mask)
        return f"{quoted(text)} on line {line}"

    def notice(self, code: str, message: str) -> None:
        self.notices.append(Notice(code, self.name, message))

    def refusal(self, mask: Mask, problem: str, remedy: str) -> InvalidInput:
        """An error that names the first cell in `mask`, and lists the next few."""
        rows = np.flatnonzero(mask[self.codes])
        texts = self.texts.take(self.codes[rows[:10]]).to_pylist()
        faults = [
            Fault(int(self.lines[row]), self.name, f"{quoted(text)} {problem}.")
            for row, text in zip(rows, texts, strict=False)
        ]
        others = f" So it is with {len(rows) - 1:,} more of its cells." if len(rows) > 1 else ""
        where = f"In column {quoted(self.name)}, line {faults[0].row}"
        return InvalidInput(f"{where}: {faults[0].message}{others} {remedy}", faults)

    def report_missing(self, missing: Mask) -> list[str]:
        """The words that were read as missing. They get a notice, unless the caller named them."""
        words = missing & ~among(self.texts, [""])
        guessed = words & ~self.declared_missing
        errors = guessed & among(self.texts, SPREADSHEET_ERRORS)
        for code, mask in ("spreadsheet_errors", errors), ("missing_values", guessed & ~errors):
            if mask.any():
                spellings = ", ".join(map(quoted, self.texts.filter(mask).unique().to_pylist()[:5]))
                self.notice(
                    code,
                    f"Read {spellings} as missing in {self.counts[mask].sum():,} of the rows, first on line "
                    f"{self.first(mask)[0]}. `keep_values` keeps a word as a category.",
                )
        return list(self.texts.filter(words).unique().to_pylist()[:100])

    def accepts_misfits(self, misfits: Mask, kind: Literal["number", "date"]) -> bool:
        """Decide about values that are not of the column's `kind`: True if there are none.

        False if the column is better read as words. Stray cells among quantities are refused.
        """
        if not misfits.any():
            return True
        fits = self.present & ~misfits
        good_rows, bad_rows = int(self.counts[fits].sum()), int(self.counts[misfits].sum())
        good_values, bad_values = int(fits.sum()), int(misfits.sum())
        share = good_rows / (good_rows + bad_rows)
        if good_values > FEW_VALUES or 2 * good_values > good_rows:
            are_stray = share >= 0.8 or 2 * bad_values < min(good_values, 7)
        else:  # few, repeated values: a word that also repeats is one more code, as in 0, 1, 2, 3+
            are_stray = share >= 0.8 and (share >= 0.99 or bad_rows == bad_values)
        if self.wanted or (
            are_stray and not among(self.texts.filter(misfits), self.options.keep_values).all()
        ):
            if self.wanted and share < 0.5:
                example = "2024-01-31" if kind == "date" else "1234.5"
                remedy = f"Write the values like {example}, or take the column out of `types`."
                raise self.refusal(misfits, f"can't be read as a {kind}", remedy)
            raise self.misfit_refusal(misfits, f"is not a {kind}, unlike the rest of the column")
        if share >= 0.5 or good_values > FEW_VALUES:
            self.notice(
                "mixed_column",
                f"It holds {kind}s and other values, such as {self.example(misfits)}, so all were read as "
                "words. If those mean missing, list them in `missing_values`.",
            )
        return False

    def misfit_refusal(self, misfits: Mask, problem: str) -> InvalidInput:
        remedy = 'Mend the cell, list it in `missing_values`, or make the column "categorical" in `types`.'
        if misfits[self.codes[0]]:
            remedy += " If the line is a header, set `header_row`."
        return self.refusal(misfits, problem, remedy)


def among(texts: pa.Array, words: frozenset[str] | list[str]) -> Mask:
    return np.asarray(pc.is_in(texts, pa.array(list(words), texts.type)))


def map_texts(change: Callable[[str], str], texts: pa.Array) -> pa.Array:
    """A piece at a time, since turning a long array into a list holds up every other thread."""
    pieces = (texts.slice(start, _PIECE).to_pylist() for start in range(0, len(texts), _PIECE))
    changed = [pa.array(list(map(change, piece)), texts.type) for piece in pieces]
    return as_array(pa.chunked_array(changed, texts.type))


def spread(positions: NDArray[np.integer], size: int) -> NDArray[np.integer]:
    """At most `size` of the positions, evenly spaced."""
    return positions[:: max(1, -(-len(positions) // size))]
