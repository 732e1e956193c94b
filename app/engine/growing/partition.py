"""Send a node's rows to the children of its split."""

from typing import NamedTuple

from app.engine.arrays import UInt8Array
from app.engine.compiled.intrinsics import load_uint32
from app.engine.compiled.jit import inline, signed, unsigned
from app.engine.compiled.words import no_unroll
from app.engine.growing.binning import BinnedData, code_location
from app.engine.growing.rows import Rows, copy_row
from app.engine.growing.splitter import Split


class Router(NamedTuple):
    """This tells the child of each row: by a table for categories, and by a range of bins for numbers."""

    codes: UInt8Array  # from the feature's code in row 0 on
    row_stride: int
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
        unsigned(binned.row_stride),
        mask,
        binned.categorical[feature],
        goes_right,
        unsigned(first_right),
        unsigned(n_right),
    )


@inline
def child_of(router: Router, index: int) -> int:
    """Return 0 if the training row with this index goes left, and 1 if it goes right."""
    code = unsigned(load_uint32(router.codes, index * router.row_stride) & router.mask)
    if router.is_categorical:
        return signed(router.goes_right[code])
    return signed(code - router.first_right < router.n_right)  # a lower bin wraps around


@inline
def partition(router: Router, rows: Rows, out: Rows) -> int:
    """Partition a node's rows into `out`, and return the size of the left child.

    Left rows fill it from the front and right rows from the back.
    """
    n_left, last = 0, len(rows.index) - 1
    for row in range(len(rows.index)):
        no_unroll()
        side = child_of(router, rows.index[row])
        copy_row(rows, row, out, n_left + (last - row if side else 0))
        n_left += 1 - side
    return n_left
