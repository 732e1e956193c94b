"""What compiled code needs to handle text, and numba has no word for."""

from collections.abc import Callable
from typing import Any, cast

from llvmlite import ir
from numba import types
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


# A bit for each of text[:64] that is the byte.
places_of = cast(Callable[[Bytes, int], int], intrinsic(_places_of))
