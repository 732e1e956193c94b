"""One column's cells, reduced to their distinct texts, and the typed column that reading them gives."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from app.errors import Fault, InvalidInput, Notice
from app.tabular.reading.columns.distinct_texts import dictionary_encode
from app.tabular.reading.options import ReadOptions
from app.tabular.strings import could_be_among, trim_spaces
from app.tabular.table import ColumnType, as_array
from app.tabular.values.column_format import ColumnFormat
from app.tabular.values.labels import TIDY_CHARACTERS, label, quoted, tidy
from app.tabular.values.missing import AMONG_QUANTITIES, SPREADSHEET_ERRORS

Mask = NDArray[np.bool_]
Question = Literal["decimal", "day_first"]

_TEXTS_PER_BATCH = 10_000
FEW_VALUES = 20
"""A column with at most this many distinct values may well hold codes."""


@dataclass(slots=True)
class TypedColumn:
    """A column's parsed values, with what parsing them showed."""

    values: pa.Array
    column_format: dict[str, object] = field(default_factory=dict)
    """The fields of `ColumnFormat` that the column's own cells showed."""
    open_question: Question | None = None
    """The option that some values depend on, if no cell of the column shows its answer."""
    missing_markers: list[str] = field(default_factory=list)
    n_distinct: int = 0
    """The number of distinct values, or 0 if parsing did not show it."""


@dataclass
class Cells:
    """One column of a grid. Its masks have an entry for each of the distinct `texts`, not for each row."""

    name: str
    raw: pa.ChunkedArray
    lines: NDArray[np.int64]
    options: ReadOptions
    requested_type: ColumnType | None
    """The type that the caller or the file asked for, or None if it is to be detected."""
    notices: list[Notice] = field(default_factory=list)

    @cached_property
    def _encoded(self) -> pa.DictionaryArray:
        if pa.types.is_floating(self.raw.type):
            numbers = as_array(self.raw.dictionary_encode(null_encoding="encode"))
            texts = ["" if number is None else label(number) for number in numbers.dictionary.to_pylist()]
            return pa.DictionaryArray.from_arrays(numbers.indices, pa.array(texts, pa.large_string()))
        return dictionary_encode(self.raw)

    @cached_property
    def texts(self) -> pa.Array:
        """The distinct cells in order of first appearance. They are tidied, so some may now be equal."""
        texts = trim_spaces(self._encoded.dictionary)
        unusual = pc.invert(pc.ascii_is_printable(texts))
        if pc.any(unusual).as_py():
            unusual = pc.match_substring_regex(texts, f"[^{TIDY_CHARACTERS}]")
        return replace_texts(texts, np.asarray(unusual), tidy)

    @property
    def were_tidy(self) -> bool:
        """Whether tidying changed no cell, so that the `texts` are still distinct."""
        return bool(self.texts.equals(self._encoded.dictionary))

    @cached_property
    def codes(self) -> NDArray[np.int32]:
        """Each row's index in `texts`."""
        return np.asarray(self._encoded.indices)

    @property
    def are_distinct(self) -> bool:
        """Whether no cell repeats, so that the `texts` are the column itself."""
        return len(self._encoded.dictionary) == len(self.raw)

    @cached_property
    def counts(self) -> NDArray[np.intp]:
        """The number of rows that have each text."""
        if self.are_distinct:
            return np.broadcast_to(np.intp(1), len(self.codes))
        return np.bincount(self.codes)

    @cached_property
    def declared_missing(self) -> Mask:
        """A mask of the texts that the `missing_values` option lists."""
        if not self.options.missing_values:
            return np.zeros(len(self.texts), dtype=np.bool_)
        declared = ColumnFormat(missing_values=tuple(self.options.missing_values))
        return np.array([declared.declares_missing(text) for text in self.texts.to_pylist()])

    @cached_property
    def present(self) -> Mask:
        """A mask of the texts that are not missing values, if this is a numeric or date column."""
        is_marker = is_in(self.texts, AMONG_QUANTITIES, any_case=True)
        is_kept = is_in(self.texts, self.options.keep_values)
        return ~((is_marker & ~is_kept) | self.declared_missing)

    def as_written(self) -> pa.DictionaryArray:
        """Return the column as text, with null only for empty cells and declared missing values."""
        missing = self.declared_missing | is_in(self.texts, [""])
        return pa.DictionaryArray.from_arrays(pa.array(self.codes, mask=missing[self.codes]), self.texts)

    def filter_rows(self, rows: pa.Array) -> "Cells":
        """Return the cells of the rows where `rows` is true. They share this column's list of notices."""
        return replace(self, raw=self.raw.filter(rows), lines=self.lines[np.asarray(rows)])

    def sample(self, size: int = 100) -> list[str]:
        """Return present texts from all over the column: up to `size` by row, and as many by value."""
        codes = evenly_spaced(self.codes, 100 * size)
        by_row = evenly_spaced(codes[self.present[codes]], size)
        by_value = evenly_spaced(np.flatnonzero(self.present), size)
        return list(self.texts.take(np.concatenate([by_row, by_value])).to_pylist())

    def first(self, mask: Mask) -> tuple[int, str]:
        """Return the line and the text of the first cell whose text is in `mask`."""
        row = int(mask[self.codes].argmax())
        return int(self.lines[row]), self.texts[self.codes[row]].as_py()

    def example(self, mask: Mask) -> str:
        """Describe the first cell whose text is in `mask`, for a message."""
        line, text = self.first(mask)
        return f"{quoted(text)} on line {line}"

    def notice(self, code: str, message: str) -> None:
        self.notices.append(Notice(code, self.name, message))

    def refusal(self, mask: Mask, problem: str, remedy: str) -> InvalidInput:
        """Return a 422 that names the first cell in `mask`, and lists the next few."""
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
        """Return the words that were read as missing, and add a notice unless the caller listed them."""
        words = missing & ~is_in(self.texts, [""])
        guessed = words & ~self.declared_missing
        errors = guessed & is_in(self.texts, SPREADSHEET_ERRORS)
        for code, mask in ("spreadsheet_errors", errors), ("missing_values", guessed & ~errors):
            if mask.any():
                spellings = ", ".join(map(quoted, self.texts.filter(mask).unique().to_pylist()[:5]))
                self.notice(
                    code,
                    f"Read {spellings} as missing in {self.counts[mask].sum():,} of the rows, first on line "
                    f"{self.first(mask)[0]}. `keep_values` keeps a word as a category.",
                )
        return list(self.texts.filter(words).unique().to_pylist()[:100])

    def check_misfits(self, misfits: Mask, kind: Literal["number", "date"]) -> bool:
        """Return True if there are no `misfits`, which are texts that can't be parsed as `kind`.

        Return False if there are so many that the column is better read as categories or text. Raise a 422 if
        they are a few stray cells, or if the type was requested.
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
        are_kept = is_in(self.texts.filter(misfits), self.options.keep_values).all()
        if self.requested_type or (are_stray and not are_kept):
            if self.requested_type and share < 0.5:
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
        """Return a 422 for stray cells in a numeric or date column."""
        remedy = 'Mend the cell, list it in `missing_values`, or make the column "categorical" in `types`.'
        if misfits[self.codes[0]]:
            remedy += " If the line is a header, set `header_row`."
        return self.refusal(misfits, problem, remedy)


def is_in(texts: pa.Array, words: frozenset[str] | list[str], *, any_case: bool = False) -> Mask:
    """Return a mask of the texts that are one of the `words`, which are in lower case for `any_case`."""

    def look_up(some: pa.Array) -> Mask:
        return np.asarray(pc.is_in(pc.utf8_lower(some) if any_case else some, pa.array(words, texts.type)))

    if len(texts) <= _TEXTS_PER_BATCH:
        return look_up(texts)
    found = could_be_among(texts, [*words, *map(str.upper, words)])
    found[found] = look_up(texts.filter(found))
    return found


def replace_texts(texts: pa.Array, mask: Mask, change: Callable[[str], str]) -> pa.Array:
    """Apply `change` to the texts in `mask`, in batches, as converting a long array blocks other threads."""
    if not mask.any():
        return texts
    chosen = texts.filter(mask)
    batches = (
        chosen.slice(start, _TEXTS_PER_BATCH).to_pylist() for start in range(0, len(chosen), _TEXTS_PER_BATCH)
    )
    changed = [pa.array(list(map(change, batch)), texts.type) for batch in batches]
    return pc.replace_with_mask(texts, pa.array(mask), pa.concat_arrays(changed))


def evenly_spaced(positions: NDArray[np.integer], size: int) -> NDArray[np.integer]:
    """Return at most `size` of the positions, evenly spaced."""
    return positions[:: max(1, -(-len(positions) // size))]
