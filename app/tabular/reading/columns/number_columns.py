"""Parsing of a column of numbers.

`parse_number` runs on the column's *shapes*, which are its cells with their digits masked: $36,669.62 and
$45,163.40 are both $11,111.11. A million amounts have only a few dozen shapes.
"""

import re
from collections import Counter
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from app.tabular.reading.columns.cells import FEW_VALUES, Cells, Mask, TypedColumn, is_in
from app.tabular.strings import string_buffers
from app.tabular.table import as_array
from app.tabular.values.column_format import ColumnFormat
from app.tabular.values.labels import quoted
from app.tabular.values.missing import is_missing_quantity
from app.tabular.values.numbers import (
    OTHER_MARK,
    DecimalMark,
    Quantity,
    is_currency,
    parse_number,
    parse_with_either_mark,
)

MAX_EXACT_DIGITS = 15
_SAMPLE_ROWS = 50
_ROWS_PER_CAST = 2**17
_BARE_NUMBER = re.compile(r"[-+]?[0-9]*[.,]?[0-9]+(?:[eE][-+]?[0-9]+)?")
_INFINITY = frozenset(sign + word for sign in ("", "+", "-") for word in ("inf", "infinity", "∞"))


def read_bare_numbers(cells: Cells) -> TypedColumn | None:
    """Parse a column of bare numbers and missing values with one cast. Return None for any other."""
    sample = {cells.raw[row].as_py() for row in range(0, len(cells.raw), len(cells.raw) // _SAMPLE_ROWS + 1)}
    markers = {text for text in sample if is_missing_quantity(text)} - {""}
    sample -= {"", *markers}
    if not sample or not all(map(_BARE_NUMBER.fullmatch, sample)) or (markers and cells.options.keep_values):
        return None
    marks = [
        mark for mark in OTHER_MARK if any(_parses_only_with(text, mark) for text in sample if mark in text)
    ]
    if len(marks) > 1 or (marks and cells.options.decimal not in (None, marks[0])):
        return None
    if (numbers := _cast(cells.raw, markers, marks[0] if marks else None)) is None:
        return None
    is_missing = numbers.is_null() if markers else None
    numbers = _without_declared(numbers, cells, marks[0] if marks else ".")
    typed = TypedColumn(numbers, {"decimal": marks[0]} if marks else {})
    if is_missing is not None:
        missing = cells.filter_rows(is_missing)
        typed.missing_markers = missing.report_missing(~missing.present)
    return typed


def _cast(column: pa.ChunkedArray, markers: set[str], decimal: DecimalMark | None) -> pa.Array | None:
    """Return the column as float64, or None. It goes in parts, whose copies stay in the processor's cache."""
    parts = []
    for start in range(0, len(column), _ROWS_PER_CAST):
        texts = _with_nulls(pa.concat_arrays(column.slice(start, _ROWS_PER_CAST).chunks), markers)
        try:
            parts.append(_cast_fractions(texts, decimal) if decimal else _cast_whole(texts))
        except pa.ArrowInvalid:
            return None
        if parts[-1] is None:
            return None
    return as_array(pa.chunked_array(parts))


def _with_nulls(texts: pa.Array, markers: set[str]) -> pa.Array:
    """Return unsliced texts with null for empty cells and `markers`, without copying their bytes."""
    is_value = ~is_in(texts, ["", *markers]) if markers else np.diff(string_buffers(texts)[0]) > 0
    flags = pa.py_buffer(np.packbits(is_value, bitorder="little"))
    return pa.Array.from_buffers(texts.type, len(texts), [flags, *texts.buffers()[1:]])


def _cast_whole(texts: pa.Array) -> pa.Array | None:
    """Cast whole numbers to float64, or return None if that would lose a leading zero or a digit."""
    offsets, data = string_buffers(texts)
    lengths = np.diff(offsets)
    if not len(data):
        return pa.nulls(len(texts), pa.float64())
    is_padded = (data.take(offsets[:-1], mode="clip") == ord("0")) & (lengths > 1)
    is_lossy = is_padded | (lengths > MAX_EXACT_DIGITS)
    if is_lossy.any() and texts.is_valid().filter(is_lossy).true_count:
        return None
    return texts.cast(pa.int64()).cast(pa.float64(), safe=False)


def _cast_fractions(texts: pa.Array, decimal: DecimalMark) -> pa.Array | None:
    numbers = (_swap_marks(texts) if decimal == "," else texts).cast(pa.float64())
    return numbers if pc.all(pc.is_finite(numbers), min_count=0).as_py() else None


def _swap_marks(texts: pa.Array) -> pa.Array:
    """Return the texts with points and commas exchanged."""
    nulls, offsets, data = texts.buffers()
    codes = np.frombuffer(data or b"", np.uint8)
    is_mark = (codes == ord(".")) | (codes == ord(","))
    swapped = pa.py_buffer(codes ^ is_mark * np.uint8(ord(".") ^ ord(",")))
    return pa.Array.from_buffers(texts.type, len(texts), [nulls, offsets, swapped])


def read_floats(cells: Cells) -> TypedColumn:
    """Read a column that the file stores as numbers. NaN is missing, and an infinity is a 422."""
    numbers = as_array(cells.raw)
    if not pc.all(is_finite := pc.is_finite(numbers)).as_py():
        has_infinity = pc.any(pc.is_inf(numbers)).as_py()
        if has_infinity and (infinite := is_in(cells.texts, _INFINITY) & cells.present).any():
            raise _infinity_refusal(cells, infinite)
        numbers = pc.if_else(is_finite, numbers, None)
    return TypedColumn(_without_declared(numbers, cells, "."))


def read_numbers(cells: Cells, assumed: DecimalMark) -> TypedColumn | None:
    """Parse the cells as numbers, or return None if they are better read as categories or text.

    `assumed` is the decimal mark if neither an option nor a cell shows it.
    """
    shapes = _Shapes.of(cells)
    shown = cells.options.decimal or shapes.shown_decimal()
    decimal = shown or assumed
    readings = [parse_number(shape, decimal) for shape in shapes.texts]
    unit = shapes.commonest_unit(readings)
    if not cells.requested_type and (
        _are_codes(cells, shapes, readings) or _are_categories_with_unit(cells, unit)
    ):
        return None
    values = shapes.values(cells, readings, decimal)
    declared = np.isin(values, list(_declared_numbers(cells, decimal)))
    if not _check_misfits(cells, shapes, readings, unit, np.where(declared, 0, values), declared):
        return None
    if unit:
        example = cells.example(shapes.where([bool(reading and reading.unit) for reading in readings]))
        cells.notice("unit", f"Read as numbers without their {quoted(unit)}, as in {example}.")
    numbers = pa.array(values, mask=~cells.present | declared).take(cells.codes)
    typed = TypedColumn(numbers, {"unit": unit}, missing_markers=cells.report_missing(~cells.present))
    if shown:
        typed.column_format["decimal"] = shown
    elif any(map(_is_ambiguous, shapes.texts)):
        typed.open_question = "decimal"
    return typed


def find_ambiguous(cells: Cells) -> Mask:
    """Return a mask of the texts such as 1,234, which can be read in two ways."""
    shapes = _Shapes.of(cells)
    return shapes.where(list(map(_is_ambiguous, shapes.texts)))


def _is_ambiguous(text: str) -> bool:
    with_point, with_comma = parse_number(text, "."), parse_number(text, ",")
    return with_point is not None and with_comma is not None and with_point != with_comma


def seem_whole_amounts(cells: Cells) -> bool:
    """Return whether a mark as in 1.237 groups thousands, as a currency or a value like 947 suggests."""
    readings = ((text, parse_number(text, ".")) for text in cells.sample())
    return any(
        is_currency(reading.unit) or (abs(reading.value) >= 100 and not _is_ambiguous(text))
        for text, reading in readings
        if reading
    )


def _parses_only_with(text: str, decimal: DecimalMark) -> bool:
    return parse_number(text, decimal) is not None and parse_number(text, OTHER_MARK[decimal]) is None


@dataclass(frozen=True, slots=True)
class _Shapes:
    """The distinct shapes of a column's texts."""

    texts: list[str]
    codes: NDArray[np.int32]
    """The index of the shape of each of the column's texts. A missing value has the shape ""."""
    rows: NDArray[np.intp]
    """The number of rows that have each shape."""

    @classmethod
    def of(cls, cells: Cells) -> "_Shapes":
        offsets, data = string_buffers(cells.texts)
        is_digit = (data >= ord("0")) & (data <= ord("9"))
        follows_digit = np.append(False, is_digit)
        follows_digit[offsets] = False
        is_leading_zero = (data == ord("0")) & ~follows_digit[:-1]
        masked = _strings(offsets, np.where(is_digit & ~is_leading_zero, np.uint8(ord("1")), data))
        encoded = pc.if_else(cells.present, masked, pa.scalar("", masked.type)).dictionary_encode()
        codes = np.asarray(encoded.indices)
        return cls(encoded.dictionary.to_pylist(), codes, np.bincount(codes[cells.codes]))

    def where(self, by_shape: list[bool]) -> Mask:
        """Expand a flag for each shape into a mask of the column's texts."""
        return np.array(by_shape, dtype=np.bool_)[self.codes]

    def shown_decimal(self) -> DecimalMark | None:
        """Return the decimal mark of most of the unambiguous rows, or None if there are none."""
        votes = {
            mark: self.rows[[_parses_only_with(text, mark) for text in self.texts]].sum()
            for mark in OTHER_MARK
        }
        return max(votes, key=votes.__getitem__) if any(votes.values()) else None

    def commonest_unit(self, readings: list[Quantity | None]) -> str:
        """Return the most frequent unit. A currency counts even if most cells go without it."""
        votes = Counter[str]()
        for reading, rows in zip(readings, self.rows, strict=True):
            if reading and reading.value:
                votes[reading.unit] += rows
        units = [unit for unit, _ in votes.most_common(2)] or [""]
        return units[-1] if not units[0] and is_currency(units[-1]) else units[0]

    def values(
        self, cells: Cells, readings: list[Quantity | None], decimal: DecimalMark
    ) -> NDArray[np.float64]:
        """Return the number in each text, or NaN. Most need only their digits, decimal mark and sign."""
        is_number = self.where([reading is not None for reading in readings])
        is_simple = is_number & self.where([_is_simple(text, decimal) for text in self.texts])
        shape_signs = np.array([np.copysign(1, reading.value) if reading else 1 for reading in readings])
        signs = shape_signs[self.codes]
        values = np.full(len(self.codes), np.nan)
        values[is_simple] = _digits_as_numbers(cells.texts.filter(is_simple), decimal) * signs[is_simple]
        others = (
            parse_number(text, decimal) for text in cells.texts.filter(is_number & ~is_simple).to_pylist()
        )
        values[is_number & ~is_simple] = [other.value if other else np.nan for other in others]
        return values


def _is_simple(shape: str, decimal: DecimalMark) -> bool:
    """Return whether the shape has ASCII digits, no exponent, and no point that belongs to its unit."""
    pattern = rf"[^\d.,]*[01][01{OTHER_MARK[decimal]}' ]*(?:[{decimal}][01]+)?[^\d.,]*"
    return re.fullmatch(pattern, shape) is not None and "\N{FULLWIDTH FULL STOP}" not in shape


def _digits_as_numbers(texts: pa.Array, decimal: DecimalMark) -> NDArray[np.float64]:
    """Parse each text from its digits and its decimal mark alone."""
    if not len(texts):
        return np.empty(0)
    offsets, data = string_buffers(texts)
    is_mark = data == ord(decimal)
    keep = is_mark | ((data >= ord("0")) & (data <= ord("9")))
    kept_offsets = offsets - np.flatnonzero(~keep).searchsorted(offsets)
    bare = _strings(kept_offsets, np.where(is_mark, np.uint8(ord(".")), data)[keep])
    return np.asarray(bare.cast(pa.float64()))


def _strings(offsets: NDArray[np.integer], data: NDArray[np.uint8]) -> pa.LargeStringArray:
    return pa.LargeStringArray.from_buffers(len(offsets) - 1, pa.py_buffer(offsets), pa.py_buffer(data))


def _are_codes(cells: Cells, shapes: _Shapes, readings: list[Quantity | None]) -> bool:
    """Return whether the cells are whole numbers that would lose a leading zero or their last digits."""
    numeric_shapes = (text for text, reading in zip(shapes.texts, readings, strict=True) if reading)
    if not all(text.isdigit() or _is_long(text) for text in numeric_shapes):
        return False
    padded = shapes.where([text.isdigit() and len(text) > 1 and text[0] == "0" for text in shapes.texts])
    long = shapes.where([_is_long(text) for text in shapes.texts])
    if not long.any() and padded.any() and _are_padded_amounts(cells, padded):
        message = f"Read as numbers, though padded like {cells.example(padded)}. For codes, set `types`."
        cells.notice("padded_numbers", message)
        return False
    if (lossy := padded | long).any():
        message = f"Kept digit for digit, as codes like {cells.example(lossy)}. For numbers, set `types`."
        cells.notice("codes", message)
    return bool(lossy.any())


def _is_long(shape: str) -> bool:
    return shape.removeprefix("-").isdigit() and len(shape.removeprefix("-")) > MAX_EXACT_DIGITS


def _are_padded_amounts(cells: Cells, padded: Mask) -> bool:
    """Return whether most cells are padded, as in a fixed-width export, and zero is by far the commonest."""
    commonest = cells.texts[int(np.argmax(cells.counts * cells.present))].as_py()
    is_zero = is_in(cells.texts, [commonest]) & (not commonest.strip("0"))
    mostly_padded = 2 * cells.counts[padded | is_zero].sum() > cells.counts[cells.present].sum()
    zero_stands_out = cells.counts[is_zero].sum() > 3 * cells.counts[cells.present].mean()
    return bool(mostly_padded and zero_stands_out and cells.present.sum() > FEW_VALUES)


def _are_categories_with_unit(cells: Cells, unit: str) -> bool:
    """Return whether the column has a few values with a word as their unit, such as "36 months"."""
    return unit not in ("", "%") and not is_currency(unit) and cells.present.sum() <= FEW_VALUES


def _check_misfits(
    cells: Cells,
    shapes: _Shapes,
    readings: list[Quantity | None],
    unit: str,
    values: NDArray[np.float64],
    declared: Mask,
) -> bool:
    """Return whether every value is a finite number in the column's unit. See `Cells.check_misfits`."""
    units = (unit, "") if is_currency(unit) else (unit,)
    in_unit = shapes.where(
        [reading is not None and (reading.unit in units or not reading.value) for reading in readings]
    )
    misfits = cells.present & ~declared & ~(in_unit & np.isfinite(values))
    infinite = np.isinf(values) | (misfits & is_in(cells.texts, _INFINITY, any_case=True))
    if infinite.any() and (misfits == infinite).all():
        raise _infinity_refusal(cells, infinite)
    if misfits.any() and (fits := cells.present & ~misfits).any():
        either_way = map(parse_with_either_mark, shapes.texts)
        is_amount = shapes.where(
            [
                reading is not None and (reading.unit in ("", "%") or is_currency(reading.unit))
                for reading in either_way
            ]
        )
        if is_amount[misfits].all():
            problem = f"has another decimal mark or unit than {cells.example(fits)}"
            raise cells.refusal(misfits, problem, "Write them alike, or set `decimal` or `types`.")
    return cells.check_misfits(misfits, "number")


def _infinity_refusal(cells: Cells, mask: Mask) -> Exception:
    return cells.refusal(mask, "is not a finite number", "Mend the cell, or list it in `missing_values`.")


def _declared_numbers(cells: Cells, decimal: DecimalMark) -> frozenset[float]:
    return ColumnFormat(decimal=decimal, missing_values=tuple(cells.options.missing_values)).missing_numbers


def _without_declared(numbers: pa.Array, cells: Cells, decimal: DecimalMark) -> pa.Array:
    if declared := _declared_numbers(cells, decimal):
        return pc.if_else(pc.is_in(numbers, pa.array(declared, pa.float64())), None, numbers)
    return numbers
