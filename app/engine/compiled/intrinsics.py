"""Machine instructions that numba does not expose: vector adds, bit counts, prefetches and byte searches."""

from collections.abc import Callable
from typing import Any, cast

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from app.engine.arrays import FloatArray, UInt8Array, UInt32Array
from app.engine.compiled.jit import inline

FourFloats = tuple[float, float, float, float]

_SIXTEEN_FLOATS = ir.VectorType(ir.DoubleType(), 16)


def broadcast(builder: Any, value: Any, vector: Any) -> Any:
    """Emit a vector of the LLVM type `vector` that holds `value` in every lane."""
    first = builder.insert_element(vector(None), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), vector.count)(None))


def element_address(context: Any, builder: Any, signature: Any, arguments: Any, of: Any) -> Any:
    """Emit a pointer of the LLVM type `of` to `array[position]`, which are the first two arguments."""
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return builder.bitcast(builder.gep(data, [arguments[1]]), of.as_pointer())


def _add_run(typing_context: Any, array: Any, position: Any, amounts: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        run = ir.VectorType(ir.DoubleType(), len(amounts))
        address, lanes = element_address(context, builder, signature, arguments, run), run(None)
        for lane in range(len(amounts)):
            amount = builder.extract_value(arguments[2], lane)
            lanes = builder.insert_element(lanes, amount, ir.IntType(32)(lane))
        builder.store(builder.fadd(builder.load(address, align=8), lanes), address, align=8)

    return types.void(array, types.uint64, types.UniTuple(types.float64, len(amounts))), generate


def _zero_four(typing_context: Any, array: Any, position: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        four = ir.VectorType(context.get_data_type(array.dtype), 4)
        builder.store(four(None), element_address(context, builder, signature, arguments, four), align=8)

    return types.void(array, types.uint64), generate


def _load_uint32(typing_context: Any, array: Any, position: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(element_address(context, builder, signature, arguments, ir.IntType(32)), align=1)

    return types.uint32(array, types.uint64), generate


def _count_of_sixteen(typing_context: Any, array: Any, position: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        run = builder.load(element_address(context, builder, signature, arguments, _SIXTEEN_FLOATS), align=8)
        at_most = builder.fcmp_ordered("<=", run, broadcast(builder, arguments[2], _SIXTEEN_FLOATS))
        return builder.ctpop(builder.zext(builder.bitcast(at_most, ir.IntType(16)), ir.IntType(64)))

    return types.uint64(array, types.uint64, types.float64), generate


def _store_eight(typing_context: Any, array: Any, position: Any, eight: Any, offset: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        narrow, wide = ir.VectorType(ir.IntType(8), 8), ir.VectorType(ir.IntType(32), 8)
        numbers = builder.zext(builder.bitcast(arguments[2], narrow), wide)
        numbers = builder.add(numbers, broadcast(builder, arguments[3], wide))
        builder.store(numbers, element_address(context, builder, signature, arguments, wide), align=4)

    return types.void(array, types.uint64, types.uint64, types.uint32), generate


def _count_bits(typing_context: Any, bits: Any) -> Any:
    return types.int64(types.uint64), lambda context, builder, signature, arguments: builder.ctpop(*arguments)


def _lowest_set_bit(typing_context: Any, bits: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], ir.IntType(1)(0))

    return types.uint64(types.uint64), generate


def _take_flags(typing_context: Any, array: Any, position: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        line = ir.VectorType(ir.IntType(8), 64)
        address = element_address(context, builder, signature, arguments, line)
        raised = builder.icmp_unsigned("!=", builder.load(address, align=1), line(None))
        builder.store(line(None), address, align=1)
        return builder.bitcast(raised, ir.IntType(64))

    return types.uint64(array, types.uint64), generate


def _prefetch(typing_context: Any, array: Any, position: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = element_address(context, builder, signature, arguments, ir.IntType(8))
        to_read, to_keep, is_data = map(ir.IntType(32), (0, 3, 1))
        kind = ir.FunctionType(ir.VoidType(), [address.type, *[ir.IntType(32)] * 3])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, to_read, to_keep, is_data])

    return types.void(array, types.uint64), generate


def _load_at(typing_context: Any, address: Any, position: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        words = builder.inttoptr(arguments[0], ir.IntType(64).as_pointer())
        return builder.load(builder.gep(words, [arguments[1]]))

    return types.uint64(types.uint64, types.uint64), generate


# Loads array[position], given the address of an array of 64-bit integers.
load_at = cast(Callable[[int, int], int], intrinsic(_load_at))
# Starts to bring array[position] into the cache, and does not wait. Past the array's end it does no harm.
prefetch = cast(Callable[[NDArray[Any], int], None], intrinsic(_prefetch))
# Loads the four bytes from array[position] on, aligned or not.
load_uint32 = cast(Callable[[UInt8Array, int], int], intrinsic(_load_uint32))
# Each acts on array[position : position + 4] with one vector instruction.
add_four = cast(Callable[[FloatArray, int, FourFloats], None], intrinsic(_add_run))
zero_four = cast(Callable[[Any, int], None], intrinsic(_zero_four))
# Likewise on array[position : position + 2].
add_two = cast(Callable[[FloatArray, int, tuple[float, float]], None], intrinsic(_add_run))
# Counts the entries of array[position : position + 16] that are at most the value.
count_of_sixteen = cast(Callable[[FloatArray, int, float], int], intrinsic(_count_of_sixteen))
# Returns a bit for each of array[position : position + 64] that is not 0, and zeroes them.
take_flags = cast(Callable[[UInt8Array, int], int], intrinsic(_take_flags))
# Writes each byte of a word, plus an offset, to array[position : position + 8].
store_eight = cast(Callable[[UInt32Array, int, Any, int], None], intrinsic(_store_eight))
count_bits = cast(Callable[[Any], int], intrinsic(_count_bits))
lowest_set_bit = cast(Callable[[Any], int], intrinsic(_lowest_set_bit))

# For each byte, a word whose bytes start with the numbers of its set bits.
_BIT_ORDER = np.argsort(~np.arange(256)[:, None] >> np.arange(8) & 1, kind="stable")
_SET_BITS = _BIT_ORDER.astype(np.uint8).view(np.uint64).ravel()


@inline
def list_set_bits(array: UInt32Array, position: int, byte: int, first: int) -> int:
    """Write the positions of a byte's set bits, plus `first`, and return how many there are.

    It always overwrites the eight entries from `array[position]` on.
    """
    store_eight(array, position, _SET_BITS[byte], first)
    return count_bits(byte)


def aligned_zeros(size: int) -> FloatArray:
    """Return zeros that start on a cache line, so that no `add_four` straddles two lines."""
    block = np.zeros(size + 8)
    start = -block.ctypes.data % 64 // 8
    return block[start : start + size]


def _match_byte(typing_context: Any, text: Any, byte: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        line = ir.VectorType(ir.IntType(8), 64)
        start = context.make_array(text)(context, builder, arguments[0]).data
        found = builder.load(builder.bitcast(start, line.as_pointer()), align=1)
        is_equal = builder.icmp_unsigned("==", found, broadcast(builder, arguments[1], line))
        return builder.bitcast(is_equal, ir.IntType(64))

    return types.uint64(text, types.uint8), generate


def _copy_bytes(typing_context: Any, source: Any, target: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        read = context.make_array(source)(context, builder, arguments[0])
        written = context.make_array(target)(context, builder, arguments[1])
        cgutils.raw_memcpy(builder, written.data, read.data, read.nitems, 1)

    return types.void(source, target), generate


def _literal_bytes(typing_context: Any, text: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        content = np.frombuffer(text.literal_value.encode(), np.uint8)
        return context.make_constant_array(builder, signature.return_type, content)

    return types.Array(types.uint8, 1, "C", readonly=True)(text), generate


# Returns a bit for each of text[:64] that equals the byte.
match_byte = cast(Callable[[UInt8Array, int], int], intrinsic(_match_byte))
# Copies all of the first array to the start of the second.
copy_bytes = cast(Callable[[UInt8Array, UInt8Array], None], intrinsic(_copy_bytes))
# Returns the bytes of a string literal as a constant array.
literal_bytes = cast(Callable[[str], UInt8Array], intrinsic(prefer_literal=True)(_literal_bytes))
