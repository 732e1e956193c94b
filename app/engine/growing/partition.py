"""Send a node's rows to the children of its split."""

from typing import NamedTuple

import numpy as np

from app.engine.arrays import UInt8Array
from app.engine.compiled.intrinsics import count_bits, load_uint32
from app.engine.compiled.jit import inline, signed, unsigned
from app.engine.compiled.simd import N_LANES
from app.engine.compiled.words import copy_to_both, no_unroll
from app.engine.growing.binning import BinnedData, code_location
from app.engine.growing.rows import Rows, copy_row
from app.engine.growing.splitter import Split

# Eight rows' sides make a byte, whose highest bit is the first row's. For each, this has their new order.
_SIDES = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1)
_LANES = np.arange(N_LANES)
_ORDERS = np.where(_SIDES, 2 * N_LANES - _LANES, _LANES).argsort().astype(np.uint8).view(np.uint64).ravel()


class Router(NamedTuple):
    """This tells the child of each row: by a table for categories, and by a range of bins for numbers."""

    codes: UInt8Array  # from the feature's code in row 0 on
    mask: int
    is_categorical: bool
    goes_right: UInt8Array  # per category
    first_right: int
    n_right: int


@inline
def make_router(binned: BinnedData, split: Split, goes_right: UInt8Array) -> Router:
    """Return the router of a split. `goes_right` is scratch space for its table."""
    feature, bins = unsigned(split.feature), split.bins
    if binned.categorical[feature]:
        for rank in range(len(bins)):
            no_unroll()
            goes_right[bins[rank]] = rank >= split.n_left_bins
    first_right, missing_bin = bins[unsigned(split.n_left_bins)], binned.n_bins[feature] - 1
    n_right = missing_bin + (bins[0] != missing_bin) - first_right
    offset, mask = code_location(binned, feature)
    return Router(
        binned.codes[offset:],
        mask,
        binned.categorical[feature],
        goes_right,
        unsigned(first_right),
        unsigned(n_right),
    )


@inline
def child_of(router: Router, offset: int) -> int:
    """Return 0 if the training row with this offset goes left, and 1 if it goes right."""
    code = unsigned(load_uint32(router.codes, offset) & router.mask)
    if router.is_categorical:
        return signed(router.goes_right[code])
    return signed(code - router.first_right < router.n_right)  # a lower bin wraps around


@inline
def partition(router: Router, rows: Rows, out: Rows) -> int:
    """Partition a node's rows into `out`, and return the size of the left child.

    Left rows fill it from the front and right rows from the back. Eight rows at a time are put in that order
    and written to both ends, where later rows overwrite those that don't belong.
    """
    n_left, last = 0, len(rows.offset) - 1
    n_in_groups = max(len(rows.offset) - N_LANES, 0) & -N_LANES  # the two ends must stay a group apart
    for start in range(0, n_in_groups, N_LANES):
        sides = 0
        for lane in range(N_LANES):
            sides += sides + child_of(router, rows.offset[unsigned(start + lane)])
        order, back = _ORDERS[unsigned(sides)], n_left + last - start - (N_LANES - 1)
        copy_to_both(rows.offset, start, order, out.offset, n_left, back)
        copy_to_both(rows.weight_bits, start, order, out.weight_bits, n_left, back)
        if not rows.label_mask:
            copy_to_both(rows.target, start, order, out.target, n_left, back)
        n_left += N_LANES - count_bits(sides)
    for row in range(n_in_groups, len(rows.offset)):
        no_unroll()
        side = child_of(router, rows.offset[unsigned(row)])
        copy_row(rows, row, out, n_left + (last - row if side else 0))
        n_left += 1 - side
    return n_left
