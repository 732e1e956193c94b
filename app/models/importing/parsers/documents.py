"""Decode a model's JSON or UBJSON into dicts and lists, with each tree's lists of numbers as arrays."""

import json
import struct
from typing import Any

import numpy as np

from app.engine.tree.validation import InvalidTrees, require
from app.models.importing.source import refusal
from app.settings import PREFIX, Settings

# What a decoded value, and a decoded list or object, count towards `max_model_size`.
_BYTES_PER_VALUE, _BYTES_PER_CONTAINER = 16, 128
_NUMBER_FORMATS = {ord(marker): f">{code}" for marker, code in zip("iUIulmLMdD", "bBhHiIqQfd", strict=True)}
_CONSTANTS = {ord("Z"): None, ord("T"): True, ord("F"): False}


def decode_json(content: bytes, settings: Settings) -> Any:
    """Return the document in a JSON text.

    The standard library's parser takes the NaN and Infinity that XGBoost writes. It also calls back after
    each tree, which frees that tree's lists and lets other threads run.
    """
    n_containers = _count(content, "[") + _count(content, "{")
    _check_size(_count(content, ",") * _BYTES_PER_VALUE + n_containers * _BYTES_PER_CONTAINER, settings)
    try:
        return json.loads(content.decode("utf-8-sig"), object_hook=_with_arrays)
    except json.JSONDecodeError as error:
        raise InvalidTrees(f"Its JSON is cut short or wrong, at character {error.pos:,}.") from None


def decode_ubjson(content: bytes, settings: Settings) -> Any:
    """Return the document in a Universal Binary JSON file (ubjson.org)."""
    reader = _UbjsonReader(content, settings)
    document = reader.read_value(reader.read_marker(), depth=0)
    require(reader.position == len(content), "Other bytes follow the model.")
    return document


def _count(content: bytes, character: str) -> int:
    """Return how often a character occurs. `bytes.count` would hold up every other thread meanwhile."""
    return int(np.count_nonzero(np.frombuffer(content, np.uint8) == ord(character)))


def _check_size(n_bytes: int, settings: Settings) -> None:
    if n_bytes > settings.max_model_size:
        raise refusal(f"The file holds too many values to decode. Raise {PREFIX}MAX_MODEL_SIZE.")


def _with_arrays(fields: dict[str, Any]) -> dict[str, Any]:
    """Return an object as it is or, if it is a tree, with arrays for its lists. Null becomes NaN."""
    if "left_children" in fields or "children_left" in fields:
        for name, value in fields.items():
            try:
                fields[name] = np.array(value, np.float64) if isinstance(value, list) else value
            except (TypeError, ValueError):
                raise InvalidTrees(f"A tree's `{name[:50]}` is not a list of numbers.") from None
    return fields


class _UbjsonReader:
    def __init__(self, content: bytes, settings: Settings) -> None:
        self._content, self._settings = memoryview(content), settings
        self.position = self._n_values = 0

    def read_marker(self) -> int:
        return self._take(1)[0]

    def read_value(self, marker: int, depth: int) -> Any:
        """Return the value that follows its type's marker."""
        self._n_values += 1
        _check_size(self._n_values * _BYTES_PER_CONTAINER, self._settings)
        if marker in _NUMBER_FORMATS:
            return self._read_number(marker)
        if marker in _CONSTANTS:
            return _CONSTANTS[marker]
        if marker == ord("S"):
            return self._read_text()
        if marker not in b"[{" or depth >= self._settings.max_json_depth:
            raise InvalidTrees(f"Its UBJSON is wrong at byte {self.position:,}.")
        return self._read_container(marker == ord("{"), depth + 1)

    def _read_container(self, is_object: bool, depth: int) -> Any:
        item_marker = self.read_marker() if self._skip("$") else None
        count = self._read_length() if self._skip("#") else None
        if not is_object and count is not None and item_marker in _NUMBER_FORMATS:
            dtype = np.dtype(_NUMBER_FORMATS[item_marker])
            return np.frombuffer(self._take(count * dtype.itemsize), dtype)
        names, items = [], list[Any]()
        while len(items) != count and not (count is None and self._skip("}" if is_object else "]")):
            if is_object:
                names.append(self._read_text())
            items.append(self.read_value(item_marker or self.read_marker(), depth))
        return _with_arrays(dict(zip(names, items, strict=True))) if is_object else items

    def _read_number(self, marker: int) -> Any:
        layout = _NUMBER_FORMATS[marker]
        return struct.unpack(layout, self._take(struct.calcsize(layout)))[0]

    def _read_length(self) -> int:
        marker = self.read_marker()
        length = self._read_number(marker) if marker in _NUMBER_FORMATS else None
        if not isinstance(length, int) or length < 0:
            raise InvalidTrees(f"Its UBJSON has no length at byte {self.position:,}.")
        return length

    def _read_text(self) -> str:
        return str(self._take(self._read_length()), "utf-8")

    def _skip(self, marker: str) -> bool:
        """Pass over the marker if it is next, and return whether it was."""
        is_next = self.read_marker() == ord(marker)
        self.position -= not is_next
        return is_next

    def _take(self, n_bytes: int) -> memoryview:
        start, self.position = self.position, self.position + n_bytes
        if self.position > len(self._content):
            raise InvalidTrees("It ends too soon.")
        return self._content[start : self.position]
