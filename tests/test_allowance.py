import os
from pathlib import Path

import psutil
import pytest

from distgraph import allowance

FILES = {
    1: {"cpu": "cpu.cfs_quota_us", "memory": "memory.limit_in_bytes"},
    2: {"cpu": "cpu.max", "memory": "memory.max"},
}
MEMBERSHIPS = {1: "3:pids:/other\n2:memory:{0}\n1:cpu,cpuacct:{0}\n0::/\n", 2: "0::{0}\n"}
NO_LIMIT = {1: {"cpu": -1, "memory": 2**63 - 4096}, 2: {"cpu": "max", "memory": "max"}}


@pytest.fixture(params=[1, 2], ids="version {}".format)
def version(request):
    return request.param


@pytest.fixture(params=["", "slurm/job"], ids=["container", "batch job"])
def limit(request, version, tmp_path, monkeypatch):
    """Sets a limit on a group above the process's own, or on one `below` that."""
    (tmp_path / "own").write_text(MEMBERSHIPS[version].format(Path("/", request.param, "step")))
    monkeypatch.setattr(allowance, "_CGROUPS", tmp_path)
    monkeypatch.setattr(allowance, "_MEMBERSHIP", tmp_path / "own")

    def set_limit(controller, value, below=""):
        group = tmp_path / (controller if version == 1 else "") / request.param / below
        group.mkdir(parents=True, exist_ok=True)
        period = " 100000" if (version, controller) == (2, "cpu") else ""
        value = value or NO_LIMIT[version][controller]
        (group / FILES[version][controller]).write_text(f"{value}{period}\n")
        (group / "cpu.cfs_period_us").write_text("100000\n")

    return set_limit


@pytest.mark.parametrize(("quota", "expected"), [(None, 64), (50_000, 1), (250_000, 3)])
def test_a_quota_limits_the_cores(limit, monkeypatch, quota, expected):
    limit("cpu", quota)
    limit("cpu", 100_000, below="another step")
    monkeypatch.setattr(os, "process_cpu_count", lambda: 64)
    assert allowance.usable_cores() == expected


def test_the_lowest_limit_bounds_the_memory(limit):
    limit("memory", None)
    limit("memory", 10**15, below="step")
    assert allowance.available_memory() > 10**8
    limit("memory", psutil.Process().memory_full_info().uss + 10**7)
    assert allowance.available_memory() < 10**8
