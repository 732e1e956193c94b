"""A loop over a tree's splits that tests a block of rows at once, and keeps the rows in vector registers."""

from collections.abc import Callable
from typing import Any, cast

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from app.engine.arrays import UInt8Array
from app.engine.compiled.intrinsics import broadcast

# Each split waits for the one before, so fewer rows would take as long.
BLOCK_ROWS = 256
SplitArray = NDArray[np.uint16]

_BLOCK, _INDEX = ir.VectorType(ir.IntType(8), BLOCK_ROWS), ir.IntType(64)


def _relabel_rows(typing_context: Any, splits: Any, bins: Any, labels: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        splits, bins, labels = (
            context.make_array(kind)(context, builder, array)
            for kind, array in zip(signature.args, arguments, strict=True)
        )
        columns = builder.bitcast(bins.data, _BLOCK.as_pointer())
        current = cgutils.alloca_once(builder, _BLOCK)
        builder.store(_BLOCK(None), current)
        with cgutils.for_range_slice(builder, _INDEX(0), splits.nitems, _INDEX(4)) as (start, _):
            column, *fields = (
                builder.load(builder.gep(splits.data, [builder.add(start, _INDEX(field))]))
                for field in range(4)
            )
            rank, old, new = (
                broadcast(builder, builder.trunc(each, _BLOCK.element), _BLOCK) for each in fields
            )
            values = builder.load(builder.gep(columns, [builder.zext(column, _INDEX)]), align=1)
            before = builder.load(current)
            moves = builder.and_(
                builder.icmp_unsigned(">=", values, rank), builder.icmp_unsigned("==", before, old)
            )
            builder.store(builder.select(moves, new, before), current)
        builder.store(builder.load(current), builder.bitcast(labels.data, _BLOCK.as_pointer()), align=1)

    return types.void(splits, bins, labels), generate


# relabel_rows(splits, bins, labels) starts each of a block's rows at the label 0. Then, for each (column,
# rank, old, new) in `splits`, a row with the label `old` gets `new` if bins[column, row] is at least `rank`.
relabel_rows = cast(Callable[[SplitArray, UInt8Array, UInt8Array], None], intrinsic(_relabel_rows))
