"""Vector instructions on 64 bytes at a time, whose result is a 64-bit mask with a bit for each byte."""

from collections.abc import Callable
from typing import Any, cast

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from app.engine.arrays import UInt8Array
from app.engine.compiled.intrinsics import broadcast, element_address

MASK_BITS = 64

_BYTES = ir.VectorType(ir.IntType(8), MASK_BITS)
_WORDS = ir.VectorType(ir.IntType(32), MASK_BITS)
_FLAGS = ir.VectorType(ir.IntType(1), MASK_BITS)


def _load_less(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Emit the 64 bytes at `array[position]`, less the third argument. The subtraction wraps around."""
    line = builder.load(element_address(context, builder, signature, arguments, _BYTES), align=1)
    return builder.sub(line, broadcast(builder, arguments[2], _BYTES))


def _bytes_in_range(typing_context: Any, array: Any, position: Any, first: Any, span: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        offsets = _load_less(context, builder, signature, arguments)
        is_inside = builder.icmp_unsigned("<=", offsets, broadcast(builder, arguments[3], _BYTES))
        return builder.bitcast(is_inside, ir.IntType(MASK_BITS))

    return types.uint64(array, types.uint64, types.uint8, types.uint8), generate


def _bytes_in_set(typing_context: Any, array: Any, position: Any, first: Any, members: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        offsets, last = _load_less(context, builder, signature, arguments), _BYTES([31] * MASK_BITS)
        shifts = builder.zext(builder.and_(offsets, last), _WORDS)
        is_member = builder.trunc(builder.lshr(broadcast(builder, arguments[3], _WORDS), shifts), _FLAGS)
        is_member = builder.and_(is_member, builder.icmp_unsigned("<=", offsets, last))
        return builder.bitcast(is_member, ir.IntType(MASK_BITS))

    return types.uint64(array, types.uint64, types.uint8, types.uint32), generate


def _set_bytes(typing_context: Any, array: Any, position: Any, mask: Any, byte: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = element_address(context, builder, signature, arguments, _BYTES)
        new, old = broadcast(builder, arguments[3], _BYTES), builder.load(address, align=1)
        builder.store(builder.select(builder.bitcast(arguments[2], _FLAGS), new, old), address, align=1)

    return types.void(array, types.uint64, types.uint64, types.uint8), generate


# Each acts on array[position : position + 64].
# bytes_in_range(array, position, first, span) marks the bytes from `first` to `first + span`.
bytes_in_range = cast(Callable[[UInt8Array, int, int, int], int], intrinsic(_bytes_in_range))
# bytes_in_set(array, position, first, members) marks each byte `first + k` for which `members` has bit k.
bytes_in_set = cast(Callable[[UInt8Array, int, int, int], int], intrinsic(_bytes_in_set))
# set_bytes(array, position, mask, byte) overwrites the marked bytes.
set_bytes = cast(Callable[[UInt8Array, int, int, int], None], intrinsic(_set_bytes))
