"""`Lanes`, a SIMD vector of eight floats that kernels compute with as one value."""

import itertools
import operator
from collections.abc import Callable, Sequence
from typing import Any, cast

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

from app.engine.arrays import FloatArray, UInt32Array
from app.engine.compiled.intrinsics import broadcast, element_address

N_LANES = 8
Lanes = Any

_VECTOR = ir.VectorType(ir.DoubleType(), N_LANES)
_FOUR_FLOATS = ir.VectorType(ir.DoubleType(), 4)
_WORD = ir.IntType(64)
_WORDS = ir.VectorType(_WORD, N_LANES)
_MASK = ir.IntType(N_LANES)


class _LanesType(types.Type):  # type: ignore[misc]
    pass


_TYPE = _LanesType("lanes")
register_model(_LanesType)(lambda manager, of: models.PrimitiveModel(manager, of, _VECTOR))


def _lanes_address(context: Any, builder: Any, signature: Any, arguments: Any, of: Any = None) -> Any:
    """Emit a pointer to the array's group of eight with this index, which are the first two arguments."""
    eight = of or ir.VectorType(context.get_data_type(signature.args[0].dtype), N_LANES)
    first = element_address(context, builder, signature, [arguments[0], _WORD(0)], eight)
    return builder.gep(first, [arguments[1]])


def _load(typing_context: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        eight = builder.load(_lanes_address(context, builder, signature, arguments), align=8)
        return eight if array.dtype == types.float64 else builder.uitofp(eight, _VECTOR)

    return _TYPE(array, types.intp), generate


def _store(typing_context: Any, array: Any, index: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _lanes_address(context, builder, signature, arguments), align=8)

    return types.void(array, types.intp, _TYPE), generate


def _zero(typing_context: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _lanes_address(context, builder, signature, arguments)
        builder.store(address.type.pointee(None), address, align=8)

    return types.void(array, types.intp), generate


# These index a contiguous array in groups of eight. An array of counts can be loaded and zeroed too.
load_lanes = cast(Callable[[Any, int], Lanes], intrinsic(_load))
store_lanes = cast(Callable[[FloatArray, int, Lanes], None], intrinsic(_store))
zero_lanes = cast(Callable[[Any, int], None], intrinsic(_zero))


def _as_lanes(builder: Any, value: Any) -> Any:
    return value if value.type == _VECTOR else broadcast(builder, value, _VECTOR)


def _lanes_or_float(*given: Any) -> list[Any]:
    return [each if each == _TYPE else types.float64 for each in given]


def _select(typing_context: Any, condition: Any, first: Any, second: Any) -> Any:
    result = _TYPE if _TYPE in (first, second) else types.float64

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if result != _TYPE:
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
                partners = _shuffle(builder, value, value, [lane ^ distance for lane in range(N_LANES)])
                value = combine(builder, value, partners)
            return builder.extract_element(value, ir.IntType(32)(0))

        return types.float64(_TYPE), generate

    return cast(Callable[[Lanes], float], intrinsic(apply))


def _shuffle(builder: Any, first: Any, second: Any, lanes: Sequence[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(ir.IntType(32), len(lanes))(list(lanes)))


def _gather_prefix_sums(typing_context: Any, running: Any, quads: Any, indices: Any, start: Any) -> Any:
    quad, scan = (_FOUR_FLOATS, _scan_floats) if quads.dtype == types.float64 else (_WORD, _scan_counts)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        sum_at, quads_at, indices_at = (
            context.make_array(kind)(context, builder, array).data
            for kind, array in zip(signature.args[:3], arguments, strict=False)
        )
        sum_at, quads_at = (builder.bitcast(each, quad.as_pointer()) for each in (sum_at, quads_at))
        addends = []
        for lane in range(N_LANES):
            index = builder.load(builder.gep(indices_at, [builder.add(arguments[3], _WORD(lane))]))
            addends.append(builder.load(builder.gep(quads_at, [builder.zext(index, _WORD)]), align=8))
        last, entries = scan(builder, builder.load(sum_at, align=8), addends)
        builder.store(last, sum_at, align=8)
        return context.make_tuple(builder, signature.return_type, entries)

    return types.UniTuple(_TYPE, 4)(running, quads, indices, types.intp), generate


def _scan_floats(builder: Any, first: Any, addends: list[Any]) -> tuple[Any, list[Any]]:
    """Emit the final sum, and the exclusive prefix sums as one vector for each of the four entries."""
    *sums, last = itertools.accumulate(addends, builder.fadd, initial=first)
    while len(sums) > 2:
        pairs = zip(sums[::2], sums[1::2], strict=True)
        sums = [_shuffle(builder, low, high, range(2 * low.type.count)) for low, high in pairs]
    return last, [_shuffle(builder, sums[0], sums[1], range(entry, 4 * N_LANES, 4)) for entry in range(4)]


def _scan_counts(builder: Any, first: Any, addends: list[Any]) -> tuple[Any, list[Any]]:
    """Emit the same as `_scan_floats` for 16-bit counts. Four are one integer, so one addition serves all."""
    *sums, last = itertools.accumulate(addends, builder.add, initial=first)
    words = _WORDS(None)
    for lane, word in enumerate(sums):
        words = builder.insert_element(words, word, _WORD(lane))
    shifted = (builder.lshr(words, _WORDS([16 * entry] * N_LANES)) for entry in range(4))
    return last, [builder.sitofp(builder.and_(each, _WORDS([0xFFFF] * N_LANES)), _VECTOR) for each in shifted]


def _nonzero_mask(typing_context: Any, words: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        scan = builder.load(_lanes_address(context, builder, signature, arguments, _WORDS), align=8)
        return builder.bitcast(builder.icmp_unsigned("!=", scan, _WORDS(None)), _MASK)

    return types.uint8(words, types.intp), generate


# Returns a bit for each 64-bit integer that is not 0, in the array's group of eight with this index.
nonzero_mask = cast(Callable[[Any, int], int], intrinsic(_nonzero_mask))
# select(condition, a, b) is a where the condition holds and b elsewhere, with no branch. a and b may be
# numbers. The condition is one boolean, or the mask that a comparison of Lanes gives.
select = cast(Callable[[Any, Lanes, Lanes], Lanes], intrinsic(_select))
reduce_sum = _reduction(lambda builder, a, b: builder.fadd(a, b))
reduce_max = _reduction(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))
reduce_min = _reduction(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))
# gather_prefix_sums(running, quads, indices, start) views `quads` as [n, 4] floats or counts, and adds the
# rows indices[start : start + 8] to the four `running` sums in turn. For each of the four, it returns Lanes
# with the sum before each addition.
gather_prefix_sums = cast(
    Callable[[FloatArray, Any, UInt32Array, int], tuple[Lanes, ...]], intrinsic(_gather_prefix_sums)
)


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
        return (lambda left, right: compiled(left, right)) if _TYPE in (left, right) else None

    overload(operation, strict=False, inline="always")(choose)


def _comparison(sign: str) -> Callable[[Any, Any, Any], Any]:
    return lambda builder, left, right: builder.fcmp_ordered(sign, left, right)


def _log(typing_context: Any, values: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind, name = arguments[0].type, "llvm.log.v8f64" if values == _TYPE else "llvm.log.f64"
        function = cgutils.get_or_insert_function(builder.module, ir.FunctionType(kind, [kind]), name)
        return builder.call(function, arguments)

    (kind,) = _lanes_or_float(values)
    return kind(kind), generate


log = cast(Callable[[Lanes], Lanes], intrinsic(_log))  # of Lanes or of a number

_overload_operator(operator.add, _TYPE, ir.IRBuilder.fadd)
_overload_operator(operator.sub, _TYPE, ir.IRBuilder.fsub)
_overload_operator(operator.mul, _TYPE, ir.IRBuilder.fmul)
_overload_operator(operator.truediv, _TYPE, ir.IRBuilder.fdiv)
_overload_operator(operator.gt, types.uint8, _comparison(">"))
_overload_operator(operator.ge, types.uint8, _comparison(">="))
_overload_operator(operator.eq, types.uint8, _comparison("=="))
