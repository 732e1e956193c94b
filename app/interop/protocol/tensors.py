"""The conversion of a tensor's values from and to JSON and bytes."""

import math
import struct
from collections.abc import Sequence
from itertools import chain
from types import NoneType
from typing import Any

import numpy as np
import orjson
import pyarrow as pa
from numpy.typing import NDArray

from app.errors import InvalidInput
from app.interop.protocol.schemas import Datatype, InputTensor
from app.tabular.encoding.fast_path import Values
from app.tabular.values.labels import quoted

_LENGTH = struct.Struct("<I")
_DTYPES: dict[Datatype, np.dtype[Any]] = {
    "BOOL": np.dtype("?"),
    "UINT8": np.dtype("u1"),
    "UINT16": np.dtype("<u2"),
    "UINT32": np.dtype("<u4"),
    "UINT64": np.dtype("<u8"),
    "INT8": np.dtype("i1"),
    "INT16": np.dtype("<i2"),
    "INT32": np.dtype("<i4"),
    "INT64": np.dtype("<i8"),
    "FP16": np.dtype("<f2"),
    "BF16": np.dtype("<u2"),  # the upper half of an FP32
    "FP32": np.dtype("<f4"),
    "FP64": np.dtype("<f8"),
}


def read_values(tensor: InputTensor) -> Values:
    """Return the values in row-major order, in the form that `/v1` takes.

    The declared shape is never trusted to size an allocation.
    """
    values: Values
    if tensor.data is not None:
        values = _from_json(tensor)
    else:
        values = (_split_texts if tensor.datatype == "BYTES" else _unpack_numbers)(tensor, tensor.raw)
    if tensor.parameters is None or tensor.parameters.content_type != "pd_json":
        return values
    try:
        return list(map(orjson.loads, values))
    except orjson.JSONDecodeError:
        raise malformed(tensor, "holds a value that is not JSON text, which `pd_json` calls for.") from None


def to_bytes(values: NDArray[np.float64] | Sequence[str]) -> bytes:
    """Return numbers as FP64, or texts each preceded by its length."""
    if isinstance(values, np.ndarray):
        return values.astype(_DTYPES["FP64"]).tobytes()
    return b"".join(_LENGTH.pack(len(text)) + text for text in map(str.encode, values))


def malformed(tensor: InputTensor, fault: str) -> InvalidInput:
    """Return the error for an invalid input tensor. `fault` completes the sentence."""
    return InvalidInput(f"Input {quoted(tensor.name)} {fault}")


def _from_json(tensor: InputTensor) -> Values:
    values: Any = tensor.data
    if len(tensor.shape) == 2 and all(type(row) is list and len(row) == tensor.shape[1] for row in values):
        values = list(chain.from_iterable(values))
    if len(values) != math.prod(tensor.shape):
        raise malformed(tensor, f"has the shape {tensor.shape}, which its `data` doesn't fit. Correct one.")
    kinds = {float} if isinstance(values, np.ndarray) else set(map(type, values))
    if not kinds <= {NoneType, *_json_types(tensor.datatype)}:
        raise malformed(tensor, f"holds a value that is not {tensor.datatype}. Correct it, or the datatype.")
    if kinds == {float}:
        numbers = np.asarray(values, np.float64)
        return _restore_decimals(numbers) if tensor.datatype == "FP32" else numbers
    if tensor.datatype != "FP32":
        return list(values)
    restored = _restore_decimals(np.array([value if type(value) is float else math.nan for value in values]))
    return [new if type(old) is float else old for old, new in zip(values, restored.tolist(), strict=True)]


def _json_types(datatype: Datatype) -> tuple[type, ...]:
    if datatype == "BYTES":
        return str, float, int, bool  # what a pandas column of objects may mix
    if datatype == "BOOL":
        return (bool,)
    return (int,) if "INT" in datatype else (float, int)


def _unpack_numbers(tensor: InputTensor, raw: memoryview) -> Values:
    dtype = _DTYPES[tensor.datatype]
    if len(raw) != (needed := math.prod(tensor.shape) * dtype.itemsize):
        raise malformed(tensor, f"has {len(raw):,} bytes, but its shape and datatype take {needed:,}.")
    numbers = np.frombuffer(raw, dtype)
    if tensor.datatype == "BF16":
        numbers = (numbers.astype(np.uint32) << 16).view(np.float32)
    if tensor.datatype == "FP32":
        return _shortest_decimals(numbers)
    values: Values = numbers if tensor.datatype == "FP64" else numbers.tolist()
    return values


def _split_texts(tensor: InputTensor, raw: memoryview) -> list[str]:
    texts, end, count = list[str](), 0, math.prod(tensor.shape)
    content, read_length, last_start = bytes(raw), _LENGTH.unpack_from, len(raw) - _LENGTH.size
    try:
        while end <= last_start and len(texts) < count:
            start = end + _LENGTH.size
            end = start + read_length(content, end)[0]
            texts.append(content[start:end].decode())
    except UnicodeDecodeError:
        raise malformed(tensor, f"is not UTF-8 at element {len(texts)}. Encode the text as UTF-8.") from None
    if len(texts) != count or end != len(raw):
        raise malformed(tensor, f"must hold {count:,} texts, each after its length in 4 bytes, and no more.")
    return texts


def _shortest_decimals(numbers: NDArray[np.float32]) -> NDArray[np.float64]:
    """Return each FP32 as the decimal that it prints as.

    Simply widened to float64, 0.35 would fall just below a threshold of 0.35.
    """
    return np.asarray(pa.array(numbers).cast(pa.string()).cast(pa.float64()))


def _restore_decimals(wide: NDArray[np.float64]) -> NDArray[np.float64]:
    """Undo a client's widening of FP32 for JSON. A number that isn't an exact FP32 is unchanged."""
    with np.errstate(over="ignore"):
        narrow = wide.astype(np.float32)
    restored, is_widened = wide.copy(), narrow == wide
    restored[is_widened] = _shortest_decimals(narrow[is_widened])
    return restored
