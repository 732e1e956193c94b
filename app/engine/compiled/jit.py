"""The decorators that compile functions: `kernel` for those that Python calls, the others for their helpers.

Compiled code allocates nothing: plain Python makes the arrays and passes them in. That lets numba drop
reference counting, so small functions over named tuples of arrays cost nothing once inlined.
"""

import importlib
import sys
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.extending import overload

from app.engine.compiled.cache import use_kernel_cache
from app.engine.compiled.helper_compiler import HelperCompiler

Function = TypeVar("Function", bound=Callable[..., Any])

# An index known to be unsigned spares numba's test for negative ones.
unsigned = cast(Callable[[Any], int], np.uint64)
# Arithmetic on a mix of signed and unsigned integers would give floats.
signed = cast(Callable[[Any], int], np.int64)

_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_HELPER = {**_OPTIONS, "no_cpython_wrapper": True, "pipeline_class": HelperCompiler}
_INLINED = {**_HELPER, "forceinline": True}
_SPECIALIZATIONS: dict[tuple[Any, Any], Any] = {}


def kernel(function: Function) -> Function:
    """Compile an entry point that Python calls. It runs without the GIL and is cached on disk."""
    with use_kernel_cache():
        return cast(Function, numba.njit(function, cache=True, **_OPTIONS))


def inline(function: Function) -> Function:
    """Compile a helper that is inlined into its callers. Only compiled code can call it."""
    return cast(Function, numba.njit(function, fastmath=False, **_INLINED))


def outlined(function: Function) -> Function:
    """Compile a large helper that several places call, without forcing a copy into each of them."""
    return cast(Function, numba.njit(function, **_HELPER))


def inline_sums(function: Function) -> Function:
    """Compile an inlined helper whose sums may be regrouped into vector lanes. NaN keeps its meaning."""
    return cast(Function, numba.njit(function, fastmath={"reassoc"}, **_INLINED))


def generic(function: Function) -> Function:
    """Compile an inlined helper that a `specialization` may replace, depending on its arguments' types."""

    def choose(*arguments: Any) -> Any:
        keys = ((function, getattr(argument, "instance_class", None)) for argument in arguments)
        return next((_SPECIALIZATIONS[key] for key in keys if key in _SPECIALIZATIONS), function)

    overload(function, jit_options={**_INLINED, "fastmath": False}, strict=False)(choose)
    return function


def specialization(of: Callable[..., Any], kind: type) -> Callable[[Function], Function]:
    """Compile a function in place of the generic `of`, wherever an argument is the named tuple `kind`."""
    return lambda function: _SPECIALIZATIONS.setdefault((of, kind), function)


def _load_numba_without_blas() -> None:
    """Keep numba from importing scipy's BLAS, which no kernel uses, and which adds 0.15 s to every start."""
    if (blas := "scipy.linalg.cython_blas") not in sys.modules:
        sys.modules[blas] = None  # type: ignore[assignment]  # its import now fails, as without scipy
        try:
            importlib.import_module("numba.np.arraymath")
        finally:
            del sys.modules[blas]


_load_numba_without_blas()
