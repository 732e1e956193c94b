"""The protocol's bodies. Unknown fields are ignored, since every client sends some of its own."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, StrictBool
from pydantic.json_schema import SkipJsonSchema

from app.predictions.schemas import EXAMPLE_APPLICANT
from app.schemas import ResponseBody

Datatype = Literal[
    "BOOL",
    "UINT8",
    "UINT16",
    "UINT32",
    "UINT64",
    "INT8",
    "INT16",
    "INT32",
    "INT64",
    "FP16",
    "BF16",
    "FP32",
    "FP64",
    "BYTES",
]
Size = Annotated[int, Field(ge=0, lt=2**64, strict=True)]
Parameters = dict[str, str | bool | int]

_MAX_TENSORS = 20_000
_EXAMPLE_INPUTS: list[Any] = [
    {"name": name, "shape": [1], "datatype": "BYTES" if isinstance(value, str) else "FP64", "data": [value]}
    for name, value in EXAMPLE_APPLICANT.items()
]


class _Lenient(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True)


class InputParameters(_Lenient):
    binary_data_size: Size | None = None
    """The number of bytes after the JSON that belong to this tensor. They replace `data`."""
    content_type: Literal["np", "pd", "str", "datetime", "pd_json"] | None = None
    """MLServer's content type. With `pd_json`, each value is parsed as JSON. The others have no effect."""


class InputTensor(_Lenient):
    name: str
    shape: list[Size] = Field(min_length=1, max_length=2, fail_fast=True)
    """`[rows]` or `[rows, 1]` for a feature; `[rows, features]` for a matrix."""
    datatype: Datatype
    parameters: InputParameters | None = None
    data: list[Any] | None = None
    """The values in row-major order, flat or nested. Null and NaN are missing values."""
    raw: SkipJsonSchema[Any] = Field(None, exclude=True)
    """A binary tensor's bytes. The parser sets it, whatever the JSON says."""

    @property
    def n_bytes(self) -> int | None:
        return self.parameters.binary_data_size if self.parameters else None


class OutputParameters(_Lenient):
    binary_data: StrictBool | None = None
    classification: Literal[0] = 0
    """Triton's classification extension is not supported."""
    shared_memory_region: None = None
    """Shared memory is not supported."""


class RequestedOutput(_Lenient):
    name: str
    parameters: OutputParameters | None = None


class RequestParameters(_Lenient):
    binary_data_output: StrictBool = False
    """Whether to return the outputs as binary tensors. An output's own `binary_data` overrides this."""


class InferenceRequest(_Lenient):
    model_config = ConfigDict(json_schema_extra={"examples": [{"id": "42", "inputs": _EXAMPLE_INPUTS}]})

    id: str | None = None
    """An id for the request, which the response repeats."""
    parameters: RequestParameters | None = None
    inputs: list[InputTensor] = Field(min_length=1, max_length=_MAX_TENSORS, fail_fast=True)
    """A tensor for each feature, under its name, or one matrix with the features in the model's order."""
    outputs: list[RequestedOutput] | None = Field(None, max_length=_MAX_TENSORS, fail_fast=True)
    """The outputs to return. By default, all are returned."""

    @property
    def n_rows(self) -> int:
        return self.inputs[0].shape[0]


class TensorMetadata(ResponseBody):
    name: str
    datatype: Datatype
    shape: list[int]
    """-1 stands for the number of rows."""
    parameters: Parameters


class OutputTensor(TensorMetadata):
    shape: list[int]
    data: list[float] | list[str] = Field(default_factory=list[float])
    """The values as a flat list in row-major order. It is absent from a binary tensor."""


class InferenceResponse(ResponseBody):
    model_name: str
    model_version: str
    id: str
    """The request's `id`, or else its `X-Request-ID`."""
    parameters: Parameters
    """`model_id` names the model that scored."""
    outputs: list[OutputTensor]


class ModelMetadata(ResponseBody):
    name: str
    versions: list[str]
    """A list that holds only the version being described."""
    platform: str
    inputs: list[TensorMetadata]
    outputs: list[TensorMetadata]


class ServerMetadata(ResponseBody):
    name: str
    version: str
    extensions: list[str]


class ServerLive(ResponseBody):
    live: bool


class ServerReady(ServerLive):
    ready: bool


class ModelReady(ResponseBody):
    name: str
    ready: bool


class ProtocolError(ResponseBody):
    error: str
    """What went wrong, and how to fix it."""
