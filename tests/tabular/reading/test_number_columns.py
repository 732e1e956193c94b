"""The two fast ways to read a column must agree with the rule for one number, which scoring uses."""

import random

import numpy as np
import pyarrow as pa
import pytest

from app.tabular.reading.columns.cells import Cells
from app.tabular.reading.columns.number_columns import read_bare_numbers, read_numbers
from app.tabular.reading.options import ReadOptions
from app.tabular.values.numbers import parse_number

BARE = ["{:.0f}", "{:.1f}", "{:.3f}", "{!r}", "{:.4e}", "{:+.2f}"]
FORMATTED = [*BARE, "{:,.2f}", "{:,.0f} €", "€{:012.2f}", "({:,.1f} €)", "{:.2f}-"]


@pytest.mark.parametrize("decimal", ".,")
@pytest.mark.parametrize("styles", [BARE, FORMATTED], ids=["bare", "formatted"])
def test_a_column_is_read_as_each_cell_alone_would_be(decimal, styles):
    rng, swap = random.Random(0), str.maketrans(".,", ".," if decimal == "." else ",.")
    numbers = (rng.uniform(-1, 1) * 10 ** rng.randint(-3, 9) for _ in range(3000))
    texts = [rng.choice(styles).format(number).translate(swap) for number in numbers]
    texts = [text for text in texts if parse_number(text, decimal)] + [""]
    raw = pa.chunked_array([texts[:1000], texts[1000:]])
    cells = Cells("x", raw, np.arange(len(texts)), ReadOptions(), None)
    typed = read_bare_numbers(cells) if styles is BARE else read_numbers(cells, ".")
    assert len(texts) > 2500
    assert typed.values.to_pylist() == [parse_number(text, decimal).value for text in texts[:-1]] + [None]
