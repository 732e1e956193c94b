"""Tests of how figures are formatted for people."""

import pytest

from app.tabular.values.labels import rounded_down
from app.web.formatting import figure, number, percent, probability, short_bins, short_rule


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


@pytest.mark.parametrize(
    ("rule", "values", "shown"),
    [
        ("debt < 0.12345678901", [0.05, "own", None], "debt < 0.1235"),
        ("debt >= 0.12345678901", [0.12347], "debt >= 0.12346"),
        ("debt >= 0.12345678901", [0.12345678901], "debt >= 0.12345678901"),
        ("debt < 0.12341111111", [0.1234], "debt < 0.12341"),
        ("(-3.141592653 <= x < 51234.56789 or missing)", [], "(-3.142 <= x < 51234.6 or missing)"),
        ("0.12341111 <= x < 0.12342222", [], "0.12341 <= x < 0.12342"),
        ("x < 0.123456 and y is 1.23456789 and z < 123456789", [], None),
    ],
)
def test_a_threshold_is_rounded_only_as_far_as_its_comparison_stays_true(rule, values, shown):
    assert short_rule(rule, values) == (shown or rule)


def test_bins_are_rounded_alike_at_both_sides_of_an_edge_and_stay_apart():
    bins = ["< 23.87078226", "23.87078226 to < 23.87191234", "23.87191234 to <= 41.47300108", "> 41.47300108"]
    assert short_bins(bins) == ["< 23.871", "23.871 to < 23.872", "23.872 to <= 41.47", "> 41.47"]
    assert short_bins(["1.23456789", "missing"]) == ["1.23456789", "missing"]  # these are categories
