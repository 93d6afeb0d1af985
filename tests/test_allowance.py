import os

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
