"""Text is tidied, and matched with known categories."""

import re

import pytest

from app.tabular.encoding.feature import Feature
from app.tabular.values.labels import TIDY_CHARACTERS, tidy


@pytest.mark.parametrize(
    ("categories", "sent", "found"),
    [
        (("1.1", "2"), ["1.10", 1.1, "2.0"], [0, 0, 1]),
        (("1.10", "2.50"), ["1.1", 2.5], [0, 1]),
        (("1.10", "1.2"), ["1.1", "1.20", 1.1], [None, None, 0]),
    ],
)
def test_trailing_zeros_count_only_among_codes(categories, sent, found):
    assert list(map(Feature("x", "categorical", categories).encode, sent)) == found


def test_the_characters_that_skip_tidying_need_none():
    letters = re.findall(f"[{TIDY_CHARACTERS}]", "".join(map(chr, range(0x10000))))
    for text in (f"<{''.join(letters)}>", f"<{'e'.join(reversed(letters))}>"):
        assert tidy(text) == text
    assert [letter for letter in letters if tidy(letter) != letter] == [" "]
