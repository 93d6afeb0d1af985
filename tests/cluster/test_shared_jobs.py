"""The jobs on a trained run, on three trainers over real Gloo, against one."""

import json
import os
from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
import torch.distributed as dist

import distgraph
from distgraph.cluster import local
from distgraph.evaluation import downstream, trees
from distgraph.memory.group import Group
from distgraph.progress import SILENT
from distgraph.sampling.planners import planner_for
from distgraph.training.engine import Engine
from graphs import file_of
from inference_runs import FIRST, LATER, columns, options_of

TRAINERS, FAMILIES = 3, ("nef_tgn", "roland")
OUTPUTS = ("embed.parquet", "top.parquet", "pairs.parquet", "evaluate/scores.parquet")


def use(root, family, name):
    run, out = {"run": root / family, "quiet": True}, root / name / family
    pairs = pa.table({"src": ["a1", "nobody"], "dst": ["a2", "a1"]})
    labels = pa.table({"node": [f"a{n}" for n in range(30)], "class": [0, 1] * 15})
    dated = {
        "path": labels.append_column("on", [[1400, 1555] * 15]),
        "label": "class",
        "date": "on",
    }
    distgraph.embed(out=out / OUTPUTS[0], at=1555, **run)
    distgraph.predict(out=out / OUTPUTS[1], top_k=2, **run)
    distgraph.predict(out=out / OUTPUTS[2], pairs=pairs, **run)
    distgraph.evaluate(out=out / "evaluate", **run)
    distgraph.classify(out=out / "classify", labels=dated, folds=2, **run)


def trainer(rank, root):
    torch.set_num_threads(1)
    dist.init_process_group("gloo", f"file://{root}/meeting", rank=rank, world_size=TRAINERS)
    group = Group(torch.device("cpu"), rank, TRAINERS, TRAINERS)

    def launch(config, programme, folder, progress, task, saves):
        planner = planner_for(programme.course, TRAINERS)

        def request(chunk):
            return lambda: planner.chunk(chunk)[rank]

        dist.barrier()  # every driver has looked at `out` before anyone writes to it
        results = [task(Engine(config, programme, group, request, SILENT))]
        dist.broadcast_object_list(results)
        if rank:
            raise StopIteration  # what follows is the one driver's work
        return results[0]

    def quietly(job):
        def call(**options):
            try:
                job(**options)
            except StopIteration:
                return

        return call

    def fit_trees(*arguments, **settings):
        with (root / f"fits-{rank}").open("a") as file:
            print(group.exchanges, file=file)
        return trees.fit_trees(*arguments, **settings)

    local.launch, downstream.fit_trees = launch, fit_trees
    for name in ("embed", "predict", "evaluate", "classify"):
        setattr(distgraph, name, quietly(getattr(distgraph, name)))
    for family in FAMILIES:
        use(root, family, "three")
    dist.barrier()
    os._exit(0)  # Gloo's threads can abort an interpreter that is shutting down


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("shared_jobs")
    first, later = (file_of(root, events, **columns(events)) for events in (FIRST, LATER))
    for family in FAMILIES:
        distgraph.train(options_of(family), data={"path": first}, out=root / family, quiet=True)
        distgraph.Run(root / family).update(later)
        use(root, family, "one")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GLOO_SOCKET_IFNAME", "lo")
        torch.multiprocessing.spawn(trainer, (root,), TRAINERS)
    return root


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("output", OUTPUTS)
def test_three_trainers_write_what_one_does(root, family, output):
    one, three = (pq.read_table(root / name / family / output) for name in ("one", "three"))
    assert one.schema.equals(three.schema, check_metadata=True)
    for name in one.column_names:
        if name == "embedding" or name.endswith("score"):
            np.testing.assert_allclose(three[name].to_pylist(), one[name].to_pylist(), atol=1e-4)
        else:
            assert three[name].to_pylist() == one[name].to_pylist()


@pytest.mark.parametrize("family", FAMILIES)
def test_three_trainers_report_what_one_does(root, family):
    def metrics(job):
        files = (root / name / family / job / "metrics.json" for name in ("one", "three"))
        return [json.loads(file.read_text()) for file in files]

    one, three = metrics("evaluate")
    assert three["test"] == pytest.approx(one["test"], abs=2e-3)
    one, three = metrics("classify")
    assert three["aggregates"] == one["aggregates"]
    assert three["labels"] == one["labels"]


def test_no_trainer_waits_for_more_than_one_fit_of_another(root):
    fits = [Counter((root / f"fits-{rank}").read_text().split()) for rank in range(TRAINERS)]
    assert max(max((one - other).values(), default=0) for one in fits for other in fits) == 1
