"""The suites at toy size, in this process: only their arithmetic is checked, never a time."""

import pkgutil

import pytest

import distgraph
from distgraph.bench import contenders, jobs, race, snapshots
from graphs import file_of, habitual_events, store_of


@pytest.fixture(autouse=True)
def _in_this_process(monkeypatch):
    def measure(function, progress, environment=None, **arguments):
        return pkgutil.resolve_name(function)(progress=progress, **arguments) | {"private_gb": 0}

    for suite in (jobs, race, snapshots):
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
    sizes = {"events": 1000, "nodes": 500, "steps": 2, "sources": 7, "through": "command"}
    results = distgraph.benchmark(suite="jobs", jobs=sizes, out=tmp_path)["results"]
    assert [results[name]["items"] for name in ("evaluate", "update", "predict")] == [10, 10, 7]
    assert results["embed"]["items"] >= 500


def test_a_contender_that_fails_is_reported(tmp_path, capfd):
    store = store_of(tmp_path, habitual_events(50, nodes=5))
    with contenders.apart(contenders.ours, store, options={"seed": "?"}, steps=1) as contender:
        for _ in range(2):
            with pytest.raises(distgraph.DistgraphError, match="ended with status 1"):
                contender()
    assert "seed" in capfd.readouterr().err


def test_the_race_ends_at_the_first_epoch_that_passes_the_peer(tmp_path):
    data = {"path": file_of(tmp_path, habitual_events(600, nodes=20))}
    report = distgraph.benchmark(suite="race", data=data, batch_size=100, out=tmp_path / "bench")
    peer, ours = report["results"].values()
    assert 0.4 < peer["ap"] <= ours["ap"]
    assert report["times_sooner"] == peer["seconds"] / ours["seconds"]


def test_the_walks_suite_counts_the_hops_that_were_taken(tmp_path):
    """Both events share an instant, so no walk has a second hop."""
    data = {"path": file_of(tmp_path, [(0, 1, 0), (1, 2, 0)])}
    report = distgraph.benchmark(suite="walks", data=data, rounds=1, out=tmp_path / "bench")
    assert report["results"]["distgraph"]["mean_hops"] == 1
