"""Tests of the compiler pipeline for functions that kernels call."""

import numba
from numba.core.codegen import JITCodeLibrary

from app.engine.compiled.helper_compiler import HelperLibrary
from app.engine.compiled.jit import inline

OVERRIDES = ["_optimize_final_module", "_finalize_final_module"]


def test_numba_calls_every_override_and_the_helper_still_runs_inside_its_caller(monkeypatch):
    called = []

    def spy_on(owner, name):
        original = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *arguments: called.append(name) or original(*arguments))

    for name in OVERRIDES:
        assert hasattr(JITCodeLibrary, name)
        spy_on(HelperLibrary, name)
    spy_on(HelperLibrary.codegen, "set_env")

    helper = inline(lambda value: value + 1)
    assert numba.njit(lambda value: 2 * helper(value))(20) == 42
    assert set(called) == {*OVERRIDES, "set_env"}
