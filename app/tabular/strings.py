"""Arrays of strings seen as bytes, for tests that are much quicker than Arrow's functions on text."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray


def string_buffers(texts: pa.Array) -> tuple[NDArray[np.integer], NDArray[np.uint8]]:
    """Return the offset of each string and of the end of the last, and the bytes of them all."""
    _, offset_buffer, data_buffer = texts.buffers()
    kind: type[np.integer] = np.int64 if pa.types.is_large_string(texts.type) else np.int32
    offsets = np.frombuffer(offset_buffer, kind, texts.offset + len(texts) + 1)[texts.offset :]
    data = np.frombuffer(data_buffer or b"", np.uint8)[offsets[0] : offsets[-1]]
    return offsets - offsets[0] if offsets[0] else offsets, data


def trim_spaces(texts: pa.Array) -> pa.Array:
    """Return the texts without ASCII white space at their ends. If none has any, nothing is copied."""
    offsets, data = string_buffers(texts)
    ends = (data.take(at, mode="clip") for at in (offsets[:-1], offsets[1:] - 1))
    is_padded = len(data) and any(codes.min() <= ord(" ") for codes in ends)
    return pc.ascii_trim_whitespace(texts) if is_padded else texts


def could_be_among(texts: pa.Array, words: Iterable[str]) -> NDArray[np.bool_]:
    """Return a mask that has every text that is one of the `words`, with or without padding.

    It goes by the first byte alone, which rules out nearly all the other texts of most columns.
    """
    is_possible = np.ones(256, np.bool_)
    is_possible[ord("!") : ord("~") + 1] = False
    is_possible[[ord(word[0]) for word in words if word and word[0].isascii()]] = True
    offsets, data = string_buffers(texts)
    is_empty: NDArray[np.bool_] = offsets[1:] == offsets[:-1]
    return is_empty | is_possible.take(data.take(offsets[:-1], mode="clip")) if len(data) else is_empty
