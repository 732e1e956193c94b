"""Confidence intervals of a proportion, and of the ratio of two."""

import math

from app.engine.stats.p_values import Z_CRITICAL


def wilson_interval(count: int, total: int) -> tuple[float, float]:
    """Return Wilson's score interval of the proportion `count / total`."""
    z_squared = Z_CRITICAL**2
    centre = (count + z_squared / 2) / (total + z_squared)
    half_width = Z_CRITICAL * math.sqrt(count * (total - count) / total + z_squared / 4) / (total + z_squared)
    return centre - half_width if count else 0.0, centre + half_width if count < total else 1.0


def ratio_interval(count: int, total: int, base_count: int, base_total: int) -> tuple[float, float]:
    """Return the interval of one proportion over another, independent one, which must be above 0.

    It combines their Wilson intervals by the method of variance estimates recovery (MOVER). An end is the
    ratio r at which `rate - r * base` is as far from 0 as the two rates' margins allow together.
    """
    rate, base = count / total, base_count / base_total
    (low, high), (base_low, base_high) = (
        wilson_interval(count, total),
        wilson_interval(base_count, base_total),
    )

    def root(end: float, base_end: float) -> float:
        products = end * (2 * rate - end) * base_end * (2 * base - base_end)
        return math.sqrt(max((rate * base) ** 2 - products, 0))

    lowest = low * (2 * rate - low) / (rate * base + root(low, base_high)) if count else 0.0
    return lowest, (rate * base + root(high, base_low)) / (base_low * (2 * base - base_low))
