"""Detection of codes such as 1.1 and 1.10, which only look like decimals with uneven trailing zeros."""

import re
from collections import Counter

import pyarrow as pa

from app.tabular.profile import ColumnProfile
from app.tabular.reading.columns.cells import Cells
from app.tabular.values.labels import is_fraction, label, zeros_matter

_MAX_UNNAMED_CODES = 100
_MIN_ROWS_PER_CODE = 3
_CODE = re.compile(r"[0-9]+(?:\.[0-9]+)?")
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_CODE_WORDS = frozenset(
    {
        *("branch", "category", "cd", "chapter", "class", "clause", "code", "diagnosis", "grade"),
        *("icd", "id"),
        *("plan", "product", "reason", "release", "section", "segment", "sku", "tariff", "type", "version"),
    }
)
_AMOUNT_WORDS = frozenset(
    {
        *("amnt", "amount", "amt", "apr", "balance", "cost", "debt", "dti", "factor", "fee", "height"),
        *("income", "interest", "length", "ltv", "margin", "payment", "pct", "percent", "price", "rate"),
        *("ratio", "salary", "score", "sum", "total", "value", "weight", "width"),
    }
)


def find_decimal_code(cells: Cells, profile: ColumnProfile) -> str | None:
    """Return a cell such as 1.10 if this column, which reads as numbers, holds codes. Otherwise None.

    A program that writes numbers pads them all or none, so 1.10 beside 1.1 needs a reason. It is a code
    unless the column's name, or values such as 4.00, point to amounts from two sources.
    """
    if cells.requested_type or pa.types.is_floating(cells.raw.type):
        return None
    words = {word.lower() for word in _WORD.findall(cells.name)}
    is_named_code = bool(words & _CODE_WORDS) and not words & _AMOUNT_WORDS
    if profile.distinct > _MAX_UNNAMED_CODES and not is_named_code:
        return None
    texts = cells.texts.filter(cells.present).unique().to_pylist()
    if not all(map(_CODE.fullmatch, texts)):
        return None
    spellings = Counter(map(label, texts))
    padded = [text for text in texts if label(text) != text]
    twins = [text for text in padded if spellings[label(text)] > 1]
    keep = cells.options.keep_values
    if kept := [text for text in padded if text in keep or (text in twins and label(text) in keep)]:
        return str(kept[0])
    if words & _AMOUNT_WORDS or not zeros_matter(texts):
        return None
    if is_named_code:
        return str(next(filter(is_fraction, padded)))
    repeats = cells.counts[cells.present].sum() >= _MIN_ROWS_PER_CODE * len(texts)
    return twins[0] if twins and repeats and not _seem_two_formats(texts, twins) else None


def _seem_two_formats(texts: list[str], twins: list[str]) -> bool:
    """Return whether whole numbers are padded too, or nearly every short decimal also comes padded."""
    if any(text.endswith(".00") for text in texts) or not all(map(is_fraction, twins)):
        return True
    longest = max(len(text.partition(".")[2]) for text in twins)
    short = [text for text in texts if is_fraction(text) and len(text.partition(".")[2]) < longest]
    return len(twins) >= max(3, 0.8 * len(short))
