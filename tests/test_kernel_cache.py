"""Each test runs a copy of the package, as an install or the upload of a Ray job is."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import distgraph

PACKAGE = Path(distgraph.__file__).parent
KERNEL = "from numba import njit\n{imports}\n@njit(cache=True)\ndef {name}():\n    return {value}\n"
ASK = "from distgraph.sampling.outer import outer; print(outer(), len(outer.stats.cache_hits))"


def install(folder, answer):
    """`outer` calls `middle`, which calls `inner`, each in a file of its own."""
    shutil.copytree(PACKAGE, folder / "distgraph", dirs_exist_ok=True)
    for name, called in (("outer", "middle"), ("middle", "inner"), ("inner", None)):
        imports = f"from distgraph.sampling.{called} import {called}" * bool(called)
        code = KERNEL.format(imports=imports, name=name, value=f"{called}()" if called else answer)
        (folder / f"distgraph/sampling/{name}.py").write_text(code)
    return folder


@pytest.fixture
def ask(tmp_path, monkeypatch):
    """Returns the kernel's answer, and whether it came from the cache."""
    monkeypatch.delenv("NUMBA_CACHE_DIR")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))

    def ask(folder):
        answer, hits = subprocess.check_output([sys.executable, "-c", ASK], cwd=folder).split()
        return int(answer), bool(int(hits))

    return ask


def test_kernels_are_found_from_any_path_and_compiled_anew_when_a_callee_changes(ask, tmp_path):
    assert ask(install(tmp_path / "first", 1)) == (1, False)
    assert ask(install(tmp_path / "second", 1)) == (1, True)
    assert ask(install(tmp_path / "first", 2)) == (2, False)


def test_kernels_run_where_no_cache_can_be_written(ask, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", os.devnull)
    assert ask(install(tmp_path, 1)) == (1, False)


def test_two_signatures_that_are_saved_at_once_keep_their_own_code(ask, tmp_path):
    """The second is saved whole between the first's index and its code."""
    script = """
from numba.core.caching import FunctionCache
from distgraph.sampling.outer import outer
first, second = (FunctionCache(outer.py_func)._cache_file for _ in range(2))
outer._cache._impl.locator.ensure_cache_path()
second._load_index, save_code = dict, first._save_data
first._save_data = lambda *arguments: (second.save("b", "b's code"), save_code(*arguments))
first.save("a", "a's code")
assert first.load("b") == "b's code"
"""
    subprocess.run([sys.executable, "-c", script], cwd=install(tmp_path, 1), check=True)


def test_each_file_of_kernels_imports_the_cache_before_it_defines_one():
    script = """
import importlib, sys
from numba.core import caching
for name in sys.argv[1:]:
    for loaded in [loaded for loaded in sys.modules if loaded.startswith("distgraph")]:
        del sys.modules[loaded]
    before = len(caching.CacheImpl._locator_classes)
    importlib.import_module(name)
    assert len(caching.CacheImpl._locator_classes) > before, name
"""
    files = [file for file in PACKAGE.rglob("*.py") if "import njit" in file.read_text()]
    # The package `sampling` imports it for all its files.
    names = [".".join(file.relative_to(PACKAGE.parent).with_suffix("").parts) for file in files]
    names = [name for name in names if ".sampling." not in name]
    assert names
    subprocess.run([sys.executable, "-c", script, *names], cwd=PACKAGE.parent, check=True)
