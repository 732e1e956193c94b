"""A small builder of ONNX graphs."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from onnx import AttributeProto, GraphProto, helper, numpy_helper

ML_DOMAIN = "ai.onnx.ml"
_ROWS = "rows"
_CHUNK_LENGTH = 8192  # so many Python integers stay in the processor's cache


class Graph:
    """A builder whose methods add to a graph and return the name of the new value.

    The inputs are named after the user's features, so all generated names avoid those.
    """

    def __init__(self, proto: GraphProto, input_names: Iterable[str]) -> None:
        """Build directly in `proto`, because protobuf would copy a finished graph that is handed to it."""
        self.proto = proto
        self._taken = set(input_names)

    def input(self, name: str, element_type: int, description: str) -> str:
        self.proto.input.append(helper.make_tensor_value_info(name, element_type, [_ROWS, 1], description))
        return name

    def output(self, name: str, value: str, element_type: int, width: int) -> None:
        name = self._unused(name)
        self.proto.node.append(helper.make_node("Identity", [value], [name]))
        self.proto.output.append(helper.make_tensor_value_info(name, element_type, [_ROWS, width]))

    def constant(self, values: ArrayLike, dtype: type = np.float64) -> str:
        name = self._unused(f"constant_{len(self.proto.initializer)}")
        self.proto.initializer.add().CopyFrom(numpy_helper.from_array(np.asarray(values, dtype), name))
        return name

    def apply(self, operator: str, *inputs: str, domain: str = "", **attributes: Any) -> str:
        name = self._unused(f"{operator}_{len(self.proto.node)}")
        node = self.proto.node.add(op_type=operator, domain=domain, input=inputs, output=[name])
        for key, value in attributes.items():
            _set_attribute(node.attribute.add(), key, value)
        return name

    def concat_columns(self, columns: Sequence[str]) -> str:
        return self.apply("Concat", *columns, axis=1)

    def sum_rows(self, values: str, *, keepdims: bool = False) -> str:
        """Add a node that sums along the second axis."""
        return self.apply("ReduceSum", values, self.constant([1], np.int64), keepdims=int(keepdims))

    def _unused(self, name: str) -> str:
        while name in self._taken:
            name += "_"
        self._taken.add(name)
        return name


def _set_attribute(attribute: AttributeProto, name: str, value: Any) -> None:
    """Set an attribute. An array becomes a list of integers, without `make_attribute`'s slow checks."""
    if not isinstance(value, np.ndarray):
        attribute.CopyFrom(helper.make_attribute(name, value))
        return
    attribute.name, attribute.type = name, AttributeProto.INTS
    for start in range(0, len(value), _CHUNK_LENGTH):
        attribute.ints.extend(value[start : start + _CHUNK_LENGTH].astype(np.int64).tolist())
