"""Recognise rows that were seen before, from 64 bits of each."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from app.engine.data import Column

Fingerprints = NDArray[np.uint64]

_MISSING_BITS = np.uint64(0x7FF8 << 48)


def fingerprint(columns: Iterable[Column], n_rows: int) -> Fingerprints:
    """One for each row. Models store them, so this function must never change."""
    prints = np.ones(n_rows, np.uint64)
    for column in columns:
        is_missing = column < 0 if column.dtype == np.int32 else np.isnan(column)
        prints += np.where(is_missing, _MISSING_BITS, (column + 0.0).view(np.uint64))  # -0.0 becomes 0.0
        for shift, factor in (32, 0xBF58476D1CE4E5B9), (29, 0x94D049BB133111EB):
            prints ^= prints >> np.uint64(shift)
            prints *= np.uint64(factor)
    return prints
