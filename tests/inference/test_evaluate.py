import json

import pyarrow.parquet as pq
import pytest
from sklearn.metrics import average_precision_score

import distgraph
from distgraph.store.location import cache_folder
from graphs import file_of
from inference_runs import FIRST, LATER, columns


def test_a_backtest_of_the_test_period_repeats_the_runs_own_scores(run, tmp_path):
    own = json.loads((run.path / "metrics.json").read_text())
    metrics = run.evaluate(out=tmp_path / "out", since=FIRST[-own["test"]["events"]][2])
    for key in ("test", "test_historical", "test_new_pairs", "baseline"):
        assert metrics[key] == pytest.approx(own[key], abs=1e-6)


def test_new_events_are_scored_one_by_one_and_by_period_and_the_run_is_unchanged(run, tmp_path):
    before = {file: file.stat().st_mtime_ns for file in run.path.rglob("*")}
    path, out = file_of(tmp_path, LATER, **columns(LATER)), tmp_path / "out"
    metrics = run.evaluate(path, out=out, period=200)
    assert {file: file.stat().st_mtime_ns for file in run.path.rglob("*")} == before
    assert sorted(file.name for file in out.iterdir()) == ["metrics.json", "scores.parquet"]

    rows = pq.read_table(out / "scores.parquet").to_pylist()
    assert [(row["src"], row["dst"], row["time"]) for row in rows] == LATER
    assert [period["start"] for period in metrics["periods"]] == ["1200", "1400", "1600"]
    for period in metrics["periods"]:
        own = [row for row in rows if 0 <= row["time"] - int(period["start"]) < 200]
        scores = [row[key] for key in ("score", "negative_score") for row in own]
        expected = average_precision_score([1] * len(own) + [0] * len(own), scores)
        assert (period["events"], period["ap"]) == (len(own), pytest.approx(expected, abs=5e-3))


def test_events_that_the_weights_learnt_from_are_not_scored(run, tmp_path):
    with pytest.raises(distgraph.DistgraphError, match="Set since no earlier"):
        run.evaluate(out=tmp_path / "out", since=100)
    with pytest.raises(distgraph.DistgraphError, match="No event is left"):
        run.update(finetune=True).evaluate(out=tmp_path / "out")


def test_a_runs_own_results_are_not_overwritten(copy_of):
    run = copy_of("nef_tgn")
    with pytest.raises(distgraph.DistgraphError, match="holds other results"):
        run.evaluate(out=run.path)


def test_a_late_event_joins_the_history_and_brings_no_stored_event_into_the_scores(run, tmp_path):
    events = [("a1", "a2", 1000), ("a1", "a2", FIRST[-1][2]), *LATER]
    metrics = run.evaluate(file_of(tmp_path, events, **columns(events)), out=tmp_path / "out")
    assert metrics["test"]["events"] == 1 + len(LATER)


def test_new_events_leave_nothing_in_the_machines_cache(copy_of, tmp_path):
    run, few = copy_of("nef_tgn"), LATER[:50]  # so few that they are indexed as a tail
    before = set(cache_folder("").glob("tail-*"))
    run.evaluate(file_of(tmp_path, few, **columns(few)), out=tmp_path / "out")
    assert set(cache_folder("").glob("tail-*")) == before


@pytest.mark.parametrize("text", ["", "src,dst,time,amount,type\n"])
def test_a_file_without_events_is_not_scored_by_the_stored_ones(copy_of, tmp_path, text):
    (tmp_path / "day.csv").write_text(text)
    with pytest.raises(distgraph.DistgraphError, match="no events"):
        copy_of("nef_tgn").evaluate(tmp_path / "day.csv", out=tmp_path / "out")
