"""Eight floats that kernels add, subtract, multiply and divide as one value, in vector registers."""

import operator
from collections.abc import Callable
from typing import Any, cast

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, overload, register_model

from app.engine.jit import Floats

N_LANES = 8
Lanes = Any

_VECTOR = ir.VectorType(ir.DoubleType(), N_LANES)


class _LanesType(types.Type):  # type: ignore[misc]
    pass


_TYPE = _LanesType("lanes")
register_model(_LanesType)(lambda manager, of: models.PrimitiveModel(manager, of, _VECTOR))


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return builder.gep(builder.bitcast(data, _VECTOR.as_pointer()), [arguments[1]])


def _load(typing_context: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=8)

    return _TYPE(array, types.intp), generate


def _store(typing_context: Any, array: Any, index: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, signature, arguments), align=8)

    return types.void(array, types.intp, _TYPE), generate


# Both take a contiguous array as a list of Lanes.
load_lanes = cast(Callable[[Floats, int], Lanes], intrinsic(_load))
store_lanes = cast(Callable[[Floats, int, Lanes], None], intrinsic(_store))


def _in_every_lane(builder: Any, value: Any) -> Any:
    if value.type == _VECTOR:
        return value
    first = builder.insert_element(_VECTOR(None), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), N_LANES)(None))


def _either(typing_context: Any, condition: Any, lanes: Any, number: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        mask = builder.sext(arguments[0], ir.IntType(N_LANES))
        mask = builder.bitcast(mask, ir.VectorType(ir.IntType(1), N_LANES))
        return builder.select(mask, arguments[1], _in_every_lane(builder, arguments[2]))

    return _TYPE(types.boolean, _TYPE, types.float64), generate


# The Lanes if the condition holds, and else the number in every lane, with no branch.
either = cast(Callable[[Any, Lanes, float], Lanes], intrinsic(_either))


def _define(operation: Callable[[Any, Any], Any], instruction: str) -> None:
    """Let `operation` take two Lanes, or Lanes and a number."""

    def apply(typing_context: Any, left: Any, right: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return getattr(builder, instruction)(*(_in_every_lane(builder, value) for value in arguments))

        return _TYPE(*(side if side == _TYPE else types.float64 for side in (left, right))), generate

    compiled = intrinsic(apply)

    def choose(left: Any, right: Any) -> Any:
        return (lambda left, right: compiled(left, right)) if _TYPE in (left, right) else None

    overload(operation, strict=False, inline="always")(choose)


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")
