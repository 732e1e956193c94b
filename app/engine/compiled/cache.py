"""Where compiled kernels are kept, and when they are stale.

numba watches only a kernel's own file, and would go on running an old copy of what it inlined from others. So
each cache file is named by a digest of the kernel's module and of all the project's modules that it imports,
directly or not. The digest has no path or date in it, so a checkout's kernels can be copied to another.
"""

import ast
import hashlib
import os
import re
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any, Self

from numba import config

NOT_COMPILED = frozenset(
    {"app.engine.arrays", "app.engine.control", "app.engine.data", "app.engine.tree.memory_map"}
)
"""Kernels' modules import these for their Python code only, so an edit to them recompiles nothing."""

_DEFINITION = re.compile(rb"\n(?:@|def |class )")


@contextmanager
def use_kernel_cache() -> Iterator[None]:
    """Give `KernelLocator` to the functions that are decorated in this block, and to no other library's."""
    before, config.CACHE_LOCATOR_CLASSES = config.CACHE_LOCATOR_CLASSES, f"{__name__}.KernelLocator"
    try:
        yield
    finally:
        config.CACHE_LOCATOR_CLASSES = before


class KernelLocator:
    """This locates one kernel's cache files. Its methods are those that numba asks of a cache locator."""

    def __init__(self, module: str, source: Path, line: int) -> None:
        self._source, self._line, self._digest = source, line, source_digest(module, source)

    @classmethod
    def from_function(cls, function: Callable[..., Any], source: str) -> Self:
        return cls(function.__module__, Path(source).absolute(), function.__code__.co_firstlineno)

    def get_cache_path(self) -> str:
        return str(_cache_folder(self._source, self._digest))

    def get_source_stamp(self) -> str:
        return self._digest

    def get_disambiguator(self) -> str:
        """Put the digest in the file's name: a stale file may name types that are gone, so none is opened."""
        return f"{self._line}-{self._digest}"

    def ensure_cache_path(self) -> None:
        """Prepare to save a kernel, and delete those that other versions of its module left."""
        folder = _cache_folder(self._source, self._digest)
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        for path in folder.glob(f"{self._source.stem}.*.nb[ic]"):
            if self._digest not in path.name:
                with suppress(OSError):  # another process was quicker
                    path.unlink()


@cache
def source_digest(module: str, source: Path) -> str:
    """Return a digest of a module, and of all that it imports from its own top-level package or from ours."""
    roots = {_top_level(__name__): _root(__name__, Path(__file__)), _top_level(module): _root(module, source)}
    digests, pending = {}, [(module, source)]
    while pending:
        name, path = pending.pop()
        if name in digests or name in NOT_COMPILED:
            continue
        digests[name], imports = _read_module(name, path)
        for imported in imports:
            if (root := roots.get(_top_level(imported))) and (found := _find_module(root, imported)):
                pending.append(found)
    return hashlib.sha256(repr(sorted(digests.items())).encode()).hexdigest()[:16]


def _top_level(module: str) -> str:
    return module.partition(".")[0]


def _root(module: str, source: Path) -> Path:
    """Return the folder that holds a module's top-level package."""
    return source.parents[module.count(".") + (source.stem == "__init__")]


@cache
def _find_module(root: Path, name: str) -> tuple[str, Path] | None:
    """Return the name and file of the module `name`, or else of the module that `name` is a part of."""
    for module in name, name.rpartition(".")[0]:
        stem = root.joinpath(*module.split("."))
        for path in (stem / "__init__.py", stem.with_suffix(".py")) if module else ():
            if path.is_file():
                return module, path
    return None


@cache
def _read_module(module: str, path: Path) -> tuple[str, list[str]]:
    """Return a digest of one module's source, and the full names of all that it imports."""
    source, names = path.read_bytes(), list[str]()
    package = module.split(".") if path.stem == "__init__" else module.split(".")[:-1]
    for node in ast.walk(_parse_imports(source)):
        if isinstance(node, ast.Import):
            names += (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = package[: len(package) - node.level + 1] if node.level else []
            names += (".".join(filter(None, [*base, node.module, alias.name])) for alias in node.names)
    return hashlib.sha256(source).hexdigest(), names


def _parse_imports(source: bytes) -> ast.Module:
    """Parse a module up to the first definition after its last import. The rest would slow every start."""
    if definition := _DEFINITION.search(source, max(source.rfind(b"import "), 0)):
        with suppress(SyntaxError):  # the match was inside a string
            return ast.parse(source[: definition.start()])
    return ast.parse(source)


@cache
def _cache_folder(source: Path, digest: str) -> Path:
    """Return the first writable folder for a module's kernels, with copies of those in read-only ones.

    So a read-only image uses the kernels that it was built with, and can still compile for another CPU.
    """
    built: list[Path] = []
    for folder in _candidate_folders(source):
        if _is_writable(folder):
            for path in built:
                _copy_if_absent(path, folder / path.name)
            return folder
        with suppress(OSError):
            built = built or list(folder.glob(f"{source.stem}.*-{digest}.*.nb[ic]"))
    raise OSError("No folder for compiled kernels is writable. Set NUMBA_CACHE_DIR to one that is.")


def _candidate_folders(source: Path) -> Iterator[Path]:
    subfolder = f"{source.parent.name}_{hashlib.sha256(bytes(source.parent)).hexdigest()[:16]}"
    yield Path(config.CACHE_DIR, subfolder) if config.CACHE_DIR else source.parent / "__pycache__"
    with suppress(RuntimeError):  # the user has no home folder
        yield Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "leafpath", subfolder)
    with suppress(OSError):
        yield Path(_temporary_folder().name, subfolder)


@cache
def _temporary_folder() -> tempfile.TemporaryDirectory[str]:
    """Return a folder of this process's own: cache files are run as code, so nobody else may write there."""
    return tempfile.TemporaryDirectory(prefix="leafpath-kernels-", ignore_cleanup_errors=True)


def _is_writable(folder: Path) -> bool:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        return False
    return True


def _copy_if_absent(source: Path, target: Path) -> None:
    """Copy a file in one step, since other processes may be reading the folder."""
    if not target.exists():
        with suppress(OSError), tempfile.TemporaryDirectory(dir=target.parent) as staging:
            Path(shutil.copyfile(source, Path(staging, target.name))).replace(target)
