"""A small builder of ONNX graphs."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from onnx import AttributeProto, GraphProto, helper, numpy_helper

ML_DOMAIN = "ai.onnx.ml"
_ROWS = "rows"
_PIECE = 8192  # so many Python integers stay in the processor's cache


class Graph:
    """Each method returns the name of a value. The inputs' names are the user's, so all others avoid them."""

    def __init__(self, proto: GraphProto, input_names: Iterable[str]) -> None:
        """Everything is written straight into `proto`: protobuf would copy a message that is handed to it."""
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

    def side_by_side(self, columns: Sequence[str]) -> str:
        return self.apply("Concat", *columns, axis=1)

    def sum_rows(self, values: str, *, keepdims: bool = False) -> str:
        """Within each row, along the second axis."""
        return self.apply("ReduceSum", values, self.constant([1], np.int64), keepdims=int(keepdims))

    def _unused(self, name: str) -> str:
        while name in self._taken:
            name += "_"
        self._taken.add(name)
        return name


def _set_attribute(attribute: AttributeProto, name: str, value: Any) -> None:
    """An array is a list of integers. `make_attribute` would check them one by one."""
    if not isinstance(value, np.ndarray):
        attribute.CopyFrom(helper.make_attribute(name, value))
        return
    attribute.name, attribute.type = name, AttributeProto.INTS
    for start in range(0, len(value), _PIECE):
        attribute.ints.extend(value[start : start + _PIECE].astype(np.int64).tolist())
