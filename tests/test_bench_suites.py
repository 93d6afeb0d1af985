"""The suites at toy size, in this process: only their arithmetic is checked, never a time."""

import pkgutil

import pytest

import distgraph
from distgraph.bench import jobs, snapshots


@pytest.fixture(autouse=True)
def _in_this_process(monkeypatch):
    def measure(function, folder, progress, **arguments):
        return pkgutil.resolve_name(function)(progress=progress, **arguments) | {"private_gb": 0}

    for suite in (jobs, snapshots):
        monkeypatch.setattr(suite, "measure", measure)


def test_the_snapshot_suite_compares_two_graphs(tmp_path):
    sizes = {"edges": 30, "small_nodes": 40, "large_nodes": 400, "large_edges": 60}
    report = distgraph.benchmark(suite="snapshots", snapshots=sizes, rounds=2, out=tmp_path)
    small, large, big = report["results"].values()
    assert report["ratio"] == large["seconds"] / small["seconds"]
    assert [(one["nodes"], one["edges"]) for one in (small, large, big)] == [
        (40, 30),
        (400, 30),
        (400, 60),
    ]


def test_the_jobs_suite_runs_each_job(tmp_path):
    sizes = {"events": 1000, "nodes": 100, "steps": 2, "sources": 7}
    results = distgraph.benchmark(suite="jobs", jobs=sizes, out=tmp_path)["results"]
    assert [results[name]["items"] for name in ("evaluate", "update", "predict")] == [10, 10, 7]
    assert results["embed"]["items"] >= 100
