import random
import signal
import subprocess
import sys
import time

import pytest
import torch
from torch.testing import assert_close

import distgraph
from distgraph.memory import table
from distgraph.run_folder import RunFolder
from distgraph.training import checkpoints, session
from distgraph.training.learner import Learner
from graphs import ROLANDS, SMALL, config_of, file_of, habitual_events

# Instants and snapshots take several steps, so a checkpoint can fall inside one.
EVENTS = [(src, dst, at // 45 * 4) for src, dst, at in habitual_events(900, nodes=30)]
BASE = SMALL | {"train.epochs": 2, "train.batch_size": 20, "checkpoint.every_steps": 7}
BASE |= {"eval.ranked_events": 10, "eval.ranked_negatives": 10}
KINDS = {
    "nef_tgn": {"model": "nef_tgn"},
    "half_precision": {"model": "tgn", "memory.precision": 16, "memory.placement": "disk"},
    "roland_holdout": ROLANDS["roland"] | {"protocol": "holdout"},
    "roland_live": ROLANDS["roland"],
    "roland_within_snapshots": ROLANDS["roland"] | {"model.snapshot": 30, "train.batch_size": 3},
}


class Killed(BaseException):
    pass


@pytest.fixture
def run(tmp_path):
    path = file_of(tmp_path, EVENTS)

    def train(name, options=None, quiet=True):
        given = BASE | {"data.path": path, "store": tmp_path / "store"} | (options or {})
        if config_of(given).protocol.by_snapshot:
            del given["train.epochs"]
        return distgraph.train(given, out=tmp_path / name, quiet=quiet)

    return train


def kill_at(monkeypatch, owner, name, call):
    original, calls = getattr(owner, name), iter(range(1, 10**9))

    def dying(*arguments, **options):
        if next(calls) == call:
            raise Killed
        return original(*arguments, **options)

    monkeypatch.setattr(owner, name, dying)


def interrupted(run, name, options, owner, function, call):
    with pytest.MonkeyPatch.context() as patch:
        kill_at(patch, owner, function, call)
        with pytest.raises(Killed):
            run(name, options)


def assert_same_run(found, expected):
    assert RunFolder(found["out"]).losses() == RunFolder(expected["out"]).losses()
    for key in ("test", "baseline", "steps", "best_epoch"):
        assert found[key] == expected[key]
    assert distgraph.Run(found["out"]).embed().equals(distgraph.Run(expected["out"]).embed())


@pytest.mark.parametrize("kind", KINDS)
def test_a_run_killed_again_and_again_ends_as_an_unbroken_one(run, kind, capsys):
    unbroken, generator = run("unbroken", KINDS[kind]), random.Random(0)
    for _ in range(3):
        interrupted(
            run,
            "broken",
            KINDS[kind],
            Learner,
            "step",
            generator.randint(18, 30) // (1 + (kind == "roland_live")),
        )
    assert_same_run(run("broken", KINDS[kind], quiet=False), unbroken)
    assert "Resuming after step" in capsys.readouterr().out
    assert len(RunFolder(unbroken["out"]).checkpoints()) == 1


@pytest.mark.parametrize("left", [None, "origin.json.partial"])
def test_a_run_whose_first_write_failed_starts_again(tmp_path, run, left):
    (tmp_path / "broken/checkpoints").mkdir(parents=True)
    if left:
        (tmp_path / "broken/checkpoints" / left).touch()
    assert run("broken", {"train.max_steps": 1})["steps"] == 1


@pytest.mark.parametrize("short_by", [0, 5])
def test_an_epoch_that_max_steps_cut_short_does_not_count_once_that_is_lifted(run, short_by):
    whole = run("unbroken", {"train.epochs": 1})["steps"]
    options = {"train.epochs": 1, "train.max_steps": whole - short_by}
    interrupted(run, "broken", options, session.Session, "close", 1)
    assert run("broken", {"train.epochs": 1})["steps"] == (2 * whole - 5 if short_by else whole)


@pytest.mark.parametrize("write", [7, 8, 9, 10])
def test_a_checkpoint_that_was_being_written_is_never_chosen(tmp_path, run, write):
    interrupted(run, "broken", None, RunFolder, "write", write)
    assert_same_run(run("broken"), run("unbroken"))


@pytest.mark.parametrize("closing", [False, True])
def test_the_replays_for_validation_and_the_test_resume_too(run, monkeypatch, closing):
    monkeypatch.setattr(session, "REPLAYED_BETWEEN_CHECKS", 5)
    monkeypatch.setattr(checkpoints, "_WORK_PER_SAVE", 0)
    options = {"train.max_steps": 1, "checkpoint.every_seconds": 1e-9, "protocol": "dyglib"}
    in_an_epoch, save_if_due = [], session.Session.save_if_due

    def noting(self):
        in_an_epoch.append(self.history.open_epoch is not None)
        save_if_due(self)

    monkeypatch.setattr(session.Session, "save_if_due", noting)
    unbroken = run("unbroken", options)
    assert in_an_epoch.count(True) > 2
    assert in_an_epoch.count(False) > 10
    for call in (in_an_epoch.count(True) + 4, 7) if closing else (3,):
        interrupted(run, "broken", options, session.Session, "save_if_due", call)
    resumed = run("broken", options)
    assert_same_run(resumed, unbroken)
    assert resumed["test_new_nodes"] == unbroken["test_new_nodes"]


@pytest.mark.parametrize("file", ["state.safetensors", "memory-0*", "contents.json"])
def test_a_damaged_checkpoint_falls_back_on_the_one_before_and_says_so(tmp_path, run, capsys, file):
    interrupted(run, "broken", None, Learner, "step", 25)
    assert RunFolder(f"{tmp_path}/broken").checkpoints() == [
        "checkpoints/000002",
        "checkpoints/000003",
    ]
    (damaged,) = (tmp_path / "broken/checkpoints/000003").glob(file)
    damaged.write_bytes(damaged.read_bytes()[:-2] + b"??")
    assert_same_run(run("broken", quiet=False), run("unbroken"))
    said = capsys.readouterr().out
    assert f"{damaged} is damaged" in said
    assert "Resuming after step 15." in said


def test_with_no_sound_checkpoint_nothing_is_overwritten(tmp_path, run):
    interrupted(run, "broken", None, Learner, "step", 10)
    (tmp_path / "broken/checkpoints/000001/state.safetensors").write_bytes(b"torn")
    with pytest.raises(distgraph.DistgraphError, match="No earlier checkpoint is sound"):
        run("broken")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_first_and_a_new_process_resumes(tmp_path, run, number):
    options = BASE | {"train.epochs": 8, "checkpoint.every_steps": 10**6}
    unbroken = run("unbroken", options)
    arguments = [f"{key}={value}" for key, value in options.items()]
    arguments += [f"store={tmp_path}/store", f"out={tmp_path}/stopped"]
    command = [sys.executable, "-u", "-c", "from distgraph.cli import main; main()", "train"]
    with subprocess.Popen([*command, *arguments], stdout=-1, stderr=-2, text=True) as process:
        next(line for line in process.stdout if line.startswith("Epoch 1 "))
        process.send_signal(number)
        output = process.stdout.read()
    steps = len(RunFolder(f"{tmp_path}/stopped").losses())
    assert process.returncode == 128 + number, output
    assert f"Saved a checkpoint after step {steps}." in output
    assert_same_run(run("stopped", options), unbroken)


def test_a_full_disk_is_named_and_the_run_resumes_once_there_is_room(tmp_path, run, monkeypatch):
    from fsspec.implementations.local import LocalFileSystem

    pipe = LocalFileSystem.pipe_file

    def filling(self, path, content, **options):
        pipe(self, "/dev/full" if "000002/memory" in path else path, content, **options)

    with monkeypatch.context() as patch:
        patch.setattr(LocalFileSystem, "pipe_file", filling)
        with pytest.raises(distgraph.DistgraphError, match=r"No space left on device\. Free some"):
            run("broken")
    assert_same_run(run("broken"), run("unbroken"))


def test_a_table_that_will_not_fit_is_refused_and_auto_moves_to_the_disk(run, monkeypatch):
    monkeypatch.setattr(table, "available_memory", lambda: 1000)
    with pytest.raises(distgraph.DistgraphError, match=r"memory\.precision=16, add trainers"):
        run("host", {"memory.placement": "host"})
    assert table.fitting_placement("auto", 600, torch.device("cpu"), 1) == "disk"
    assert table.fitting_placement("auto", 400, torch.device("cpu"), 1) == "host"


def test_sixteen_bit_rows_take_half_the_bytes_for_nearly_the_same_result(tmp_path, run):
    runs = [run(str(bits), {"memory.precision": bits}) for bits in (32, 16)]
    sizes = [
        next((tmp_path / str(bits)).glob("versions/1/memory-*")).stat().st_size for bits in (32, 16)
    ]
    assert sizes[1] < 0.6 * sizes[0]
    assert_close(*(RunFolder(one["out"]).losses() for one in runs), atol=1e-3, rtol=0)


def test_the_phases_of_a_run_are_timed_apart(run):
    started, seconds = time.perf_counter(), run("run")["seconds"]
    assert {"training", "validating", "testing", "saving", "waiting for samplers"} < seconds.keys()
    assert 0 < sum(seconds.values()) < time.perf_counter() - started


def test_a_long_commit_saves_on_the_way(run, monkeypatch):
    monkeypatch.setattr(session, "REPLAYED_BETWEEN_CHECKS", 2)
    monkeypatch.setattr(checkpoints, "_WORK_PER_SAVE", 0)
    options = ROLANDS["roland"] | {"checkpoint.every_seconds": 1e-9}
    save = checkpoints.Checkpoints.save

    def dying_within_a_commit(self, history, state):
        save(self, history, state)
        if (place := history.open_snapshot) and place.steps and not place.exam:
            raise Killed

    with monkeypatch.context() as patch:
        patch.setattr(checkpoints.Checkpoints, "save", dying_within_a_commit)
        with pytest.raises(Killed):
            run("broken", options)
    assert_same_run(run("broken", options), run("unbroken", options))


def test_leaving_out_a_layers_argument_is_a_change_of_model(run):
    options = ROLANDS["roland_SAGEConv"]
    interrupted(
        run, "run", options | {"model.roland.layer_arguments.aggr": "max"}, Learner, "step", 20
    )
    with pytest.raises(distgraph.DistgraphError, match="aggr=max"):
        run("run", options)
