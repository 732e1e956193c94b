"""Parsing of one number as people write it: 1,234.5, 1.234,5, $ 12, (40), 53.9%, 72 kg."""

import re
import unicodedata
from typing import Literal, NamedTuple

DecimalMark = Literal[".", ","]
OTHER_MARK: dict[DecimalMark, DecimalMark] = {".": ",", ",": "."}

_MAX_NUMBER_LENGTH = 100
_LOOKALIKES = str.maketrans(
    {"\N{MINUS SIGN}": "-", "\N{EN DASH}": "-", "\N{RIGHT SINGLE QUOTATION MARK}": "'"}
)
_CURRENCY = re.compile(
    r"[A-Z]{0,2}\$|[¢£¥\u20a0-\u20c0฿円元]|kr\.?|zł|Kč|Ft|lei|Rs\.?|Fr\.|Rp|RM|KSh"
    r"|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|NZD|SEK|NOK|DKK|PLN|CZK|HUF|RON|TRY|BRL|MXN|ZAR|NGN|KES|AED|SGD|HKD"
)
_PARTS = re.compile(
    r"(?P<before>[^0-9]*?)(?P<digits>[.,]?[0-9](?:[0-9.,' ]*[0-9])?\.?)(?P<exponent>[eE][-+]?[0-9]+)?"
    r"(?P<after>[^0-9]*)"
)
_WORD_UNIT = re.compile(r" [^\W\d_]+(?:/[^\W\d_]+)?\.?")


def _digits_pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    in_threes = rf"[1-9][0-9]{{0,2}}(?P<mark>[{thousands}' ])[0-9]{{3}}(?:(?P=mark)[0-9]{{3}})*"
    in_lakhs = r"[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}|" if thousands == "," else ""
    return re.compile(rf"(?P<whole>[0-9]*|{in_lakhs}{in_threes})(?:[{decimal}](?P<fraction>[0-9]*))?")


_DIGITS = {mark: _digits_pattern(mark, other) for mark, other in OTHER_MARK.items()}
_NO_GROUPING = str.maketrans("", "", ".,' ")


class Quantity(NamedTuple):
    """A parsed number with its unit."""

    value: float
    unit: str
    """The unit is a currency, "%", a word such as "month", or empty."""


def is_currency(unit: str) -> bool:
    return _CURRENCY.fullmatch(unit) is not None


def is_number(text: str) -> bool:
    """Return whether tidy `text` is a number with either decimal mark."""
    return parse_with_either_mark(text) is not None


def parse_with_either_mark(text: str, preferred: DecimalMark = ".") -> Quantity | None:
    """Return the number in tidy `text`, trying the other decimal mark only if `preferred` fails."""
    return parse_number(text, preferred) or parse_number(text, OTHER_MARK[preferred])


def parse_number(text: str, decimal: DecimalMark) -> Quantity | None:
    """Return the number in tidy `text`, or None. 53.9% is 53.9. A large exponent gives infinity."""
    if len(text) > _MAX_NUMBER_LENGTH:
        return None
    if not text.isascii():
        text = _to_ascii_digits(text)
    parts = _PARTS.fullmatch(text)
    if parts is None:
        return _accounting_zero(text)
    digits = _DIGITS[decimal].fullmatch(parts["digits"])
    affixes = _sign_and_unit(parts["before"], parts["after"])
    if digits is None or affixes is None:
        return None
    sign, unit = affixes
    whole = digits["whole"].translate(_NO_GROUPING)
    return Quantity(sign * float(f"{whole}.{digits['fraction'] or 0}{parts['exponent'] or ''}"), unit)


def _to_ascii_digits(text: str) -> str:
    # Only width is folded: full compatibility folding would turn 10² into 102.
    narrow = (
        unicodedata.normalize("NFKC", char) if unicodedata.east_asian_width(char) == "F" else char
        for char in text.translate(_LOOKALIKES)
    )
    return "".join(str(unicodedata.decimal(char, char)) for char in narrow)


def _accounting_zero(text: str) -> Quantity | None:
    """Return zero for text such as "$ -", which is how spreadsheets show that amount, or else None."""
    unit = text.replace("-", "", 1).strip()
    return Quantity(0.0, unit) if "-" in text and is_currency(unit) else None


def _sign_and_unit(before: str, after: str) -> tuple[int, str] | None:
    """Return the sign and unit in the text around a number's digits, or None if it is anything else."""
    if not before and not after:
        return 1, ""
    if "(" in before and ")" in after:
        sign, before, after = -1, before.replace("(", "", 1), after.replace(")", "", 1)
    elif "-" in before:
        sign, before = -1, before.replace("-", "", 1)
    elif after.startswith("-") or after.endswith("-"):
        sign, after = -1, after.replace("-", "", 1)
    else:
        sign, before = 1, before.replace("+", "", 1)
    unit = (before + after).strip()
    if unit in ("", "%") or is_currency(unit):
        return sign, unit
    if not before and _WORD_UNIT.fullmatch(after):
        word = unit.lower().removesuffix(".")
        return sign, word.removesuffix("s") if len(word) > 2 else word
    return None
