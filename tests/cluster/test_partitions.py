"""Several trainers over real Gloo, against one. No Ray: each trainer plans for itself."""

import json
import os

import pytest
import safetensors.torch
import torch
import torch.distributed as dist

from distgraph.evaluation.protocols import draw_up
from distgraph.memory.group import Group
from distgraph.progress import SILENT
from distgraph.run_folder import FINAL, RunFolder
from distgraph.sampling.planners import planner_for
from distgraph.training.engine import Engine
from distgraph.training.fit import fit
from graphs import ROLANDS, VARIANTS, config_of, random_events, store_of

TRAINERS = 3
COMMON = {
    "eval.ranked_negatives": 6,
    "train.epochs": 2,
    "train.batch_size": 16,
    "train.historical_share": 0.2,
}
# Ten nodes, so that trainers keep touching the same ones, and instants longer than a step.
TIED = random_events(200, 10, instants=14)
IN_SNAPSHOTS = {"model.snapshot": 3, "train.snapshot_steps": 2, "train.historical_share": 0}
SCENARIOS = {name: (TIED, COMMON | options) for name, options in VARIANTS.items()} | {
    "dyglib": (random_events(300, 30, instants=100), COMMON | {"protocol": "dyglib"}),
    "edgebank": (TIED, COMMON | {"model": "edgebank"}),
    "labels": (TIED, COMMON),
    **{name: (TIED, COMMON | options | IN_SNAPSHOTS) for name, options in ROLANDS.items()},
    **{
        f"roland_{protocol}": (
            TIED,
            COMMON | ROLANDS["roland"] | IN_SNAPSHOTS | {"protocol": protocol},
        )
        for protocol in ("fixed", "holdout")
    },
    "on_disk": (TIED, COMMON | {"memory.placement": "disk"}),
    # The second step has one event for three trainers, and one trainer owns no row at all.
    **{
        f"five_events_{name}": (
            [(n % 2, 1 - n % 2, n) for n in range(7)],
            COMMON | options | {"train.batch_size": 4, "protocol.validation_from": 5},
        )
        for name, options in VARIANTS.items()
    },
}


def train_all(stores, root, group):
    for name, (_, options) in SCENARIOS.items():
        config, folder = config_of(options), RunFolder(f"{root}/{name}-{group.size}")
        programme = draw_up(stores[name], config)
        planner = planner_for(programme.course, group.size)

        def request(chunk, planner=planner):
            return lambda: planner.chunk(chunk)[group.rank]

        metrics = fit(folder, Engine(config, programme, group, request, SILENT))
        if group.leads:
            folder.write_json("metrics.json", metrics)


def trainer(rank, stores, root):
    torch.set_num_threads(1)
    dist.init_process_group("gloo", f"file://{root}/meeting", rank=rank, world_size=TRAINERS)
    train_all(stores, root, Group(torch.device("cpu"), rank, TRAINERS, TRAINERS))
    dist.barrier()
    os._exit(0)  # Gloo's threads can abort an interpreter that is shutting down


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("partitions")
    stores = {
        name: store_of(
            root,
            events,
            {"label": "flag"} if name == "labels" else None,
            amount=range(len(events)),
            flag=[src % 2 for src, _, _ in events],
        )
        for name, (events, _) in SCENARIOS.items()
    }
    train_all(stores, root, Group(torch.device("cpu")))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GLOO_SOCKET_IFNAME", "lo")
        torch.multiprocessing.spawn(trainer, (stores, root), TRAINERS)
    return root


def memory_of(folder):
    shards = [safetensors.torch.load_file(file) for file in (folder / FINAL).glob("memory-*")]
    joined = {key: torch.cat([shard[key] for shard in shards]) for key in next(iter(shards), ())}
    return {key: values[joined["node"].argsort()] for key, values in joined.items()}


@pytest.mark.parametrize("name", SCENARIOS)
def test_three_trainers_give_the_losses_memory_and_scores_of_one(root, name):
    one, three = (root / f"{name}-{size}" for size in (1, TRAINERS))
    # Batch norm over the constant input multiplies rounding errors by 300.
    rounding = 1e-3 if name == "roland_paper_normed" else 1e-5
    losses = [RunFolder(str(folder)).losses() for folder in (one, three)]
    assert losses[1] == pytest.approx(losses[0], abs=rounding)
    torch.testing.assert_close(memory_of(three), memory_of(one), atol=100 * rounding, rtol=0)
    expected, found = (json.loads((folder / "metrics.json").read_text()) for folder in (one, three))
    for key in expected:
        if key.startswith(("validation", "test")):
            assert found[key] == pytest.approx(expected[key], abs=0.01)
        elif key.startswith("baseline"):  # the very same candidates
            assert found[key] == pytest.approx(expected[key], abs=1e-12)


def test_each_trainer_holds_only_its_share_of_the_rows(root):
    metrics = json.loads((root / f"tgn-{TRAINERS}/metrics.json").read_text())
    assert metrics["cluster"]["rows_per_trainer"] == [4, 3, 3]
    shards = sorted((root / f"tgn-{TRAINERS}" / FINAL).glob("memory-*"))
    nodes = [safetensors.torch.load_file(shard)["node"].tolist() for shard in shards]
    assert nodes == [[0, 3, 6, 9], [1, 4, 7], [2, 5, 8]]


def test_five_events_count_once_each_in_steps_of_four(root):
    metrics = json.loads((root / f"five_events_tgn-{TRAINERS}/metrics.json").read_text())
    assert metrics["steps"] == 4
    assert metrics["epochs"][1]["events"] == 5
    assert metrics["cluster"]["rows_per_trainer"] == [1, 1, 0]
