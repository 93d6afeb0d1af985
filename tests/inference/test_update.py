import json
import shutil
from datetime import date, timedelta
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pytest
import safetensors.torch

import distgraph
from distgraph.inference import update as updating
from distgraph.inference.trained import Trained
from distgraph.store.ingest import ingest
from distgraph.store.options import DataOptions
from graphs import file_of, store_of
from inference_runs import FIRST, LATER, assert_same_embeddings, columns, options_of, vectors


def events_file(folder, events):
    return file_of(folder, events, **columns(events))


def replayed(run, monkeypatch, **options):
    """Embed after a replay of every event, with no help from saved memory."""
    with monkeypatch.context() as patch:
        patch.setattr(Trained, "memory_within", lambda self, steps: None)
        return run.embed(**options)


def record(run, version):
    return json.loads((run.path / f"versions/{version}/version.json").read_text())


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def test_updates_give_the_embeddings_of_one_replay_however_files_are_cut(
    copy_of, family, tmp_path, monkeypatch
):
    at_once, in_parts = copy_of(family, "at_once"), copy_of(family, "in_parts")
    assert_same_embeddings(at_once.embed(), replayed(at_once, monkeypatch))
    at_once.update(events_file(tmp_path, LATER))
    # The cuts fall between instants, inside small ones and inside one longer than a step.
    for start, stop in pairwise([0, 3, 33, 36, 100, 172, 300]):
        in_parts.update(events_file(tmp_path, LATER[start:stop]))
    expected = replayed(at_once, monkeypatch)
    assert len(expected) == 40
    assert_same_embeddings(at_once.embed(), expected)
    assert_same_embeddings(in_parts.embed(), expected)
    assert record(in_parts, 2)["memory"]["versions"] == [1, 2] or family == "roland_paper"


@pytest.mark.parametrize("time", [300, 1190, 1500, 1780])
def test_late_events_give_the_embeddings_of_one_replay(run, tmp_path, monkeypatch, time):
    before = run.update(events_file(tmp_path, LATER)).embed()
    run.update(events_file(tmp_path, [("a3", "a17", time), ("a17", "late", time)]))
    after = run.embed()
    assert_same_embeddings(after, replayed(run, monkeypatch))
    assert np.abs(vectors(after)["a17"] - vectors(before)["a17"]).max() > 1e-3


def test_an_update_replays_and_saves_only_what_is_new(run, tmp_path, monkeypatch):
    run.update(events_file(tmp_path, LATER))
    taken, advance = [], updating.Oracle.advance

    def spy(self, steps):
        advance(self, steps)
        taken.append(steps - self.loaded.position.steps)

    monkeypatch.setattr(updating.Oracle, "advance", spy)
    for day in range(4):
        run.update(events_file(tmp_path, [("a1", "a2", 2000 + 100 * day)] * 40))
    assert max(taken) <= 5
    (shard,) = (run.path / "versions/6").glob("memory-*")
    assert len(safetensors.torch.load_file(shard)["node"]) == 2


def test_memory_in_too_many_parts_is_saved_whole(run, tmp_path, monkeypatch):
    monkeypatch.setattr(updating, "_MOST_PARTS", 3)
    for day in range(4):
        run.update(events_file(tmp_path, [("a1", "a2", 2000 + 100 * day)] * 40))
    parts = [record(run, version)["memory"]["versions"] for version in (3, 4, 5)]
    assert parts == [[1, 2, 3], [4], [4, 5]]
    assert_same_embeddings(run.embed(), replayed(run, monkeypatch))


def test_a_version_never_changes_and_a_repeated_update_makes_none(run, tmp_path):
    first, files = run.embed(), contents(run.path / "versions")
    path = events_file(tmp_path, LATER)
    assert run.update(path).version == 2
    again = distgraph.update(
        run=run.path, data={"path": shutil.copy(path, tmp_path / "copy.parquet")}
    )
    assert (again["version"], again["made"]) == (2, False)
    assert contents(run.path / "versions").items() >= files.items()
    assert distgraph.Run(run.path, version=1).embed().equals(first)
    with pytest.raises(distgraph.DistgraphError, match="has versions 1 to 2, not 3"):
        distgraph.Run(run.path, version=3).embed()


def test_a_killed_update_leaves_no_version_and_can_be_run_again(run, tmp_path, monkeypatch):
    path = events_file(tmp_path, LATER)
    with monkeypatch.context() as patch:
        patch.setattr(updating, "new_version", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            run.update(path)
    assert len(run.embed()) == 30
    assert len(run.update(path).embed()) == 40


def test_fine_tuning_learns_the_new_events_once(run, tmp_path, monkeypatch):
    path = events_file(tmp_path, LATER)
    frozen, tuned = run.update(path), run.update(path, finetune=True)
    assert (frozen.version, tuned.version, run.update(path, finetune=True).version) == (2, 3, 3)
    weights = [record(run, version)["weights"] for version in (1, 2, 3)]
    assert weights[0] == weights[1]
    assert weights[2]["fingerprint"] != weights[1]["fingerprint"]
    assert weights[2]["learnt_before"] == LATER[-1][2] + 1
    assert_same_embeddings(tuned.embed(), replayed(tuned, monkeypatch))


@pytest.mark.parametrize("name", ["nef_tgn", "roland"])
def test_refit_trains_on_the_held_out_tail_after_the_test(copy_of, tmp_path, name):
    plain, options = copy_of(name), options_of(name) | {"train.refit": True}
    out = tmp_path / "refit"
    metrics = distgraph.train(options, data=events_table(tmp_path), out=out, quiet=True)
    assert metrics["test"] == json.loads((plain.path / "metrics.json").read_text())["test"]
    assert record(distgraph.Run(out), 2)["weights"]["learnt_before"] == FIRST[-1][2] + 1
    assert not distgraph.Run(out).embed().equals(plain.embed())


def test_a_run_that_stopped_in_its_refit_takes_no_update(tmp_path, monkeypatch):
    options, out = options_of("nef_tgn") | {"train.refit": True}, tmp_path / "run"
    with monkeypatch.context() as patch:
        patch.setattr(updating, "update", lambda *_, **__: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            distgraph.train(options, data=events_table(tmp_path), out=out, quiet=True)
    with pytest.raises(distgraph.DistgraphError, match="has not finished"):
        distgraph.Run(out).update(events_file(tmp_path, LATER))


def events_table(folder):
    return {"path": events_file(folder, FIRST)}


def test_a_run_without_saved_memory_replays_on_demand(copy_of, tmp_path):
    options = options_of("nef_tgn") | {"train.epochs": 1}
    for name, enabled in (("with", True), ("without", False)):
        given = options | {"eval.enabled": enabled}
        distgraph.train(given, data=events_table(tmp_path), out=tmp_path / name, quiet=True)
    assert_same_embeddings(*(distgraph.Run(tmp_path / n).embed() for n in ("with", "without")))


@pytest.mark.parametrize("time", [FIRST[-1][2], 500])
def test_fine_tuning_also_learns_events_of_the_last_instant_and_late_ones(run, tmp_path, time):
    run.update(finetune=True).update(events_file(tmp_path, [("a1", "a9", time)]), finetune=True)
    assert record(run, 2)["weights"]["fingerprint"] != record(run, 3)["weights"]["fingerprint"]
    with pytest.raises(distgraph.DistgraphError, match="from the latest version, 3"):
        distgraph.Run(run.path, version=1).update()


def test_neither_a_newer_node_table_nor_a_mistyped_year_changes_the_past(tmp_path):
    def accounts(value):
        return pa.table({"account": ["a", "b", "c", "d"], "arrears": [value, 2, 3, 4]})

    events = [("abc"[n % 3], "bca"[n % 3], f"2024-03-{1 + n // 2:02}") for n in range(40)]
    data = {
        "path": file_of(tmp_path, events),
        "node_table": accounts(1),
        "node_features": "arrears",
    }
    distgraph.train(options_of("nef_tgn"), data=data, out=tmp_path / "run", quiet=True)
    run = distgraph.Run(tmp_path / "run")
    before, today = run.embed(at="2024-03-10"), {"node_table": accounts(900)}
    with pytest.raises(distgraph.DistgraphError, match="dated 2204-04-01"):
        run.update(
            file_of(tmp_path, [("a", "d", "2024-04-01"), ("a", "b", "2204-04-01")]), data=today
        )
    assert run.update(file_of(tmp_path, [("a", "d", "2024-04-01")]), data=today).version == 2
    assert_same_embeddings(run.embed(at="2024-03-10"), before)


def test_an_append_refuses_next_years_date_among_todays(tmp_path):
    def dated(*days):
        return [("a", "b", str(date.today() + timedelta(day))) for day in days]

    store = store_of(tmp_path, dated(-90, -80))
    with pytest.raises(distgraph.DistgraphError, match="far from all others"):
        ingest(DataOptions(path=file_of(tmp_path, dated(0, 365))), store.url, append=True)
    scheduled = DataOptions(path=file_of(tmp_path, dated(0, 20, 40)))
    assert ingest(scheduled, store.url, append=True).index.event_count == 5
    simulated = DataOptions(path=file_of(tmp_path, dated(130)))
    assert ingest(simulated, store.url, append=True).index.event_count == 6


def test_a_model_without_weights_has_nothing_to_fine_tune(tmp_path):
    data = {"path": events_file(tmp_path, FIRST)}
    distgraph.train(model="edgebank", data=data, out=tmp_path / "run", quiet=True)
    run = distgraph.Run(tmp_path / "run")
    assert run.update(finetune=True).version == 1
    assert run.update(events_file(tmp_path, LATER), finetune=True).version == 2
    assert record(run, 2)["weights"] == record(run, 1)["weights"]


def test_a_job_reads_only_the_record_of_the_version_that_it_uses(run, tmp_path):
    for start in range(0, 300, 100):
        run.update(events_file(tmp_path, LATER[start : start + 100]))
    (run.path / "versions/2/version.json").write_text("{")
    assert distgraph.embed(run=run.path, out=tmp_path / "out.parquet")["version"] == 4
    with pytest.raises(distgraph.DistgraphError, match=r"2/version\.json is damaged"):
        distgraph.embed(run=run.path, version=2, out=tmp_path / "second.parquet")


def test_a_deleted_version_is_replayed_and_its_number_stays_unused(run, tmp_path):
    for start in range(0, 300, 100):
        run.update(events_file(tmp_path, LATER[start : start + 100]))
    expected = run.embed()
    shutil.rmtree(run.path / "versions/2")
    assert_same_embeddings(distgraph.Run(run.path).embed(), expected)
    with pytest.raises(distgraph.DistgraphError, match="1 to 4 with gaps, not 2"):
        distgraph.embed(run=run.path, version=2, out=tmp_path / "out.parquet")
    assert run.update(events_file(tmp_path, [("a1", "a2", 5000)])).version == 5
    assert 2 not in record(run, 5)["memory"]["versions"]
