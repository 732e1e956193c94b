"""Tests of how figures are formatted for people."""

import pytest

from app.web.formatting import figure, number, percent, probability, rounded_down


@pytest.mark.parametrize(
    ("show", "value", "shown"),
    [
        (probability, 5.2e-05, "<0.0001"),
        (probability, 0.0, "0.0000"),
        (probability, 0.29996, "0.2999"),
        (probability, 0.3, "0.3000"),
        (probability, 1.0, "1.0000"),
        (figure, 5.2e-05, "0.000052"),
        (figure, 0.005, "0.0050"),
        (number, -5.93e-05, "-0.0000593"),
        (number, 1.5e-12, "1.5e-12"),
        (number, 1234.5678, "1,235"),
        (number, 0.0, "0"),
        (percent, -0.0, "0%"),
    ],
)
def test_a_figure_reads_as_what_it_is(show, value, shown):
    assert show(value) == shown


def test_a_stable_index_is_not_rounded_up_to_a_moderate_one():
    assert rounded_down(0.0996, 2) == "0.09"
