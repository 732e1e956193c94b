"""Class weights and their entropy. Amounts are in nats, summed over cases rather than averaged."""

import math
from typing import NamedTuple

from app.engine.histograms import CLASSES, SUM, WEIGHT
from app.engine.jit import Floats, Indices, inline, unsigned

# Sums of fractional cases are off by about this much.
ROUNDING = 1e-9


class Known(NamedTuple):
    """The cases of a node that have a value for one feature. Classes that the node lacks are left out."""

    tallies: Floats  # the feature's histogram
    width: int
    bins: Indices  # those that hold cases
    labels: Indices  # the node's classes
    classes: Floats  # the weight of each
    weight: float
    information: float


@inline
def x_log_x(x: float) -> float:
    return x * math.log(x) if x > ROUNDING else 0.0


@inline
def information(classes: Floats) -> float:
    weight = parts = 0.0
    for position in range(len(classes)):
        weight += classes[position]
        parts += x_log_x(classes[position])
    return x_log_x(weight) - parts


@inline
def class_weight(tallies: Floats, width: int, of_bin: int, label: int) -> float:
    tally = unsigned(of_bin * width)
    if width > CLASSES:
        return float(tallies[tally + unsigned(CLASSES + label)])
    positive = tallies[tally + unsigned(SUM)]
    return float(positive if label else tallies[tally + unsigned(WEIGHT)] - positive)


@inline
def bin_weight(known: Known, position: int) -> float:
    return float(known.tallies[unsigned(known.bins[unsigned(position)] * known.width + WEIGHT)])
