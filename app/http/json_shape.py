"""Limits on the shape of JSON, checked before it is parsed: parsed, it can take 50 times its size."""

import numpy as np

from app.errors import TooLarge
from app.settings import PREFIX, Settings

_QUOTE = ord('"')
_STEPS = np.zeros(256, np.int8)
_STEPS[list(b"[{")], _STEPS[list(b"]}")] = 1, -1
_ALL_BUT = {marks: bytes(set(range(256)) - {_QUOTE, *marks}) for marks in (b"[]{}", b",")}


def check_nesting(body: bytes, settings: Settings) -> None:
    if _count_openings(body) <= min(settings.max_json_depth, settings.max_json_objects):
        return
    brackets = _outside_strings(body, b"[]{}")
    if _count_openings(brackets) > settings.max_json_objects:
        raise TooLarge(
            f"The JSON holds more than {settings.max_json_objects:,} objects and arrays. "
            f"Send less at once, or raise {PREFIX}MAX_JSON_OBJECTS."
        )
    steps = _STEPS[np.frombuffer(brackets[: 2 * settings.max_json_objects], np.uint8)]
    if steps.cumsum(dtype=np.int32).max(initial=0) > settings.max_json_depth:
        raise TooLarge(
            f"The JSON is nested more than {settings.max_json_depth} levels deep. "
            f"Flatten it, or raise {PREFIX}MAX_JSON_DEPTH."
        )


def check_values(body: bytes, settings: Settings) -> None:
    """For a body whose every value is validated, at a cost of a kilobyte for each that is wrong."""
    limit = settings.max_json_values
    if body.count(b",") >= limit and len(_outside_strings(body, b",")) >= limit:
        raise TooLarge(
            f"The JSON holds more than {limit:,} values. Send less at once, or raise {PREFIX}MAX_JSON_VALUES."
        )


def _count_openings(text: bytes) -> int:
    return text.count(b"[") + text.count(b"{")


def _outside_strings(body: bytes, marks: bytes) -> bytes:
    """Those of the `marks` in `body` that are JSON's own, and no part of a string."""
    if b"\\" in body:
        body = body.replace(b"\\\\", b"").replace(b'\\"', b"")
    kept = np.frombuffer(body.translate(None, _ALL_BUT[marks]), np.uint8)
    is_quote = kept == _QUOTE
    return kept[~(is_quote | np.logical_xor.accumulate(is_quote))].tobytes()
