"""Vector instructions on eight 64-bit integers (words) at a time, and the ranking of 64 bytes."""

from collections.abc import Callable
from typing import Any, cast

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from app.engine.arrays import FloatArray, Int64Array, UInt8Array
from app.engine.compiled.intrinsics import broadcast, element_address
from app.engine.compiled.simd import LANES_TYPE, N_LANES, Lanes, shuffle

N_RANKED = 64

_WORD = ir.IntType(64)
_WORDS = ir.VectorType(_WORD, N_LANES)
_FLOATS = ir.VectorType(ir.DoubleType(), N_LANES)
_BYTES = ir.VectorType(ir.IntType(8), N_RANKED)


def _emit_no_unroll(builder: Any) -> None:
    builder.asm(ir.FunctionType(ir.VoidType(), []), "", "", [], side_effect=True)


def _no_unroll(typing_context: Any) -> Any:
    return types.void(), lambda context, builder, signature, arguments: _emit_no_unroll(builder)


def _load_words(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.load(element_address(context, builder, signature, arguments, _WORDS), align=8)


def _load_field(typing_context: Any, array: Any, position: Any, addend: Any, mask: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        addends, masks = (broadcast(builder, each, _WORDS) for each in arguments[2:])
        sums = builder.add(_load_words(context, builder, signature, arguments), addends)
        return builder.sitofp(builder.and_(sums, masks), _FLOATS)

    return LANES_TYPE(array, types.uint64, types.int64, types.int64), generate


def _load_float_bits(typing_context: Any, array: Any, position: Any, mask: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        words = _load_words(context, builder, signature, arguments)
        return builder.bitcast(builder.and_(words, broadcast(builder, arguments[2], _WORDS)), _FLOATS)

    return LANES_TYPE(array, types.uint64, types.int64), generate


def _store_field(typing_context: Any, array: Any, position: Any, lanes: Any, mask: Any, bits: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        masks, others = (broadcast(builder, each, _WORDS) for each in arguments[3:])
        words = builder.or_(builder.and_(builder.fptosi(arguments[2], _WORDS), masks), others)
        builder.store(words, element_address(context, builder, signature, arguments, _WORDS), align=8)

    return types.void(array, types.uint64, LANES_TYPE, types.int64, types.int64), generate


def _fill_eight(typing_context: Any, array: Any, position: Any, word: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = element_address(context, builder, signature, arguments, _WORDS)
        builder.store(broadcast(builder, arguments[2], _WORDS), address, align=8)

    return types.void(array, types.uint64, types.int64), generate


def _store_distinct(typing_context: Any, array: Any, position: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        positions = builder.add(broadcast(builder, arguments[1], _WORDS), _WORDS(list(range(N_LANES))))
        high = builder.and_(builder.bitcast(arguments[2], _WORDS), _WORDS([~255] * N_LANES))
        words = builder.or_(high, builder.and_(positions, _WORDS([255] * N_LANES)))
        builder.store(words, element_address(context, builder, signature, arguments, _WORDS), align=8)

    return types.void(array, types.uint64, LANES_TYPE), generate


def _copy_to_both(
    typing_context: Any, array: Any, position: Any, order: Any, out: Any, first: Any, second: Any
) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        entry = ir.IntType(array.dtype.bitwidth)
        kind = ir.VectorType(entry, N_LANES)
        eight = builder.load(element_address(context, builder, signature, arguments, kind), align=4)
        order = builder.bitcast(arguments[2], ir.VectorType(ir.IntType(8), N_LANES))
        lanes = builder.zext(order, ir.VectorType(ir.IntType(32), N_LANES))
        ordered = kind(None)
        for lane in map(_WORD, range(N_LANES)):  # LLVM makes one permutation of this
            chosen = builder.extract_element(eight, builder.extract_element(lanes, lane))
            ordered = builder.insert_element(ordered, chosen, lane)
        for target in arguments[4:]:
            address = element_address(context, builder, signature, [arguments[3], target], kind)
            builder.store(ordered, address, align=4)

    return types.void(array, types.uint64, types.uint64, array, types.uint64, types.uint64), generate


def _move_prefix_sums(
    typing_context: Any, array: Any, source: Any, target: Any, addends: Any, size: Any
) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        zeros = _WORDS(None)
        carry = cgutils.alloca_once_value(builder, zeros)
        with cgutils.for_range_slice(builder, _WORD(0), arguments[4], _WORD(N_LANES)) as (step, _):
            _emit_no_unroll(builder)
            source_at, target_at, addends_at = (
                element_address(context, builder, signature, [arguments[0], builder.add(at, step)], _WORDS)
                for at in arguments[1:4]
            )
            sums, before = builder.load(source_at, align=8), builder.load(carry)
            builder.store(zeros, source_at, align=8)
            for shift in (1, 2, 4):
                shifted = shuffle(builder, zeros, sums, range(N_LANES - shift, 2 * N_LANES - shift))
                sums = builder.add(sums, shifted)
            builder.store(builder.add(before, shuffle(builder, sums, sums, [N_LANES - 1] * N_LANES)), carry)
            others = builder.add(before, builder.load(addends_at, align=8))
            builder.store(builder.add(sums, others), target_at, align=8)

    return types.void(array, *[types.int64] * 4), generate


def _rank_bytes(typing_context: Any, array: Any, source: Any, target: Any, count: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        first, target_at = (
            element_address(context, builder, signature, [arguments[0], at], of)
            for at, of in zip(arguments[1:3], (_BYTES.element, _BYTES), strict=True)
        )
        values = builder.load(builder.bitcast(first, _BYTES.as_pointer()), align=1)
        ranks = cgutils.alloca_once_value(builder, _BYTES(None))
        with cgutils.for_range(builder, arguments[3]) as loop:
            _emit_no_unroll(builder)
            other = broadcast(builder, builder.load(builder.gep(first, [loop.index])), _BYTES)
            is_above = builder.zext(builder.icmp_unsigned(">", values, other), _BYTES)
            builder.store(builder.add(builder.load(ranks), is_above), ranks)
        builder.store(builder.load(ranks), target_at, align=1)

    return types.void(array, *[types.int64] * 3), generate


# Keeps the loop around it from being unrolled. A short loop that is unrolled has more branches to mispredict.
no_unroll = cast(Callable[[], None], intrinsic(_no_unroll))
# These five act on array[position : position + 8].
# load_field(array, position, addend, mask) returns `(word + addend) & mask` for each word, as a number.
load_field = cast(Callable[[Int64Array, int, int, int], Lanes], intrinsic(_load_field))
# load_float_bits(array, position, mask) returns the floats whose bits are `word & mask`.
load_float_bits = cast(Callable[[Int64Array, int, int], Lanes], intrinsic(_load_float_bits))
# store_field(array, position, lanes, mask, bits) stores `int(lane) & mask | bits` for each lane.
store_field = cast(Callable[[Int64Array, int, Lanes, int, int], None], intrinsic(_store_field))
fill_eight = cast(Callable[[Int64Array, int, int], None], intrinsic(_fill_eight))
# Stores Lanes, each with its position as its lowest byte. Among 256 finite floats, no two are then equal.
store_distinct = cast(Callable[[FloatArray, int, Lanes], None], intrinsic(_store_distinct))
# copy_to_both(array, position, order, out, first, second) copies eight entries to two positions of `out`. The
# bytes of `order` say which entry comes first, second, and so on.
copy_to_both = cast(Callable[[Any, int, int, Any, int, int], None], intrinsic(_copy_to_both))
# move_prefix_sums(array, source, target, addends, size) takes three positions in the array. It writes the
# prefix sums of the words at `source`, plus the words at `addends`, to `target`, and zeroes the source.
# `size` is rounded up to a multiple of eight.
move_prefix_sums = cast(Callable[[Int64Array, int, int, int, int], None], intrinsic(_move_prefix_sums))
# rank_bytes(array, source, target, count) writes to `target`, for each of the N_RANKED bytes at `source`, how
# many of the first `count` of them are lower.
rank_bytes = cast(Callable[[UInt8Array, int, int, int], None], intrinsic(_rank_bytes))
