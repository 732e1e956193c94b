"""The values worth trying for a number: in each interval between two thresholds, the lowest and the highest.

A model can't tell an interval's values apart, so the nearest to a row's own value is always one of those two.
They are multiples of a decimal step, computed so that they print with no more digits than the step has.
"""

import math
from decimal import Decimal
from typing import NamedTuple, Self

import numpy as np

from app.engine.arrays import FloatArray
from app.engine.compiled.jit import inline, kernel
from app.engine.tree.nodes import NONE, Trees

MAX_DIGITS = 15
"""A float holds any decimal of this many digits."""
MAX_DECIMALS = 22
"""A float holds the powers of ten up to this one exactly."""


class Step(NamedTuple):
    """A step is `units / scale`: a whole number over a power of ten."""

    units: float
    scale: float

    @classmethod
    def of(cls, step: float) -> Self:
        decimals = min(max(-int(Decimal(repr(step)).normalize().as_tuple().exponent), 0), MAX_DECIMALS)
        return cls(max(float(round(step * 10.0**decimals)), 1.0), 10.0**decimals)

    def round(self, values: FloatArray) -> FloatArray:
        """Return the nearest multiple of the step to each value."""
        return np.asarray(np.rint(values * (self.scale / self.units)) * self.units / self.scale)


def list_thresholds(trees: Trees, feature: int) -> FloatArray:
    """Return the distinct, finite thresholds of a feature's splits, in order."""
    nodes = np.flatnonzero(trees.feature == feature)
    thresholds = trees.threshold[nodes[trees.branch_start[nodes] == NONE]]
    return np.unique(thresholds[np.isfinite(thresholds)])


def list_candidates(edges: FloatArray, low: float, high: float, step: Step, may_refine: bool) -> FloatArray:
    """Return, in order, the first and last multiples of the step from each of the sorted edges to the next.

    They lie from `low` to `high`, both included. With `may_refine`, an interval that holds no multiple gets
    as many more digits as it needs.
    """
    candidates = np.empty(2 * len(edges) + 2)
    end = math.nextafter(high, math.inf)
    return candidates[: _list_candidates(edges, low, end, *step, may_refine, candidates)]


@kernel
def _list_candidates(
    edges: FloatArray, start: float, end: float, units: float, scale: float, may_refine: bool, out: FloatArray
) -> int:
    count = 0
    for index in range(len(edges) + 1):
        stop = min(edges[index], end) if index < len(edges) else end
        if stop <= start:
            continue
        step = Step(units, scale)
        first, last = _first_and_last(start, stop, step)
        while may_refine and first > last:
            step = Step(step.units / 10, step.scale) if step.units >= 10 else Step(1.0, step.scale * 10)
            is_exact = abs(start) * step.scale < 10.0**MAX_DIGITS and step.scale <= 10.0**MAX_DECIMALS
            first, last = _first_and_last(start, stop, step) if is_exact else (start, start)
        if first <= last:
            out[count], out[count + (first < last)] = first, last
            count += 1 + (first < last)
        start = stop
    return count


@inline
def _first_and_last(start: float, stop: float, step: Step) -> tuple[float, float]:
    """Return the first multiple from `start` on, and the last one below `stop`."""
    first, last = _multiples_below(start, step), _multiples_below(stop, step) - 1
    return first * step.units / step.scale + 0.0, last * step.units / step.scale + 0.0  # never -0.0


@inline
def _multiples_below(edge: float, step: Step) -> float:
    """Return the least whole number whose multiple of the step is not below the edge."""
    count = float(np.ceil(edge * step.scale / step.units))
    if (count - 1) * step.units / step.scale >= edge:
        return count - 1
    return count + (count * step.units / step.scale < edge)
