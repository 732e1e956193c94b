"""Limits on the shape of JSON, checked before it is parsed: parsed, it can take 50 times its size."""

import numpy as np

from app.errors import InvalidInput, TooLarge
from app.settings import PREFIX, Settings

_QUOTE = ord('"')
_STEPS = np.zeros(256, np.int8)
_STEPS[list(b"[{")], _STEPS[list(b"]}")] = 1, -1
_ALL_BUT_MARKS = bytes(set(range(256)) - set(b'"[]{},'))
_SMALL_BODY = 1 << 14


def check_shape(body: bytes, settings: Settings, values_setting: str = "max_json_values") -> None:
    """A small body costs only a count of its brackets."""
    most_values = getattr(settings, values_setting)
    most_openings = min(settings.max_json_depth, settings.max_json_objects)
    if len(body) <= min(most_values, _SMALL_BODY) and _count_openings(body) <= most_openings:
        return
    marks = _marks_outside_strings(body)
    brackets = marks.translate(None, b",")
    _check_nesting(brackets, settings)
    if len(marks) - len(brackets) >= most_values:
        raise TooLarge(
            f"The JSON holds more than {most_values:,} values. "
            f"Send less at once, or raise {PREFIX}{values_setting.upper()}."
        )


def _check_nesting(brackets: bytes, settings: Settings) -> None:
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


def _count_openings(text: bytes) -> int:
    return text.count(b"[") + text.count(b"{")


def _marks_outside_strings(body: bytes) -> bytes:
    """The brackets and commas that are JSON's own, and no part of a string."""
    if b"\\" in body:
        body = body.replace(b"\\\\", b"").replace(b'\\"', b"")
    kept = np.frombuffer(body.translate(None, _ALL_BUT_MARKS), np.uint8)
    is_quote = kept == _QUOTE
    return bytes(kept[~(is_quote | np.logical_xor.accumulate(is_quote))])
