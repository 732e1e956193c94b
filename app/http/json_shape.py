"""Limits on the shape of JSON, checked before it is parsed: parsed, it can take 50 times its size."""

import numpy as np

from app.errors import InvalidInput, TooLarge
from app.settings import PREFIX, Settings

_QUOTE = ord('"')
_STEPS = np.zeros(256, np.int8)
_STEPS[list(b"[{")], _STEPS[list(b"]}")] = 1, -1
_ALL_BUT = {marks: bytes(set(range(256)) - {_QUOTE, *marks}) for marks in (b"[]{}", b",")}


def check_shape(body: bytes, settings: Settings, values_setting: str = "max_json_values") -> None:
    """A small body costs only a count of its brackets."""
    if _count_openings(body) > min(settings.max_json_depth, settings.max_json_objects):
        _check_nesting(body, settings)
    if len(body) > (limit := getattr(settings, values_setting)):
        _check_values(body, values_setting, limit)


def _check_nesting(body: bytes, settings: Settings) -> None:
    brackets = _outside_strings(body, b"[]{}")
    if _count_openings(brackets) > settings.max_json_objects:
        raise TooLarge(
            f"The JSON holds more than {settings.max_json_objects:,} objects and arrays. "
            f"Send less at once, or raise {PREFIX}MAX_JSON_OBJECTS."
        )
    steps = _STEPS[np.frombuffer(brackets[: 2 * settings.max_json_objects], np.uint8)]
    if steps.cumsum(dtype=np.int32).max(initial=0) > settings.max_json_depth:
        raise InvalidInput(
            f"The JSON is nested more than {settings.max_json_depth} levels deep. "
            f"Flatten it, or raise {PREFIX}MAX_JSON_DEPTH."
        )


def _check_values(body: bytes, limit_setting: str, limit: int) -> None:
    if body.count(b",") >= limit and len(_outside_strings(body, b",")) >= limit:
        setting = PREFIX + limit_setting.upper()
        raise TooLarge(f"The JSON holds more than {limit:,} values. Send less at once, or raise {setting}.")


def _count_openings(text: bytes) -> int:
    return text.count(b"[") + text.count(b"{")


def _outside_strings(body: bytes, marks: bytes) -> bytes:
    """Those of the `marks` in `body` that are JSON's own, and no part of a string."""
    if b"\\" in body:
        body = body.replace(b"\\\\", b"").replace(b'\\"', b"")
    kept = np.frombuffer(body.translate(None, _ALL_BUT[marks]), np.uint8)
    is_quote = kept == _QUOTE
    return bytes(kept[~(is_quote | np.logical_xor.accumulate(is_quote))])
