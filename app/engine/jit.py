"""How the engine's loops are compiled.

Compiled code allocates nothing: plain Python makes the arrays and passes them in. That lets numba drop
reference counting, so small functions over named tuples of arrays cost nothing once inlined.
"""

import hashlib
import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.extending import overload
from numpy.typing import NDArray

Function = TypeVar("Function", bound=Callable[..., Any])

Floats = NDArray[np.float64]
Ints = NDArray[np.int32]
Indices = NDArray[np.uint32]
Bytes = NDArray[np.uint8]
Bits = NDArray[np.uint64]
Flags = NDArray[np.bool_]

# An index known to be unsigned spares numba's test for negative ones.
unsigned = cast(Callable[[Any], int], np.uint64)

_LARGE_PIECE = 400  # basic blocks


class _PieceLibrary(JITCodeLibrary):  # type: ignore[misc]
    """A piece runs only inside a kernel, so it needs no machine code of its own.

    A large one is also left for that kernel to optimise. Together that saves a third of the first start.
    """

    codegen = SimpleNamespace(set_env=lambda name, environment: None)

    def _optimize_final_module(self) -> None:
        if sum(len(list(function.blocks)) for function in self._final_module.functions) < _LARGE_PIECE:
            super()._optimize_final_module()

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _PieceCompiler(Compiler):  # type: ignore[misc]
    def compile_extra(self, function: Callable[..., Any]) -> Any:
        self.state.library = _PieceLibrary(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)


_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_PIECE = {**_OPTIONS, "no_cpython_wrapper": True, "pipeline_class": _PieceCompiler}
_INLINED = {**_PIECE, "forceinline": True}
_VARIANTS: dict[tuple[Any, Any], Any] = {}


def kernel(function: Function) -> Function:
    """Compile an entry point that Python calls. It runs without the GIL and is cached on disk."""
    dispatcher = numba.njit(function, cache=True, **_OPTIONS)
    # numba watches only the kernel's own file, and would keep a stale copy of what it inlined from others.
    # It checks the version before it unpickles the cache's index, which may name types that are gone.
    dispatcher._cache._cache_file._version += _source_digest(Path(function.__code__.co_filename))
    return cast(Function, dispatcher)


def inline(function: Function) -> Function:
    """Compile a piece of a kernel. Only compiled code can call it."""
    return cast(Function, numba.njit(function, fastmath=False, **_INLINED))


def shared(function: Function) -> Function:
    """Like `inline`, for a large piece that several places call: it is compiled once."""
    return cast(Function, numba.njit(function, **_PIECE))


def inline_sums(function: Function) -> Function:
    """Like `inline`, but sums may be regrouped into vector lanes. NaN keeps its meaning."""
    return cast(Function, numba.njit(function, fastmath={"reassoc"}, **_INLINED))


def inline_by_type(function: Function) -> Function:
    """Like `inline`, for a piece that has a `variant` for some kind of named tuple."""

    def choose(*arguments: Any) -> Any:
        kinds = (getattr(argument, "instance_class", None) for argument in arguments)
        return next((_VARIANTS[function, kind] for kind in kinds if (function, kind) in _VARIANTS), function)

    overload(function, jit_options={**_INLINED, "fastmath": False}, strict=False)(choose)
    return function


def variant(of: Callable[..., Any], kind: type) -> Callable[[Function], Function]:
    """Compile this in place of `of` wherever one of its arguments is a `kind`."""
    return lambda function: _VARIANTS.setdefault((of, kind), function)


@cache
def _source_digest(path: Path) -> str:
    """A digest of an engine module and of every engine module that it imports."""
    source = path.read_bytes()
    digest = hashlib.sha256(source)
    for module in re.findall(rb"^from app\.engine\.([\w.]+) import", source, re.MULTILINE):
        imported = Path(__file__).parent.joinpath(*module.decode().split(".")).with_suffix(".py")
        digest.update(_source_digest(imported).encode())
    return digest.hexdigest()
