"""Turn scores into predictions, and those into each row's gradient and hessian in fixed point.

Each loop is over a range of rows, in float32 and without branches, so that it is vectorised.
"""

import numpy as np

from app.engine.arrays import FloatArray
from app.engine.compiled.byte_masks import MASK_BITS, bytes_in_range
from app.engine.compiled.jit import inline, unsigned
from app.engine.learners.boosting.state import (
    IN_BAG,
    LOGISTIC,
    SOFTMAX,
    SQUARED_ERROR,
    Int64Array,
    Record,
    Rows,
)

_ZERO, _ONE = np.float32(0), np.float32(1)
_MAX_EXPONENT = np.float32(30)
# Magnitudes are summed as integers, in these units, so that the order of the rows doesn't matter.
_PER_MAGNITUDE, _PER_SQUARE, _MAX_SQUARE = np.float32(2**26), np.float32(2**30), np.float32(64)
# The sums of all rows may use this much of a half's 31 bits. The rest is for rounding, of up to 1 a row.
_RANGE = 0.999 * 2**31


@inline
def predict(rows: Rows, loss: int, start: int, end: int) -> None:
    """Write the predictions of the current scores."""
    n_outputs = len(rows.scores)
    if loss != SOFTMAX:
        scores, predictions = rows.scores[0, start:end], rows.predictions[0, start:end]
        for row in range(len(scores)):
            predictions[row] = _ONE / (_ONE + _exp(-scores[row])) if loss == LOGISTIC else scores[row]
        return
    # The sums are free between trees, and have room for two floats a row.
    spare = rows.sums[start:end].view(np.float32)
    largest, total = spare[: end - start], spare[end - start :]
    for row in range(len(total)):
        largest[row], total[row] = -np.inf, 0
    for output in range(n_outputs):
        scores = rows.scores[output, start:end]
        for row in range(len(total)):
            largest[row] = max(largest[row], scores[row])
    for output in range(n_outputs):
        scores, predictions = rows.scores[output, start:end], rows.predictions[output, start:end]
        for row in range(len(total)):
            predictions[row] = _exp(scores[row] - largest[row])
            total[row] += predictions[row]
    for output in range(n_outputs):
        predictions = rows.predictions[output, start:end]
        for row in range(len(total)):
            predictions[row] /= total[row]


@inline
def sum_magnitudes(rows: Rows, loss: int, output: int, start: int, end: int, totals: Int64Array) -> None:
    """Write the totals that `choose_units` needs: of the gradients' sizes, their squares and the hessians."""
    predictions, target = rows.predictions[output, start:end], rows.target[start:end]
    weights = rows.weights[start:end]
    sizes = squares = hessians = 0
    for row in range(len(weights)):
        gradient, hessian = _derivatives(loss, output, predictions[row], target[row], weights[row])
        sizes += int(abs(gradient) * _PER_MAGNITUDE)
        squares += int(min(gradient * gradient, _MAX_SQUARE) * _PER_SQUARE)
        hessians += int(hessian * _PER_MAGNITUDE)
    totals[0], totals[1], totals[2] = sizes, squares, hessians


@inline
def choose_units(totals: Int64Array, n_rows: int, step: Record) -> None:
    """Set the smallest units in which the sums of all rows can't overflow."""
    # Each row's magnitudes were rounded down, by less than 1.
    sizes, hessians = (totals[0] + n_rows) / _PER_MAGNITUDE, (totals[2] + n_rows) / _PER_MAGNITUDE
    step.gradient_unit, step.hessian_unit = sizes / (_RANGE - n_rows), hessians / (_RANGE - n_rows)
    step.dispersion = (totals[1] + n_rows) / _PER_SQUARE / hessians


@inline
def start_tree(rows: Rows, settings: Record, step: Record, start: int, end: int) -> tuple[int, int]:
    """Draw the tree's sample, write its rows' sums, and put all rows in leaf 0. Return its sums and size."""
    loss, output, seed = settings.loss, step.output, np.uint32(step.seed)
    predictions, target = rows.predictions[output, start:end], rows.target[start:end]
    weights, sums, is_drawn = rows.weights[start:end], rows.sums[start:end], rows.leaf[start:end]
    per_gradient, per_hessian = np.float32(1 / step.gradient_unit), np.float32(1 / step.hessian_unit)
    limit, total, n_drawn = np.uint32(np.ceil(settings.sample_fraction * 2**22)), 0, 0
    for row in range(len(weights)):
        bits = _hash(np.uint32(start + row), seed)
        gradient, hessian = _derivatives(loss, output, predictions[row], target[row], weights[row])
        # Rounding at random keeps the sum of many small, equal gradients true.
        dither = np.float32(np.int32(bits & np.uint32(1023))) * np.float32(1 / 1024)
        high, low = (
            np.int32(np.floor(gradient * per_gradient + dither)),
            np.int32(hessian * per_hessian + dither),
        )
        is_in = (np.uint32(bits >> np.uint32(10)) < limit) & (weights[row] > 0)
        sums[row], is_drawn[row] = (np.int64(high) << 32) + low, is_in
        total, n_drawn = total + (sums[row] if is_in else 0), n_drawn + is_in
    for word in range(start // MASK_BITS, end // MASK_BITS):
        rows.masks[IN_BAG, word] = bytes_in_range(rows.leaf, word * MASK_BITS, 1, 0)
    for row in range(len(is_drawn)):
        is_drawn[row] = 0
    return total, n_drawn


@inline
def add_leaf_values(rows: Rows, output: int, values: FloatArray, start: int, end: int) -> None:
    """Add the value of its leaf to each row's score."""
    scores, leaf = rows.scores[output, start:end], rows.leaf[start:end]
    for row in range(len(scores)):
        scores[row] += np.float32(values[unsigned(leaf[row])])


@inline
def _derivatives(
    loss: int, output: int, prediction: np.float32, target: np.float32, weight: np.float32
) -> tuple[np.float32, np.float32]:
    """Return the gradient and the hessian of one row's loss."""
    actual = (_ONE if target == np.float32(output) else _ZERO) if loss == SOFTMAX else target
    curvature = _ONE if loss == SQUARED_ERROR else prediction * (_ONE - prediction)
    return weight * (prediction - actual), weight * curvature


@inline
def _exp(x: np.float32) -> np.float32:
    """Return e to the power of x, to six digits. Unlike the library's, it can be vectorised."""
    x = min(max(x, -_MAX_EXPONENT), _MAX_EXPONENT)
    twos = np.floor(x * np.float32(1 / np.log(2)) + np.float32(0.5))
    rest = x - twos * np.float32(np.log(2))
    series = np.float32(1 / 24) + rest * (np.float32(1 / 120) + rest * np.float32(1 / 720))
    series = _ONE + rest * (_ONE + rest * (np.float32(1 / 2) + rest * (np.float32(1 / 6) + rest * series)))
    return np.float32(series * np.int32((np.int32(twos) + 127) << 23).view(np.float32))


@inline
def _hash(row: np.uint32, seed: np.uint32) -> np.uint32:
    """Return 32 random bits for a row, by MurmurHash3's finaliser. SplitMix64 would take twice the lanes."""
    bits = np.uint32(row * np.uint32(0x9E3779B9) + seed)
    bits = np.uint32((bits ^ (bits >> np.uint32(16))) * np.uint32(0x85EBCA6B))
    bits = np.uint32((bits ^ (bits >> np.uint32(13))) * np.uint32(0xC2B2AE35))
    return np.uint32(bits ^ (bits >> np.uint32(16)))
