"""Find a number's best threshold, and make it pay for having been chosen among many (Quinlan, 1996)."""

import math

from app.engine.c50.information import ROUNDING, Known, bin_weight, class_weight, x_log_x
from app.engine.jit import Floats, inline, inline_sums

# Each side needs this share of the cases per class, but never more than that many cases.
_SIDE_SHARE, _SIDE_CASES = 0.1, 25.0


@inline
def best_threshold(
    known: Known, min_cases: float, n_classes: int, price: float, left: Floats
) -> tuple[float, float, int, float]:
    """The highest gain from sending `bins[:cut]` left, its cost, that cut, and the weight on its left.

    The cut is 0 if none gains more than it costs.
    """
    least = max(min_cases, min(_SIDE_SHARE * known.weight / n_classes, _SIDE_CASES)) - ROUNDING
    cost = price * math.log(len(known.bins) - 1)
    best_gain, cut, cut_weight, left_weight = cost + ROUNDING, 0, 0.0, 0.0
    for entry in range(len(known.labels)):
        left[entry] = 0.0
    for position in range(len(known.bins) - 1):
        left_weight += bin_weight(known, position)
        right_weight = known.weight - left_weight
        if right_weight < least:
            break
        for entry in range(len(known.labels)):
            left[entry] += class_weight(known.tallies, known.width, known.bins[position], known.labels[entry])
        # A gain is at most the chi-square statistic, which takes no logarithm to find.
        if (
            left_weight < least
            or _imbalance(known, left, left_weight) <= best_gain * left_weight * right_weight
        ):
            continue
        gain = known.information - x_log_x(left_weight) - x_log_x(right_weight)
        for entry in range(len(known.labels)):
            gain += x_log_x(left[entry]) + x_log_x(known.classes[entry] - left[entry])
        if gain > best_gain + ROUNDING:
            best_gain, cut, cut_weight = gain, position + 1, left_weight
    return best_gain, cost, cut, cut_weight


@inline_sums
def _imbalance(known: Known, left: Floats, left_weight: float) -> float:
    """The chi-square statistic, times the weights of the two sides."""
    total = 0.0
    for entry in range(len(known.labels)):
        excess = left[entry] * known.weight - known.classes[entry] * left_weight
        total += excess * excess / max(known.classes[entry], ROUNDING)
    return total
