import os
from pathlib import Path

import psutil
import pytest

from distgraph import allowance


@pytest.fixture(params=["", "slurm/job"], ids=["container", "batch job"])
def group(request, tmp_path, monkeypatch):
    """The group that has the limits. The process is in one below it."""
    (tmp_path / request.param / "step").mkdir(parents=True)
    (tmp_path / "membership").write_text(f"1:cpu:/other\n0::{Path('/', request.param, 'step')}\n")
    monkeypatch.setattr(allowance, "_CGROUPS", tmp_path)
    monkeypatch.setattr(allowance, "_MEMBERSHIP", tmp_path / "membership")
    return tmp_path / request.param


@pytest.mark.parametrize(("quota", "expected"), [("max", 64), ("50000", 1), ("250000", 3)])
def test_a_quota_limits_the_cores(group, monkeypatch, quota, expected):
    (group / "cpu.max").write_text(f"{quota} 100000\n")
    monkeypatch.setattr(os, "process_cpu_count", lambda: 64)
    assert allowance.usable_cores() == expected


@pytest.mark.parametrize(("quota", "expected"), [(-1, 64), (250_000, 3)])
def test_so_does_a_containers_quota_under_version_1(group, tmp_path, monkeypatch, quota, expected):
    (tmp_path / "cpu").mkdir()
    (tmp_path / "cpu" / "cpu.cfs_quota_us").write_text(f"{quota}\n")
    (tmp_path / "cpu" / "cpu.cfs_period_us").write_text("100000\n")
    monkeypatch.setattr(os, "process_cpu_count", lambda: 64)
    assert allowance.usable_cores() == expected


def test_the_lowest_limit_bounds_the_memory(group):
    (group / "memory.max").write_text("max\n")
    (group / "step" / "memory.max").write_text(f"{10**15}\n")
    assert allowance.available_memory() > 10**8
    (group / "memory.max").write_text(f"{psutil.Process().memory_full_info().uss + 10**7}\n")
    assert allowance.available_memory() < 10**8
