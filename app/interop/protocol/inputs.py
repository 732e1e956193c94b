"""The conversion of a request's bytes into columns for the encoder."""

import zlib
from collections.abc import Mapping, Sequence

from pydantic import ValidationError

from app.errors import InvalidInput
from app.http.body_limits import body_too_large, check_json_limits
from app.interop.protocol.long_tensors import parse_with_arrays
from app.interop.protocol.schemas import InferenceRequest, InputTensor
from app.interop.protocol.tensors import malformed, read_values
from app.schemas import invalid_input
from app.settings import Settings
from app.tabular.encoding.encoder import Encoder
from app.tabular.encoding.fast_path import Values
from app.tabular.encoding.feature import Feature
from app.tabular.names import name_key
from app.tabular.preparation.operations import raw_feature
from app.tabular.values.labels import quoted
from app.tabular.values.numbers import parse_number

JSON_LENGTH_HEADER = "Inference-Header-Content-Length"

_GZIP_OR_ZLIB = 32 + zlib.MAX_WBITS
_MAX_DIGITS = 20


def parse_inference(body: bytes, headers: Mapping[str, str], settings: Settings) -> InferenceRequest:
    """Return the parsed request. The Content-Type is ignored, since Triton's client sends none."""
    body = _decompress(body, headers.get("content-encoding", "identity").lower(), settings)
    end = _json_length(headers.get(JSON_LENGTH_HEADER), len(body))
    head = body[:end]
    check_json_limits(head, settings)
    try:
        request = parse_with_arrays(head)
    except ValidationError as error:
        if end < len(body) and error.errors()[0]["type"] == "json_invalid":
            raise _wrong_json_length(len(body)) from None
        raise invalid_input(error.errors(include_input=False)) from None
    _check_inputs(request.inputs)
    _assign_binary_data(memoryview(body)[end:], request.inputs)
    return request


def read_columns(request: InferenceRequest, encoder: Encoder) -> dict[str, Values]:
    """Return the values by feature name. As in `/v1`, case is ignored, and so are unknown inputs."""
    inputs = request.inputs
    tensors = [tensor for tensor in inputs if name_key(tensor.name) in encoder.name_keys]
    if len(inputs) == 1 and (not tensors or _width(inputs[0]) > 1):
        return _matrix_columns(inputs[0], encoder)
    _check_features(tensors, encoder)
    return {tensor.name: read_values(tensor) for tensor in tensors}


def _decompress(body: bytes, encoding: str, settings: Settings) -> bytes:
    if encoding == "identity":
        return body
    if encoding not in ("gzip", "deflate"):
        raise InvalidInput(f"The Content-Encoding {quoted(encoding)} is unknown. Use gzip, deflate or none.")
    inflater = zlib.decompressobj(_GZIP_OR_ZLIB)
    damaged = InvalidInput(f"The body is not one whole {encoding} stream. Check its Content-Encoding.")
    try:
        body = inflater.decompress(body, settings.max_json_size + 1)
    except zlib.error:
        raise damaged from None
    if len(body) > settings.max_json_size:
        raise body_too_large("max_json_size", settings.max_json_size)
    if not inflater.eof or inflater.unused_data:
        raise damaged
    return body


def _json_length(stated: str | None, body_length: int) -> int:
    if stated is None:
        return body_length
    if not stated.isdecimal() or len(stated) > _MAX_DIGITS or int(stated) > body_length:
        raise _wrong_json_length(body_length)
    return int(stated)


def _wrong_json_length(body_length: int) -> InvalidInput:
    return InvalidInput(
        f"{JSON_LENGTH_HEADER} must be the length of the valid JSON that starts the body, which has "
        f"{body_length:,} bytes in all. tritonclient leaves it in `headers`, so give each call a new dict."
    )


def _check_inputs(tensors: Sequence[InputTensor]) -> None:
    names, n_rows = set(), tensors[0].shape[0]
    for tensor in tensors:
        if tensor.name in names:
            raise malformed(tensor, "is given twice. Send it once.")
        names.add(tensor.name)
        if (tensor.data is None) == (tensor.n_bytes is None):
            raise malformed(tensor, "needs either `data` or the parameter `binary_data_size`.")
        if tensor.shape[0] != n_rows:
            raise malformed(tensor, f"has {tensor.shape[0]:,} rows, but the first input has {n_rows:,}.")


def _assign_binary_data(raw: memoryview, tensors: Sequence[InputTensor]) -> None:
    """Give each binary tensor its slice of the bytes that follow the JSON."""
    end = 0
    for tensor in tensors:
        start, end = end, end + (tensor.n_bytes or 0)
        tensor.raw = raw[start:end]
    if end != len(raw):
        raise InvalidInput(
            f"The inputs' `binary_data_size` add up to {end:,} bytes, but {len(raw):,} follow the JSON. "
            f"Check them, and the header {JSON_LENGTH_HEADER}."
        )


def _width(tensor: InputTensor) -> int:
    return tensor.shape[1] if len(tensor.shape) == 2 else 1


def _check_features(tensors: Sequence[InputTensor], encoder: Encoder) -> None:
    given = {name_key(tensor.name) for tensor in tensors}
    for key, (name, *_) in encoder.name_keys.items():
        if key not in given:
            raise InvalidInput(f"There is no input {quoted(name)}. Send a tensor for every feature.")
    for tensor in tensors:
        if _width(tensor) != 1:
            raise malformed(tensor, f"has the shape {tensor.shape}. A feature's is [rows] or [rows, 1].")


def _matrix_columns(matrix: InputTensor, encoder: Encoder) -> dict[str, Values]:
    """Split one [rows, features] tensor into a column per feature."""
    width = len(encoder.names)
    if _width(matrix) != width:
        raise malformed(
            matrix,
            f"has the shape {matrix.shape}. Send a tensor for every feature, under its name, "
            f"or one matrix of the shape [rows, {width}].",
        )
    if matrix.datatype != "BYTES" and (feature := next(filter(_has_text_categories, encoder.features), None)):
        # Its numbers would be the caller's own codes, and would all be scored as unseen categories.
        raise malformed(
            matrix, f"holds numbers, but {quoted(feature.name)} holds words. Send a tensor for every feature."
        )
    values = read_values(matrix)
    return {name: values[position::width] for position, name in enumerate(encoder.names)}


def _has_text_categories(feature: Feature) -> bool:
    categories = raw_feature(feature).categories
    return bool(categories) and not any(parse_number(name, ".") for name in categories)
