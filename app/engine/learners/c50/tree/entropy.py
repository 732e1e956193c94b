"""Class weights and their entropy. Information is in nats, summed over cases rather than averaged."""

import math
from typing import NamedTuple

from app.engine.arrays import FloatArray, UInt32Array
from app.engine.compiled.jit import inline, unsigned
from app.engine.growing.rows import CLASSES, SUM, WEIGHT

# Sums of fractional cases are off by about this much.
ROUNDING = 1e-9


class NonMissingHistogram(NamedTuple):
    """This histogram holds a node's cases that have a value for one feature, in the node's classes only."""

    bin_stats: FloatArray  # the feature's histogram
    width: int
    bins: UInt32Array  # those that hold cases
    labels: UInt32Array  # the node's classes
    classes: FloatArray  # the weight of each
    weight: float
    information: float


@inline
def x_log_x(x: float) -> float:
    """Return x log x, or 0 if x is within rounding of 0."""
    return x * math.log(x) if x > ROUNDING else 0.0


@inline
def information(classes: FloatArray) -> float:
    """Return the entropy of these class weights, times their sum."""
    weight = parts = 0.0
    for position in range(len(classes)):
        weight += classes[position]
        parts += x_log_x(classes[position])
    return x_log_x(weight) - parts


@inline
def class_weight(bin_stats: FloatArray, width: int, of_bin: int, label: int) -> float:
    """Return the weight of one class in one bin of a histogram."""
    start = unsigned(of_bin * width)
    if width > CLASSES:
        return float(bin_stats[start + unsigned(CLASSES + label)])
    positive = bin_stats[start + unsigned(SUM)]
    return float(positive if label else bin_stats[start + unsigned(WEIGHT)] - positive)


@inline
def bin_weight(known: NonMissingHistogram, position: int) -> float:
    """Return the total weight of the bin `known.bins[position]`."""
    return float(known.bin_stats[unsigned(known.bins[unsigned(position)] * known.width + WEIGHT)])
