"""What compiled code needs to handle text, and numba has no word for."""

from collections.abc import Callable
from typing import Any, cast

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from app.engine.jit import Bytes
from app.engine.machine import in_every_lane


def _places_of(typing_context: Any, text: Any, byte: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        line = ir.VectorType(ir.IntType(8), 64)
        start = context.make_array(text)(context, builder, arguments[0]).data
        found = builder.load(builder.bitcast(start, line.as_pointer()), align=1)
        is_equal = builder.icmp_unsigned("==", found, in_every_lane(builder, arguments[1], line))
        return builder.bitcast(is_equal, ir.IntType(64))

    return types.uint64(text, types.uint8), generate


def _copy_bytes(typing_context: Any, source: Any, target: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        read = context.make_array(source)(context, builder, arguments[0])
        written = context.make_array(target)(context, builder, arguments[1])
        cgutils.raw_memcpy(builder, written.data, read.data, read.nitems, 1)

    return types.void(source, target), generate


def _spelled(typing_context: Any, text: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        content = np.frombuffer(text.literal_value.encode(), np.uint8)
        return context.make_constant_array(builder, signature.return_type, content)

    return types.Array(types.uint8, 1, "C", readonly=True)(text), generate


# A bit for each of text[:64] that is the byte.
places_of = cast(Callable[[Bytes, int], int], intrinsic(_places_of))
# Copies all of the first array to the start of the second.
copy_bytes = cast(Callable[[Bytes, Bytes], None], intrinsic(_copy_bytes))
# The bytes of a literal string.
spelled = cast(Callable[[str], Bytes], intrinsic(prefer_literal=True)(_spelled))
