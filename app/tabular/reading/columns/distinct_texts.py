"""Dictionary encoding of a column of strings, which spares a column of ids the hash table."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from app.tabular.strings import string_buffers
from app.tabular.table import as_array

_SAMPLE_ROWS = 2048
_WORD_BYTES = 8
_WORD_MASKS = np.array([256**size - 1 for size in range(_WORD_BYTES + 1)], np.uint64)
_MAX_HASHED_BYTES = 48
_MULTIPLIER = 0x9E3779B97F4A7C15


def dictionary_encode(column: pa.ChunkedArray) -> pa.DictionaryArray:
    """Return the column's distinct strings in order of first appearance, and each row's index among them."""
    if len(column) > _SAMPLE_ROWS and _surely_differ(column[:_SAMPLE_ROWS]) and _surely_differ(column):
        indices, texts = pa.array(np.arange(len(column), dtype=np.int32)), column.cast(pa.large_string())
        return pa.DictionaryArray.from_arrays(indices, as_array(texts), safe=False)
    fits_small_offsets = column.get_total_buffer_size() < 2**31
    encoded = as_array((column if fits_small_offsets else column.cast(pa.large_string())).dictionary_encode())
    return pa.DictionaryArray.from_arrays(
        encoded.indices, encoded.dictionary.cast(pa.large_string()), safe=False
    )


def _surely_differ(column: pa.ChunkedArray) -> bool:
    """Return True only if no string repeats. Sorting their hashes is far quicker than a hash table."""
    hashes = np.concatenate([_hashes(chunk) for chunk in column.chunks if len(chunk)])
    hashes.sort()
    return not (hashes[1:] == hashes[:-1]).any()


def _hashes(texts: pa.Array) -> NDArray[np.uint64]:
    """Hash the first bytes of each string, a word at a time. The hash does not depend on its neighbours."""
    offsets, data = string_buffers(texts)
    starts, lengths = offsets[:-1].astype(np.intp), np.diff(offsets).astype(np.intp)
    padded = np.append(data, np.zeros(_MAX_HASHED_BYTES, np.uint8))
    hashes = np.zeros(len(texts), np.uint64)
    # From the last word to the first, so that the empty words past a string's end leave its hash at zero.
    for position in reversed(range(0, min(lengths.max(), _MAX_HASHED_BYTES), _WORD_BYTES)):
        word_at_each_byte = np.ndarray(len(data) + 1, "<u8", padded, position, strides=(1,))
        hashes ^= word_at_each_byte[starts] & _WORD_MASKS.take(lengths - position, mode="clip")
        hashes *= _MULTIPLIER
        hashes ^= hashes >> 32
    return hashes
