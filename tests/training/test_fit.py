import json
import re

import fsspec
import pytest
import safetensors.torch
import torch
import yaml

import distgraph
from distgraph.models.nef_tgn import NefTgn
from distgraph.run_folder import RunFolder
from distgraph.training.history import Epoch, History
from graphs import SMALL, config_of, file_of, habitual_events

STEPS_PER_EPOCH = 8


class Faulty(NefTgn):
    """Misbehaves from a given training step on."""

    fault, from_step, steps = None, 0, 0

    def forward(self, plan, rows):
        output = super().forward(plan, rows)
        self.steps += self.training
        if self.training and self.fault and self.steps >= self.from_step:
            return output._replace(logits=output.logits * type(self).fault)
        return output


@pytest.fixture
def run(tmp_path, monkeypatch):
    path = file_of(tmp_path, habitual_events(1000))
    monkeypatch.setattr("graphs.Faulty", Faulty, raising=False)

    def train(name, **options):
        base = {"data.path": path, "train.epochs": 3, "train.batch_size": 100}
        base |= {"model.factory": "graphs.Faulty", "train.learning_rate": 0.02}
        return distgraph.train(SMALL | base, out=tmp_path / name, quiet=True, **options)

    return train


def fail(monkeypatch, fault, from_step):
    monkeypatch.setattr(Faulty, "fault", fault)
    monkeypatch.setattr(Faulty, "from_step", from_step)


def scores(metrics):
    return {key: value for key, value in metrics.items() if key.startswith(("test", "baseline"))}


def test_a_run_learns_and_fills_its_folder(tmp_path, run):
    metrics = run("run")
    folder = tmp_path / "run"
    assert metrics == json.loads((folder / "metrics.json").read_text())
    assert metrics["test"]["ap"] > 0.9
    assert metrics["data"] == {"events": 1000, "nodes": 60, "skipped": 0}
    assert metrics["train_events_per_second"] > 0
    assert metrics["baseline"]["events"] == metrics["test"]["events"] == 100
    assert "random destination" in metrics["protocol"]["negatives"]
    assert yaml.safe_load((folder / "config.yaml").read_text())["train"]["batch_size"] == 100
    losses = (folder / "losses.csv").read_text().splitlines()
    assert (losses[0], len(losses)) == ("step,loss", 1 + 3 * STEPS_PER_EPOCH)
    assert f"{metrics['test']['ap']:.4f}" in (folder / "report.html").read_text()
    (shard,) = map(safetensors.torch.load_file, folder.glob("versions/1/memory-*"))
    assert shard["node"].tolist() == list(range(60))
    assert shard["updated"].max() == 999  # the closing replay took in the last event


def test_one_seed_repeats_exactly_and_another_does_not(tmp_path, run):
    first, again, other = run("a"), run("b"), run("c", seed=1)
    # More samplers may leave the trainer fewer threads, which would round otherwise.
    sampled = run("d", cluster={"samplers": 3, "threads": first["cluster"]["threads"]})
    assert scores(first) == scores(again) == scores(sampled) != scores(other)
    assert len({(tmp_path / name / "losses.csv").read_text() for name in "abd"}) == 1


def test_validating_changes_no_loss(tmp_path, run):
    run("with")
    assert "test" not in run("without", eval={"enabled": False})
    assert (tmp_path / "with/losses.csv").read_text() == (
        tmp_path / "without/losses.csv"
    ).read_text()


def test_each_epoch_starts_from_empty_memory(run, monkeypatch):
    held, forward = [], Faulty.forward

    def spy(self, plan, rows):
        if self.training:
            held.append(bool(rows["current"].any() or len(rows["pending"])))
        return forward(self, plan, rows)

    monkeypatch.setattr(Faulty, "forward", spy)
    run("run")
    assert held == [False, *[True] * (STEPS_PER_EPOCH - 1)] * 3


def test_the_test_uses_the_best_epochs_weights_with_their_own_memory(tmp_path, run, monkeypatch):
    short = run("short", train={"epochs": 2, "averaging": 0})
    fail(monkeypatch, -1, from_step=2 * STEPS_PER_EPOCH + 1)  # unlearns after epoch 2
    long = run("long", train={"epochs": 5, "patience": 5, "averaging": 0})
    assert (long["best_epoch"], len(long["epochs"])) == (2, 5)
    assert scores(long) == scores(short)
    for name in ("weights.safetensors", "memory-000000000000.safetensors"):
        files = (tmp_path / folder / "versions/1" / name for folder in ("short", "long"))
        torch.testing.assert_close(*map(safetensors.torch.load_file, files), atol=0, rtol=0)


def test_training_stops_when_patience_runs_out():
    def after(*validation):
        epochs = [Epoch(loss=1, events=1, seconds=1, validation=score) for score in validation]
        return History(epochs=epochs).finished(config_of({"train.patience": 2}).train)

    assert not after(0.5, 0.7, 0.6)
    assert after(0.5, 0.7, 0.6, 0.7)
    assert not after(None, None, None, None)


def test_a_nan_loss_names_its_step_and_the_run_resumes_from_the_last_good_epoch(
    tmp_path, run, monkeypatch
):
    unbroken = run("unbroken")
    fail(monkeypatch, float("nan"), from_step=STEPS_PER_EPOCH + 3)
    with pytest.raises(distgraph.DistgraphError, match=f"nan at step {STEPS_PER_EPOCH + 3}\\."):
        run("broken")
    kept = safetensors.torch.load_file(tmp_path / "broken/checkpoints/000001/state.safetensors")
    assert kept["weights"].isfinite().all()
    assert len(kept["losses"]) == STEPS_PER_EPOCH

    fail(monkeypatch, None, 0)
    with pytest.raises(distgraph.DistgraphError, match=re.escape("model.heads=2")):
        run("broken", model={"heads": 4})
    assert scores(run("broken")) == scores(unbroken)
    assert (tmp_path / "broken/losses.csv").read_text() == (
        tmp_path / "unbroken/losses.csv"
    ).read_text()


def test_a_finished_run_and_a_users_files_are_never_overwritten(tmp_path, run):
    run("run", train={"max_steps": 1})
    with pytest.raises(distgraph.DistgraphError, match="finished run"):
        run("run")
    (tmp_path / "config.yaml").write_text("mine")
    with pytest.raises(distgraph.DistgraphError, match="is no run"):
        run(".")
    assert (tmp_path / "config.yaml").read_text() == "mine"


def test_two_processes_cannot_share_a_run_folder(tmp_path, run):
    with (
        RunFolder(str(tmp_path / "run")).sole_use(),
        pytest.raises(distgraph.DistgraphError, match="in use by another process"),
    ):
        run("run")


def test_training_can_be_cut_short_by_steps_or_by_share(run):
    assert run("steps", train={"max_steps": 11})["steps"] == 11
    metrics = run("events", train={"share": 0.375, "epochs": 2})
    assert metrics["steps"] == 6
    assert metrics["test"]["events"] == 100


def test_steps_can_follow_time_windows(run):
    assert run("run", train={"batch_seconds": 50, "epochs": 1})["steps"] == 16


def test_a_run_can_live_on_another_file_system(tmp_path):
    options = {"data.path": file_of(tmp_path, habitual_events(300)), "train.epochs": 1}
    metrics = distgraph.train(SMALL | options, out="memory://runs/remote", quiet=True)
    with fsspec.open("memory://runs/remote/metrics.json") as file:
        assert json.load(file) == metrics


def test_text_in_the_configuration_stays_text_in_the_report(tmp_path, run):
    run("run", model={"name": "<script>alert(1)</script>"}, train={"epochs": 1})
    assert "<script>" not in (tmp_path / "run/report.html").read_text()


def test_a_run_resumes_on_its_own_generation_of_a_store_that_has_grown(tmp_path):
    events, store, out = habitual_events(600), tmp_path / "store", tmp_path / "run"
    distgraph.ingest(data={"path": file_of(tmp_path, events[:400])}, store=store, quiet=True)
    distgraph.train(SMALL | {"train.epochs": 1}, store=store, out=out, quiet=True)
    (out / "metrics.json").unlink()
    distgraph.ingest(data={"path": file_of(tmp_path, events[400:])}, store=store, quiet=True)
    resumed = distgraph.train(SMALL | {"train.epochs": 2}, store=store, out=out, quiet=True)
    assert (resumed["data"]["events"], len(resumed["epochs"])) == (400, 2)


def test_the_best_epoch_is_chosen_on_the_score_that_the_tested_model_has(run):
    metrics = run("run")
    assert max(epoch["validation"] for epoch in metrics["epochs"]) == metrics["validation"]["ap"]
