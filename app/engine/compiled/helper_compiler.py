"""Compile the helpers of kernels without making machine code for them, which saves a third of a cold start.

This overrides private methods of numba. If numba renamed one, the saving would be lost without an error, so a
test checks that each override is called.
"""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler

_LARGE_HELPER = 400  # basic blocks


class HelperLibrary(JITCodeLibrary):  # type: ignore[misc]
    """This library holds only a helper's LLVM code, which is linked into the kernels that call it."""

    codegen = SimpleNamespace(set_env=lambda name, environment: None)

    def _optimize_final_module(self) -> None:
        """Optimise a small helper now, and leave a large one to be optimised with its kernel."""
        if sum(len(list(function.blocks)) for function in self._final_module.functions) < _LARGE_HELPER:
            super()._optimize_final_module()

    def _finalize_final_module(self) -> None:
        """Skip the generation of machine code."""
        self._finalized = True


class HelperCompiler(Compiler):  # type: ignore[misc]
    """This is numba's usual pipeline, with a `HelperLibrary` for its output."""

    def compile_extra(self, function: Callable[..., Any]) -> Any:
        self.state.library = HelperLibrary(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)
