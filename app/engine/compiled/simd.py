"""`Lanes`, a SIMD vector of eight floats that kernels compute with as one value."""

import operator
from collections.abc import Callable, Sequence
from typing import Any, cast

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

from app.engine.arrays import FloatArray
from app.engine.compiled.intrinsics import broadcast, element_address

N_LANES = 8
Lanes = Any

_VECTOR = ir.VectorType(ir.DoubleType(), N_LANES)
_WORD = ir.IntType(64)
_MASK = ir.IntType(N_LANES)


class _LanesType(types.Type):  # type: ignore[misc]
    pass


LANES_TYPE = _LanesType("lanes")
register_model(_LanesType)(lambda manager, of: models.PrimitiveModel(manager, of, _VECTOR))


def _lanes_address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Emit a pointer to the array's group of eight with this index, which are the first two arguments."""
    first = element_address(context, builder, signature, [arguments[0], _WORD(0)], _VECTOR)
    return builder.gep(first, [arguments[1]])


def _load(typing_context: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_lanes_address(context, builder, signature, arguments), align=8)

    return LANES_TYPE(array, types.intp), generate


def _store(typing_context: Any, array: Any, index: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _lanes_address(context, builder, signature, arguments), align=8)

    return types.void(array, types.intp, LANES_TYPE), generate


def _zero(typing_context: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _lanes_address(context, builder, signature, arguments)
        builder.store(address.type.pointee(None), address, align=8)

    return types.void(array, types.intp), generate


# These index a contiguous array in groups of eight.
load_lanes = cast(Callable[[Any, int], Lanes], intrinsic(_load))
store_lanes = cast(Callable[[FloatArray, int, Lanes], None], intrinsic(_store))
zero_lanes = cast(Callable[[Any, int], None], intrinsic(_zero))


def _as_lanes(builder: Any, value: Any) -> Any:
    return value if value.type == _VECTOR else broadcast(builder, value, _VECTOR)


def _lanes_or_float(*given: Any) -> list[Any]:
    return [each if each == LANES_TYPE else types.float64 for each in given]


def _select(typing_context: Any, condition: Any, first: Any, second: Any) -> Any:
    result = LANES_TYPE if LANES_TYPE in (first, second) else types.float64

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if result != LANES_TYPE:
            return builder.select(*arguments)
        bits = builder.sext(arguments[0], _MASK) if condition == types.boolean else arguments[0]
        mask = builder.bitcast(bits, ir.VectorType(ir.IntType(1), N_LANES))
        return builder.select(mask, *(_as_lanes(builder, value) for value in arguments[1:]))

    mask_type = condition if condition == types.boolean else types.uint8
    return result(mask_type, *_lanes_or_float(first, second)), generate


def _reduction(combine: Callable[[Any, Any, Any], Any]) -> Callable[[Lanes], float]:
    def apply(typing_context: Any, lanes: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            value = arguments[0]
            for distance in (4, 2, 1):
                partners = shuffle(builder, value, value, [lane ^ distance for lane in range(N_LANES)])
                value = combine(builder, value, partners)
            return builder.extract_element(value, ir.IntType(32)(0))

        return types.float64(LANES_TYPE), generate

    return cast(Callable[[Lanes], float], intrinsic(apply))


def shuffle(builder: Any, first: Any, second: Any, lanes: Sequence[int]) -> Any:
    """Emit a vector of the chosen lanes of two vectors. The second's are numbered after the first's."""
    return builder.shuffle_vector(first, second, ir.VectorType(ir.IntType(32), len(lanes))(list(lanes)))


def _lane_numbers(typing_context: Any) -> Any:
    return LANES_TYPE(), lambda *_: _VECTOR([float(lane) for lane in range(N_LANES)])


lane_numbers = cast(Callable[[], Lanes], intrinsic(_lane_numbers))  # 0 to 7
# select(condition, a, b) is a where the condition holds and b elsewhere, with no branch. a and b may be
# numbers. The condition is one boolean, or the mask that a comparison of Lanes gives.
select = cast(Callable[[Any, Lanes, Lanes], Lanes], intrinsic(_select))
reduce_sum = _reduction(lambda builder, a, b: builder.fadd(a, b))
reduce_max = _reduction(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))
reduce_min = _reduction(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))


def _overload_operator(
    operation: Callable[[Any, Any], Any], result: Any, emit: Callable[[Any, Any, Any], Any]
) -> None:
    """Let `operation` take two Lanes, or Lanes and a number."""

    def apply(typing_context: Any, left: Any, right: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            value = emit(builder, *(_as_lanes(builder, value) for value in arguments))
            return builder.bitcast(value, context.get_value_type(result))

        return result(*_lanes_or_float(left, right)), generate

    compiled = intrinsic(apply)

    def choose(left: Any, right: Any) -> Any:
        return (lambda left, right: compiled(left, right)) if LANES_TYPE in (left, right) else None

    overload(operation, strict=False, inline="always")(choose)


def _comparison(sign: str) -> Callable[[Any, Any, Any], Any]:
    return lambda builder, left, right: builder.fcmp_ordered(sign, left, right)


def _log(typing_context: Any, values: Any) -> Any:
    """Call the C library. LLVM would hoist its own logarithm out of branches that are never taken."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind, result = ir.FunctionType(ir.DoubleType(), [ir.DoubleType()]), arguments[0]
        function = cgutils.get_or_insert_function(builder.module, kind, "log")
        function.attributes.add("nobuiltin")  # or LLVM would know it by its name
        if values != LANES_TYPE:
            return builder.call(function, arguments)
        for lane in map(ir.IntType(32), range(N_LANES)):
            logarithm = builder.call(function, [builder.extract_element(result, lane)])
            result = builder.insert_element(result, logarithm, lane)
        return result

    (kind,) = _lanes_or_float(values)
    return kind(kind), generate


log = cast(Callable[[Lanes], Lanes], intrinsic(_log))  # of Lanes or of a number

_overload_operator(operator.add, LANES_TYPE, ir.IRBuilder.fadd)
_overload_operator(operator.sub, LANES_TYPE, ir.IRBuilder.fsub)
_overload_operator(operator.mul, LANES_TYPE, ir.IRBuilder.fmul)
_overload_operator(operator.truediv, LANES_TYPE, ir.IRBuilder.fdiv)
_overload_operator(operator.gt, types.uint8, _comparison(">"))
_overload_operator(operator.ge, types.uint8, _comparison(">="))
_overload_operator(operator.eq, types.uint8, _comparison("=="))
