"""Count the brackets and commas of a JSON text that are outside its strings, 64 bytes at a time."""

from typing import NamedTuple

import numpy as np

from app.engine.arrays import UInt8Array
from app.engine.compiled.intrinsics import count_bits, match_byte
from app.engine.compiled.jit import inline, kernel, unsigned

_QUOTE, _COMMA, _OPEN_ARRAY, _OPEN_OBJECT, _CLOSE_ARRAY, _CLOSE_OBJECT = b'",[{]}'
_BLOCK = 64


class TokenCounts(NamedTuple):
    """These are a text's number of objects and arrays, its deepest nesting, and its number of commas."""

    openings: int
    depth: int
    commas: int


def count_tokens(text: bytes) -> TokenCounts:
    """Return the token counts of a text, without parsing it. It need not be valid JSON."""
    if b"\\" in text:
        text = text.replace(b"\\\\", b"").replace(b'\\"', b"")
    last_block = text[len(text) // _BLOCK * _BLOCK :].ljust(_BLOCK)
    return TokenCounts(*_count_tokens(np.frombuffer(text, np.uint8), np.frombuffer(last_block, np.uint8)))


def warm_json_tokens() -> None:
    """Load this module's kernel, so that no request waits for it."""
    count_tokens(b"{}")


@kernel
def _count_tokens(text: UInt8Array, last_block: UInt8Array) -> tuple[int, int, int]:
    n_openings = n_commas = depth = deepest = 0
    in_string = unsigned(0)
    for start in range(0, len(text) + 1, _BLOCK):
        block = text[start:] if start + _BLOCK <= len(text) else last_block
        in_string = _prefix_xor(match_byte(block, _QUOTE) ^ in_string >> unsigned(_BLOCK - 1))
        n_commas += count_bits(match_byte(block, _COMMA) & ~in_string)
        openings = (match_byte(block, _OPEN_ARRAY) | match_byte(block, _OPEN_OBJECT)) & ~in_string
        brackets = (
            openings | (match_byte(block, _CLOSE_ARRAY) | match_byte(block, _CLOSE_OBJECT)) & ~in_string
        )
        n_openings += count_bits(openings)
        while brackets:
            later = brackets & brackets - unsigned(1)
            depth += 1 if openings & (brackets ^ later) else -1
            deepest, brackets = max(deepest, depth), later
    return n_openings, deepest, n_commas


@inline
def _prefix_xor(bits: int) -> int:
    """Return bits that each say whether an odd number of the input's bits up to there are set."""
    for shift in (1, 2, 4, 8, 16, 32):
        bits ^= bits << unsigned(shift)
    return bits
