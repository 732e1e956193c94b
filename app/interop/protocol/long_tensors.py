"""Parsing long JSON tensors of numbers straight into arrays, which is twice as fast as into lists."""

import re
from typing import Any

import numpy as np
import orjson
from pydantic_core import from_json

from app.engine.arrays import FloatArray
from app.http.chunked_json import JSON_CHUNK_BYTES, PLACEHOLDER, as_floats, split_array
from app.interop.protocol.schemas import Datatype, InferenceRequest

_START = re.compile(rb'"data"\s*:\s*\[')
_COMMA = re.compile(b",")
_MIN_ARRAY_BYTES = 1 << 10
# Any value but a number or null has one of these.
_OTHER_VALUES = (b'"', b"[", b"{", b"t", b"f")
# Past this, an FP32 is read differently if it is written as an integer.
_LARGEST_EXACT_FP32 = 2**24


def parse_with_arrays(head: bytes) -> InferenceRequest:
    """Return the parsed request, in which the `data` of a long, flat float tensor is an array."""
    try:
        return _cut_out_numbers(head)
    except ValueError:
        return InferenceRequest.model_validate_json(head)


def _cut_out_numbers(head: bytes) -> InferenceRequest:
    """Parse the request with a placeholder for each long array, and then parse those arrays."""
    if len(head) < JSON_CHUNK_BYTES:
        return InferenceRequest.model_validate_json(head)
    spans, rest, done = dict[str, tuple[int, int]](), list[bytes](), 0
    for start, end in _find_numbers(head):
        spans[name := f"{PLACEHOLDER}{start}"] = start, end
        rest += head[done:start], orjson.dumps(name)
        done = end
    request = InferenceRequest.model_validate_json(b"".join([*rest, head[done:]]))
    for tensor in request.inputs:
        if tensor.data and isinstance(name := tensor.data[0], str) and name in spans:
            tensor.data = _read_data(head, *spans.pop(name), tensor.datatype)
    if spans:
        raise ValueError("Some of those were no tensor's numbers")
    return request


def _find_numbers(head: bytes) -> list[tuple[int, int]]:
    """Return where the items of each long array of numbers start and end."""
    spans, end = [], 0
    while (found := _START.search(head, end)) and (end := head.find(b"]", start := found.end())) > 0:
        if end - start >= _MIN_ARRAY_BYTES and all(head.find(mark, start, end) < 0 for mark in _OTHER_VALUES):
            spans.append((start, end))
    return spans


def _read_data(head: bytes, start: int, end: int, datatype: Datatype) -> Any:
    if datatype in ("FP32", "FP64"):
        numbers = np.concatenate(list(map(_read_piece, split_array(head, start, end, _COMMA))))
        if datatype == "FP64" or not (np.abs(numbers) > _LARGEST_EXACT_FP32).any():
            return numbers
    return from_json(head[start - 1 : end + 1])


def _read_piece(piece: bytes) -> FloatArray:
    if not (numbers := orjson.loads(piece)):
        raise ValueError("A comma has no value after it")
    return as_floats(numbers)
