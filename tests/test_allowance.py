import os
import subprocess
import sys

import psutil
import pytest

from distgraph import allowance


@pytest.mark.parametrize(("quota", "expected"), [("max", 64), ("50000", 1), ("250000", 3)])
def test_a_containers_quota_limits_the_cores(tmp_path, monkeypatch, quota, expected):
    (tmp_path / "cpu.max").write_text(f"{quota} 100000\n")
    monkeypatch.setattr(allowance, "_CGROUP", tmp_path)
    monkeypatch.setattr(os, "process_cpu_count", lambda: 64)
    assert allowance.usable_cores() == expected


def test_a_containers_limit_bounds_the_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(allowance, "_CGROUP", tmp_path)
    (tmp_path / "memory.max").write_text("max\n")
    assert allowance.available_memory() > 10**8
    (tmp_path / "memory.max").write_text(f"{psutil.Process().memory_full_info().uss + 10**7}\n")
    assert allowance.available_memory() < 10**8


@pytest.mark.skipif(os.process_cpu_count() < 2, reason="needs two cores")
@pytest.mark.parametrize(("own", "expected"), [({}, 1), ({"OMP_NUM_THREADS": "2"}, 2)])
def test_libraries_keep_to_a_containers_quota_unless_the_user_has_chosen(tmp_path, own, expected):
    (tmp_path / "cpu.max").write_text("100000 100000\n")
    program = f"""
import pathlib
from distgraph import allowance
from distgraph.cluster.tuning import tune_torch

allowance._CGROUP = pathlib.Path({str(tmp_path)!r})
assert "OMP_NUM_THREADS" not in tune_torch(), "a trainer's machine has a quota of its own"
import faiss
assert faiss.omp_get_max_threads() == {expected}
"""
    environment = {name: value for name, value in os.environ.items() if name != "OMP_NUM_THREADS"}
    subprocess.run([sys.executable, "-c", program], env=environment | own, check=True)
