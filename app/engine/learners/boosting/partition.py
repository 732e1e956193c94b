"""Divide a leaf's rows between its children, 64 rows at a time."""

from app.engine.arrays import UInt8Array, UInt64Array
from app.engine.compiled.byte_masks import MASK_BITS, bytes_in_range, bytes_in_set, set_bytes
from app.engine.compiled.intrinsics import count_bits
from app.engine.compiled.jit import inline, unsigned
from app.engine.learners.boosting.state import IN_BAG, LEFT, RIGHT, Record


@inline
def partition(
    codes: UInt8Array,
    column: Record,
    split: Record,
    right_leaf: int,
    leaf: UInt8Array,
    masks: UInt64Array,
    start: int,
    end: int,
) -> int:
    """Move those of the split leaf's rows that go right to `right_leaf`, and return how many are in the bag.

    `codes` are those of the split's column. The children's in-bag rows are written to `masks`.
    """
    in_bag, left, right = masks[IN_BAG], masks[LEFT], masks[RIGHT]
    first_bin, left_leaf, is_ordered = int(split.missing_goes_right), split.leaf, column.is_ordered
    span, left_bins, n_bins, n_right = split.last_bin - first_bin, split.left_bins, column.n_bins, 0
    for each in range(start // MASK_BITS, end // MASK_BITS):
        word, position = unsigned(each), unsigned(each * MASK_BITS)
        if is_ordered:
            goes_left = bytes_in_range(codes, position, first_bin, span)
        else:
            goes_left = unsigned(0)
            for first in range(0, n_bins, 32):
                goes_left |= bytes_in_set(codes, position, first, left_bins[unsigned(first >> 5)])
        in_leaf = bytes_in_range(leaf, position, left_leaf, 0)
        set_bytes(leaf, position, in_leaf & ~goes_left, right_leaf)
        in_leaf &= in_bag[word]
        left[word], right[word] = in_leaf & goes_left, in_leaf & ~goes_left
        n_right += count_bits(in_leaf & ~goes_left)
    return n_right


@inline
def undo_partition(left_leaf: int, right_leaf: int, leaf: UInt8Array, start: int, end: int) -> None:
    """Move the rows of `right_leaf` back to `left_leaf`."""
    for position in range(start, end, MASK_BITS):
        set_bytes(leaf, position, bytes_in_range(leaf, position, right_leaf, 0), left_leaf)
