"""Test that the engine imports only numpy, numba, scipy and the standard library."""

import ast
import sys

from tests.servers import ROOT

ALLOWED = {"app.engine", "llvmlite", "numba", "numpy", "scipy", *sys.stdlib_module_names}


def imported_names(path):
    package = path.relative_to(ROOT).parts[:-1]
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = package[: len(package) - node.level + 1] if node.level else ()
            yield from (".".join(filter(None, [*base, node.module, alias.name])) for alias in node.names)


def test_the_engine_imports_only_numpy_numba_scipy_and_the_standard_library():
    imports = {(path, name) for path in (ROOT / "app/engine").rglob("*.py") for name in imported_names(path)}
    assert "numba" in {name for _, name in imports}
    prefixes = tuple(f"{name}." for name in ALLOWED)
    assert {(path, name) for path, name in imports if not f"{name}.".startswith(prefixes)} == set()
