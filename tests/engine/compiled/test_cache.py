"""Tests of the kernel cache: its digests, its folders, and when it is stale."""

import importlib
import os
import shutil
import subprocess
import sys
from numbers import Number

import numpy as np
import pytest

from app.engine.compiled import cache
from app.engine.compiled.cache import NOT_COMPILED, source_digest
from tests.servers import ROOT

KERNEL = """
from collections import namedtuple
from app.engine.compiled.jit import kernel
from . import helpers

{name} = namedtuple("{name}", "value")
given = {name}(10)

@kernel
def whole(given):
    return given.value + helpers.helper()
"""
RUN = "from plugin.kernels import *; print(whole(given), len(whole.stats.cache_hits))"


def write_files(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


def write_plugin(root, answer, name="Given"):
    helpers = f"from app.engine.compiled.jit import inline\nhelper = inline(lambda: {answer})"
    write_files(root, {"plugin/kernels.py": KERNEL.format(name=name), "plugin/helpers.py": helpers})


def start(root):
    environment = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    command, environment["PYTHONPATH"] = [sys.executable, "-Bc", RUN], str(ROOT)
    return subprocess.Popen(command, cwd=root, env=environment, stdout=subprocess.PIPE, text=True)


def result_and_cache_hits(process):
    return tuple(map(int, process.communicate()[0].split()))


def digest_of(root, files):
    write_files(root, files)
    return source_digest("pack.sub.kernels", root / "pack/sub/kernels.py")


def test_a_kernel_is_shared_by_processes_and_copies_until_a_helper_or_a_type_changes(tmp_path):
    first, copy = tmp_path / "first", tmp_path / "copy"
    write_plugin(first, 1)
    assert [result_and_cache_hits(each)[0] for each in [start(first), start(first)]] == [11, 11]
    shutil.copytree(first, copy, copy_function=shutil.copyfile)
    assert result_and_cache_hits(start(copy)) == (11, 1)

    write_plugin(first, 2)
    write_plugin(copy, 1, name="Renamed")
    assert [result_and_cache_hits(each) for each in [start(first), start(copy)]] == [(12, 0), (11, 0)]
    assert sorted(path.suffix for path in first.rglob("*.nb?")) == [".nbc", ".nbi"]


@pytest.mark.parametrize(
    ("statement", "imported"),
    [
        ("from pack.used import A", "pack/used.py"),
        ("from pack import (\n    B,\n    used as other,\n)", "pack/used.py"),
        ("import os, pack.used", "pack/used.py"),
        ("from . import used", "pack/sub/used.py"),
        ("from ..used import *", "pack/used.py"),
        ("from .. import A", "pack/__init__.py"),
        ("from pack.between import A", "pack/between/used.py"),
        ("def first(): pass\ndef second():\n    from .used import A", "pack/sub/used.py"),
        ("from .used import A\ntext = '''\ndef '''", "pack/sub/used.py"),
    ],
)
def test_the_digest_follows_every_form_of_import_and_nothing_else(tmp_path, statement, imported):
    files = {
        "pack/sub/kernels.py": f"{statement}\ndef kernel(): pass",
        "pack/between/__init__.py": "from .used import A\nfrom pack.sub import kernels",
        imported: "A = 1",
    }
    before = digest_of(tmp_path / "before", files)
    assert digest_of(tmp_path / "unrelated", files | {"pack/unused.py": "A = 2"}) == before
    assert digest_of(tmp_path / "edited", files | {imported: "A = 2"}) != before


def test_an_edit_to_the_engine_recompiles_only_the_kernels_that_can_depend_on_it(tmp_path):
    def digest_after(edited):
        root = tmp_path / edited.replace("/", "-")
        shutil.copytree(
            ROOT / "app/engine", root / "app/engine", ignore=shutil.ignore_patterns("__pycache__")
        )
        with (root / "app/engine" / edited).open("a") as file:
            file.write("# edited\n")
        return source_digest("app.engine.growing.exact.grower", root / "app/engine/growing/exact/grower.py")

    unrelated = {digest_after(name) for name in ("control.py", "groups.py", "learners/cart/fit.py")}
    assert len(unrelated) == 1
    assert digest_after("compiled/simd.py") not in unrelated


@pytest.mark.parametrize("name", sorted(NOT_COMPILED))
def test_the_modules_that_the_digest_skips_have_nothing_that_a_kernel_could_use(name):
    for attribute, value in vars(importlib.import_module(name)).items():
        if not attribute.startswith("_"):
            assert not isinstance(value, Number | str | bytes | tuple | np.ndarray | np.dtype), attribute
            assert not (isinstance(value, type) and issubclass(value, tuple)), attribute
            assert not type(value).__module__.startswith("numba"), attribute


@pytest.mark.parametrize("has_home", [True, False])
def test_kernels_in_a_read_only_folder_are_copied_to_a_writable_one(tmp_path, monkeypatch, has_home):
    image, home = tmp_path / "image", tmp_path / "home"
    current, stale = "kernels.whole-3-current.py311.nbi", "kernels.whole-3-stale.py311.nbi"
    write_files(image / "__pycache__", {current: "code", stale: "old code"})
    monkeypatch.setattr(cache.config, "CACHE_DIR", "")
    monkeypatch.setenv("XDG_CACHE_HOME", str(home))
    read_only, is_writable = image if has_home else tmp_path, cache._is_writable  # root ignores permissions
    monkeypatch.setattr(
        cache, "_is_writable", lambda path: read_only not in path.parents and is_writable(path)
    )

    folder = cache._cache_folder(image / "kernels.py", "current")
    assert {path.name: path.read_text() for path in folder.iterdir()} == {current: "code"}
    assert home in folder.parents if has_home else folder.parent.stat().st_mode & 0o077 == 0
