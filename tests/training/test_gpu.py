"""`make gpu` runs these. Each compares a GPU with the CPU."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch

import distgraph
from distgraph.evaluation.programme import Exam
from distgraph.training.learner import Learner
from graphs import (
    ROLANDS,
    SMALL,
    VARIANTS,
    all_rows,
    engine_of,
    file_of,
    habitual_events,
    losses_and_rows,
    random_events,
    scores_of,
    store_of,
)
from inference_runs import FIRST, LATER, assert_same_embeddings, columns, options_of

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")

GPU = {"cluster.device": "cuda"}
SET_UPS = VARIANTS | {
    **{name: options | {"protocol": "holdout"} for name, options in ROLANDS.items()},
    # Batch norm over constant rows blows up rounding, even between two numbers of CPU threads. So
    # this has no block on the constant input, and the first, empty snapshot moves no weight.
    "roland_paper_normed": ROLANDS["roland_paper_normed"]
    | {"protocol": "holdout", "model.roland.input_blocks": 0}
    | {"train.optimizer": "adam", "train.learning_rate": 1e-9},
    "narrowed_time_code": {"model": "tgn", "model.time_width": 100},
    "no_graphs": {"cluster.cuda_graphs": False},
    "on_host": {"memory.placement": "host"},
    "on_disk": {"memory.placement": "disk"},
    "many_shapes": {"train.batch_size": 700, "train.batch_seconds": 7},
}


@pytest.fixture(autouse=True)
def _full_precision(monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)  # for the LSTM


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    """Some instants are longer than a step, so rows are staged."""
    events = random_events(3000, 400, instants=60)
    folder = tmp_path_factory.mktemp("store")
    return store_of(folder, events, amount=range(3000), type=["a", "b", "c"] * 1000)


@pytest.mark.parametrize("name", SET_UPS)
def test_training_gives_the_cpus_losses_and_rows(store, name):
    options = {"train.batch_size": 60, "train.optimizer": "sgd"} | SET_UPS[name]
    torch.testing.assert_close(
        losses_and_rows(store, options | GPU), losses_and_rows(store, options), atol=1e-3, rtol=1e-3
    )


def test_scores_are_the_cpus(store, variant):
    on_gpu, on_cpu = (scores_of(store, variant | device, fit_on=999) for device in (GPU, {}))
    np.testing.assert_allclose(on_gpu, on_cpu, atol=1e-3)


def test_a_named_layer_with_dropout_repeats(store):
    options = SET_UPS["roland_GATConv"] | GPU | {"model.roland.layer_arguments.dropout": 0.5}
    options |= {"train.optimizer": "sgd"}
    first, second = (losses_and_rows(store, options) for _ in range(2))
    torch.testing.assert_close(first, second, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("model", ["nef_tgn", "tgn"])
def test_the_host_never_waits_for_the_gpu_within_a_step(store, model):
    with engine_of(store, GPU | {"model": model, "train.batch_size": 60}) as engine:
        learner = Learner(engine.model, engine.config.train, engine.group)
        part = engine.programme.training._replace(epoch=1)
        list(engine.train(part, learner, None))
        engine.forget()
        torch.cuda.set_sync_debug_mode("error")
        try:
            losses = [loss for loss, _ in engine.train(part, learner, None)]
            with pytest.raises(RuntimeError, match="synchroniz"):
                losses[0].item()
        finally:
            torch.cuda.set_sync_debug_mode("default")


def test_graphs_follow_the_weights_to_a_new_learner(store):
    def rows(options):
        with engine_of(store, options | {"train.batch_size": 60}) as engine:
            replay = [Exam(engine.programme.training._replace(source=None))]
            engine.replay(replay, None)
            Learner(engine.model, engine.config.train, engine.group).weights.mul_(0.5)
            engine.forget()
            engine.replay(replay, None)
            return all_rows(engine.memory.table, "current")

    torch.testing.assert_close(rows(GPU), rows({}), atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("more", [{}, {"train.precision": 16}, {"memory.precision": 16}], ids=str)
def test_a_whole_run_scores_as_on_the_cpu(tmp_path, more):
    options = SMALL | {"data.path": file_of(tmp_path, habitual_events(3000)), "train.epochs": 3}
    options |= {"train.batch_size": 100, "train.learning_rate": 0.02}
    on_cpu = distgraph.train(options | {"cluster.device": "cpu"}, out=tmp_path / "a", quiet=True)
    on_gpu = distgraph.train(options | more, out=tmp_path / "b", quiet=True)
    assert on_gpu["cluster"]["device"] == "cuda"
    assert on_gpu["test"]["ap"] == pytest.approx(on_cpu["test"]["ap"], abs=0.01 if more else 2e-3)


@pytest.mark.parametrize("family", ["nef_tgn", "roland", "roland_live"])
def test_a_run_from_a_gpu_resumes_updates_and_answers_as_on_a_cpu(tmp_path, family):
    run, out = tmp_path / "run", tmp_path / "out.parquet"
    first, later = (file_of(tmp_path, events, **columns(events)) for events in (FIRST, LATER))
    options = options_of(family) | GPU | {"data.path": first}
    shorter = {} if family == "roland_live" else {"train.epochs": 1}
    steps = distgraph.train(options | shorter, out=run, quiet=True)["steps"]
    (run / "metrics.json").unlink()
    resumed = distgraph.train(options, out=run, quiet=True)
    assert resumed["steps"] == steps * (3 if shorter else 1)
    distgraph.update(GPU, run=run, data={"path": later}, finetune=True, quiet=True)

    pairs = {"src": ["a1", "a2", "nobody"], "dst": ["a2", "a35", "a1"]}
    embeddings, scores = [], []
    for device in (GPU, {"cluster.device": "cpu"}):
        distgraph.embed(device, run=run, out=out, at=LATER[110][2], quiet=True)
        embeddings.append(pq.read_table(out))
        out.unlink()
        distgraph.predict(device | {"pairs": pa.table(pairs)}, run=run, out=out, quiet=True)
        scores.append(pq.read_table(out)["next_event_score"].to_numpy())
        out.unlink()
    assert_same_embeddings(*embeddings)
    np.testing.assert_allclose(*scores, atol=1e-4)
