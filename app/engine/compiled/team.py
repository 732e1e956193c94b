"""A team of threads that share steps too short for Python to hand out, without leaving their kernel.

The leader announces a step, which has as many parts as the team has members. Each member claims its own
part, and then any that is still unclaimed. So the leader never waits for a helper that has no core, only for
a part that is under way. A waiting thread spins for some tens of microseconds, and then sleeps.
"""

import platform
from collections.abc import Callable
from typing import Any, cast

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from app.engine.compiled.intrinsics import element_address
from app.engine.compiled.jit import inline, signed

Signals = NDArray[np.int64]
"""The number of the current step, and then for each part the last steps that claimed and that finished it."""

DISMISSED = -1
_SPACING = 16  # so that no two parts share a cache line
_MAX_SPINS = 3000
_SLEEP_STEP, _MAX_SLEEP = 10, 2000  # microseconds
_WORD = ir.IntType(64)


def _load(typing_context: Any, array: Any, position: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load_atomic(
            element_address(context, builder, signature, arguments, _WORD), "acquire", 8
        )

    return types.int64(array, types.int64), generate


def _store(typing_context: Any, array: Any, position: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = element_address(context, builder, signature, arguments, _WORD)
        builder.store_atomic(arguments[2], address, "release", 8)

    return types.void(array, types.int64, types.int64), generate


def _compare_and_swap(typing_context: Any, array: Any, position: Any, expected: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = element_address(context, builder, signature, arguments, _WORD)
        return builder.extract_value(builder.cmpxchg(address, *arguments[2:], "acq_rel", "acquire"), 1)

    return types.boolean(array, types.int64, types.int64, types.int64), generate


def _call(builder: Any, name: str, result: Any, *given: Any) -> None:
    kind = ir.FunctionType(result, [each.type for each in given])
    builder.call(cgutils.get_or_insert_function(builder.module, kind, name), given)


def _pause(typing_context: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        if platform.machine() == "x86_64":
            _call(builder, "llvm.x86.sse2.pause", ir.VoidType())

    return types.void(), generate


def _sleep(typing_context: Any, microseconds: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        _call(builder, "usleep", ir.IntType(32), arguments[0])

    return types.void(types.uint32), generate


load_acquire = cast(Callable[[Signals, int], int], intrinsic(_load))
store_release = cast(Callable[[Signals, int, int], None], intrinsic(_store))
compare_and_swap = cast(Callable[[Signals, int, int, int], bool], intrinsic(_compare_and_swap))
pause = cast(Callable[[], None], intrinsic(_pause))
sleep = cast(Callable[[int], None], intrinsic(_sleep))


def make_signals(n_members: int) -> Signals:
    """Return the signals of a team that has taken no step."""
    return np.zeros((1 + n_members) * _SPACING, np.int64)


def dismiss(signals: Signals) -> None:
    """Make the helpers return. The leader must not be in a step."""
    signals[0] = DISMISSED


@inline
def wait(n_waits: int) -> None:
    """Let a moment pass, which is the longer the more have passed already."""
    if n_waits <= _MAX_SPINS:
        pause()
    else:
        sleep(min(_SLEEP_STEP * (n_waits - _MAX_SPINS), _MAX_SLEEP))


@inline
def team_size(signals: Signals) -> int:
    return len(signals) // _SPACING - 1


@inline
def announce_step(signals: Signals) -> int:
    """Start the next step and return its number. The helpers see all that the leader wrote before."""
    step = int(signals[0] + 1)
    store_release(signals, 0, step)
    return step


@inline
def await_step(signals: Signals, previous: int) -> int:
    """Return the number of a step after `previous` once there is one, or DISMISSED."""
    n_waits = signed(0)
    while load_acquire(signals, 0) == previous:
        n_waits += 1
        wait(n_waits)
    return load_acquire(signals, 0)


@inline
def claim_part(signals: Signals, step: int, part: int) -> bool:
    """Return whether the caller is the one to do this part of the step."""
    claimed = (1 + part) * _SPACING
    return load_acquire(signals, claimed) == step - 1 and compare_and_swap(signals, claimed, step - 1, step)


@inline
def finish_part(signals: Signals, step: int, part: int) -> None:
    store_release(signals, (1 + part) * _SPACING + 1, step)


@inline
def await_parts(signals: Signals, step: int) -> None:
    """Return once every part of the step is finished. The caller then sees all that they wrote."""
    n_waits = signed(0)
    for part in range(team_size(signals)):
        while load_acquire(signals, (1 + part) * _SPACING + 1) != step:
            n_waits += 1
            wait(n_waits)
