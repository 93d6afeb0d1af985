"""Sweeps and seeds that fail, are cut short, or meet a store that grows."""

import signal

import pytest

import distgraph
from distgraph import DistgraphError
from distgraph.cluster.signals import stop_requests
from distgraph.jobs import train as training
from distgraph.reporting.runs import find_runs
from distgraph.store.ingest import ingest
from distgraph.store.options import DataOptions
from graphs import SMALL, file_of, habitual_events, store_of

EVENTS = habitual_events(500)


@pytest.fixture
def store(tmp_path):
    return store_of(tmp_path, EVENTS[:300])


@pytest.fixture
def train(store, tmp_path):
    def run(options, out="out", **more):
        usual = SMALL | {"model": "jodie", "train.epochs": 1, "train.batch_size": 50}
        return distgraph.train(usual | options, store=store.url, out=tmp_path / out, **more)

    return run


@pytest.fixture
def interrupt_seed_one(monkeypatch):
    once, interrupted = training._train_once, []

    def or_stop(store, config, *more):
        if config.seed == 1 and not interrupted:
            interrupted.append(config)
            raise KeyboardInterrupt
        return once(store, config, *more)

    monkeypatch.setattr(training, "_train_once", or_stop)


def test_a_sweeps_later_runs_get_the_events_of_its_first(train, store, tmp_path):
    train({"seed": "1,2"}, multirun=True)
    ingest(DataOptions(path=file_of(tmp_path, EVENTS[300:])), store.url, append=True)
    runs = train({"seed": "0,1"}, multirun=True)["runs"]
    assert [run["metrics"]["data"]["events"] for run in runs] == [300, 300]


def test_another_run_in_the_folder_does_not_choose_a_sweeps_events(train, store, tmp_path):
    train({}, out="out/first")
    ingest(DataOptions(path=file_of(tmp_path, EVENTS[300:])), store.url, append=True)
    assert train({"seed": "0,1"}, multirun=True)["runs"][0]["metrics"]["data"]["events"] == 500


def test_a_sweep_repeated_with_other_options_trains_nothing(train, tmp_path):
    train({"seed": "0,1"}, multirun=True)
    with pytest.raises(DistgraphError, match=r"holds a run with train\.epochs=1"):
        train({"seed": "0,1,2", "train.epochs": 2}, multirun=True)
    assert not (tmp_path / "out/seed=2").exists()


def test_an_error_after_a_signal_still_stops_a_sweep(train, tmp_path, monkeypatch):
    def failing_to_save(*_):
        with stop_requests(patient=True):
            signal.raise_signal(signal.SIGTERM)
            raise DistgraphError("The disk is full.")

    monkeypatch.setattr(training, "_train_once", failing_to_save)
    with pytest.raises(KeyboardInterrupt, match="disk is full"):
        train({"seed": "0,1"}, multirun=True)
    assert not (tmp_path / "out/seed=1").exists()


def test_a_run_that_fails_is_named_and_the_others_finish(train, tmp_path):
    with pytest.raises(DistgraphError, match=r"learning_rate=1e.*30 failed: The loss became nan"):
        train({"train.learning_rate": "1e30,0.002"}, multirun=True)
    assert (tmp_path / "out/report.html").exists()
    assert [len(found) for found in find_runs(str(tmp_path))] == [1, 1]


def test_a_report_finds_a_sweep_that_was_cut_short(train, tmp_path, interrupt_seed_one):
    with pytest.raises(KeyboardInterrupt):
        train({"seed": "0,1"}, multirun=True)
    assert [len(found) for found in find_runs(str(tmp_path))] == [1, 1]
    with pytest.raises(DistgraphError, match="is no run"):
        train({})


def test_a_sweep_leaves_a_runs_folder_alone(train):
    train({})
    with pytest.raises(DistgraphError, match="holds a run"):
        train({"seed": "0,1"}, multirun=True)


def test_unfinished_seeds_resume_only_under_their_own_command(train, interrupt_seed_one):
    with pytest.raises(KeyboardInterrupt):
        train({"seeds": 2})
    for other, change in (({"seeds": 1}, "seeds=2"), ({"seeds": 2, "seed": 5}, "seed=0")):
        with pytest.raises(DistgraphError, match=f"holds a run with {change}"):
            train(other)
    assert "ap_deviation" in train({"seeds": 2})["test"]


def test_the_runs_of_a_sweep_cannot_cut_one_query_differently(tmp_path):
    (tmp_path / "experiment").mkdir()
    (tmp_path / "experiment/cuts.yaml").write_text(
        "# @package _global_\nsweep: {data.until: '5,9'}"
    )
    query = {"data.query": f"FROM '{file_of(tmp_path, EVENTS)}'", "model": "edgebank"}
    with pytest.raises(DistgraphError, match="share one query"):
        distgraph.train(query, experiment="cuts", config_dir=str(tmp_path), out=tmp_path / "out")
