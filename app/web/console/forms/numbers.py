"""Numbers as people type them."""

import math
import re

_PLAIN = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", re.ASCII)
_GROUPED = re.compile(r"([+-]?[1-9]\d{0,2}([,. '])\d{3}(?:\2\d{3})*)(?:(?!\2)[.,](\d+))?", re.ASCII)
_ONE_COMMA_BEFORE_THREE_DIGITS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}", re.ASCII)
_DIGITS_AND_MARKS = re.compile(r"[+-]?[.,]?\d[\d.,' ]*([eE][+-]?\d+)?", re.ASCII)
_TYPOGRAPHY = str.maketrans(
    "\N{MINUS SIGN}\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{RIGHT SINGLE QUOTATION MARK}", "-  '"
)


def parse_number(typed: str) -> int | float:
    """Return the number, or raise ValueError with a sentence for whoever typed it.

    A single point is a decimal point, as on every page. A single comma is one too, unless it could just as
    well separate thousands.
    """
    text = typed.translate(_TYPOGRAPHY).strip()
    if _ONE_COMMA_BEFORE_THREE_DIGITS.fullmatch(text):
        whole, decimal = text.replace(",", ""), text.replace(",", ".")
        raise ValueError(f"{text} can be read in two ways. Type {whole} or {decimal}.")
    if not _PLAIN.fullmatch(text):
        if grouped := _GROUPED.fullmatch(text):
            text = grouped[1].replace(grouped[2], "") + (f".{grouped[3]}" if grouped[3] else "")
        text = text.replace(",", ".")
    if not _PLAIN.fullmatch(text) or not math.isfinite(float(text)):
        raise ValueError("Type a number, such as 1200 or 34.5.")
    return int(text) if text.lstrip("+-").isdigit() and len(text) < 100 else float(text)


def is_meant_as_number(typed: str) -> bool:
    """Return whether text that may be a word, a date or a number is a number. A code such as 007 is not."""
    text = typed.translate(_TYPOGRAPHY).strip()
    return bool(_DIGITS_AND_MARKS.fullmatch(text)) and not re.match(r"0\d", text)
