"""Normalisation and comparison of text. Cells, categories and class labels all follow these rules."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from decimal import ROUND_FLOOR, Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

Scalar = str | int | float | bool

_ODD_SPACES = dict.fromkeys(map(ord, "\u00a0\u2007\u2009\u202f"), " ")
_INVISIBLE = dict.fromkeys(map(ord, "\x00\x1a\u00ad\u200b\u200e\u200f\u2060\ufeff"))
_TIDY = _ODD_SPACES | _INVISIBLE
_DECIMAL = re.compile(r"-?(?:0|[1-9][0-9]*)\.[0-9]+")
_NUMBER = r"^-?[0-9]+(?:\.[0-9]+)?$"
LARGEST_EXACT_INTEGER = 2**53
TIDY_CHARACTERS = (
    " -~\u00a1-\u00ac\u00ae-\u02ff\u0388-\u0481\u2010-\u2027\u20a0-\u20bf"
    "\u3041-\u3096\u30a0-\u30ff\u4e00-\u9fff\uac00-\ud7a3"
)
"""Regex ranges of the usual letters of many scripts. In text made of these, `tidy` only strips spaces."""


def tidy(text: str) -> str:
    """Return the text as a person sees it: without outer spaces or invisible marks, and in Unicode NFC."""
    if text.isascii() and text.isprintable():
        return text.strip()
    return unicodedata.normalize("NFC", text.translate(_TIDY)).replace("\r\n", "\n").strip()


def plain_number(number: float) -> float:
    """Return a whole number as an int, so that 13.0 is shown as 13. Other numbers are unchanged."""
    return int(number) if abs(number) <= LARGEST_EXACT_INTEGER and number == int(number) else number


def label(value: Scalar) -> str:
    """Return the canonical text of a class or category: "1" for 1, 1.0 and "1.0", and "true" for "TRUE"."""
    return _without_trailing_zeros(written_label(value))


def written_label(value: Scalar) -> str:
    """Return the `label`, but with the trailing zeros of text such as "1.10", which may be a code."""
    if isinstance(value, float):
        return str(plain_number(value))
    text = tidy(str(value))
    return text.lower() if text.lower() in ("true", "false") else text


def _without_trailing_zeros(name: str) -> str:
    return name.rstrip("0").removesuffix(".") if _DECIMAL.fullmatch(name) else name


def is_fraction(name: str) -> bool:
    """Return whether the name is a decimal such as 1.1 or 1.10, and not a whole number such as 1.0."""
    return _DECIMAL.fullmatch(name) is not None and not name.rstrip("0").endswith(".")


def zeros_matter(names: Iterable[str]) -> bool:
    """Return whether a name has a trailing zero that no fixed precision explains, as 1.10 beside 1.2."""
    fractions = [name.partition(".")[2] for name in names if "." in name and is_fraction(name)]
    return any(each.endswith("0") for each in fractions) and len(set(map(len, fractions))) > 1


def match_key(name: str) -> str:
    """Return a key that ignores a label's case, spacing, letter width and final period."""
    key = " ".join(unicodedata.normalize("NFKC", name).split())
    if len(key) > 2 and key[-1] == "." and key[-2].isalpha():
        key = key[:-1]
    return key if len(key) == 1 else key.lower()  # one-letter codes such as a and A stay apart


def sort_labels(labels: Iterable[str]) -> list[str]:
    """Sort labels: first the numbers by value, then the other text by code point."""
    # Python's sort would hold up every other thread, for a second on a million names.
    names = pa.array(labels, pa.large_string())
    return list(names.take(label_order(names)).to_pylist())


def label_order(names: pa.Array) -> NDArray[np.uint64]:
    """Return the indices that put the labels in the order of `sort_labels`."""
    is_number = pc.match_substring_regex(names, _NUMBER)
    keys = pa.table({"value": pc.if_else(is_number, names, None).cast(pa.float64()), "name": names})
    return np.asarray(pc.sort_indices(keys, [("value", "ascending"), ("name", "ascending")]))


def quoted(value: object) -> str:
    """Return a user's value in quotes, shortened to fit in a message."""
    text = repr(value)
    return text if len(text) <= 60 else f"{text[:59]}…"


def rounded_down(value: float, places: int) -> str:
    """Format a value that is read beside a cutoff. Rounding up could show it on the wrong side."""
    return f"{Decimal(str(value)).quantize(Decimal(10) ** -places, ROUND_FLOOR):f}"


class Vocabulary:
    """A list of known classes or categories, in which a caller's value is looked up leniently."""

    def __init__(self, labels: Sequence[str]) -> None:
        self.labels = labels
        self.codes = {name: code for code, name in enumerate(labels)}
        self._codes_by_key = {_loose_key(name): code for name, code in reversed(self.codes.items())}
        self._zeros_matter = zeros_matter(labels)

    def find(self, value: Scalar) -> int | None:
        """Return the index of the label that `value` matches, or None.

        Among codes such as 1.10 and 1.2, text must have the same trailing zeros to match. A JSON number has
        no trailing zeros, so it matches by value.
        """
        name = written_label(value)
        code = self.codes.get(name)
        if code is not None or (self._zeros_matter and isinstance(value, str) and is_fraction(name)):
            return code
        return self._codes_by_key.get(_loose_key(name))

    @property
    def needs_exact_spelling(self) -> bool:
        """Whether reading a second file on its own could merge or rewrite some of these labels."""
        return len(self._codes_by_key) < len(self.codes) or self._zeros_matter


def _loose_key(name: str) -> str:
    return match_key(_without_trailing_zeros(name))
