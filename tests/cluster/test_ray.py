import json
import re
import shutil
import signal
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
import torch
from hosts import until

import distgraph
from distgraph.run_folder import RunFolder
from graphs import SMALL, file_of, habitual_events
from inference_runs import FIRST, LATER, assert_same_embeddings, columns, options_of

BANK = {"data.events": 14_000, "train.max_steps": 50}
ARGUMENTS = [f"{key}={value}" for key, value in BANK.items()]
SUBMIT = ("ray", "job", "submit", "--working-dir", ".", "--", "python", "jobs/train.py")


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    return distgraph.train(BANK, out=tmp_path_factory.mktemp("local"), quiet=True)


def assert_same_run(folder, local):
    losses = RunFolder(str(folder)).losses()
    assert len(losses) == 50
    assert losses == pytest.approx(RunFolder(local["out"]).losses(), abs=1e-3)
    metrics = json.loads((folder / "metrics.json").read_text())
    assert metrics["test"] == pytest.approx(local["test"], abs=2e-3)
    assert metrics["baseline"] == pytest.approx(local["baseline"])
    return metrics["cluster"]


def name_of(process):
    with suppress(psutil.NoSuchProcess):
        return process.name()
    return ""


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def test_without_an_address_ray_is_started_here_and_one_trainer_equals_local(network, local):
    """The second job starts a second Ray from the same process."""
    program = f"""
import distgraph
distgraph.train({BANK}, cluster="ray", out="own")
distgraph.embed(run="own", cluster="ray", out="own.parquet")
"""
    status, output = network.run("python", "-c", program)
    assert status == 0, output
    assert assert_same_run(network.folder / "own", local)["name"] == "ray"


def test_a_run_that_cannot_be_written_to_can_be_asked(network, local):
    guard = 'mount --bind -o ro "$0" "$0" && ! touch "$0/file" && exec "$@"'
    embed = ("distgraph", "embed", f"run={local['out']}", "cluster=ray", "out=guarded.parquet")
    status, output = network.run("unshare", "--mount", "sh", "-c", guard, local["out"], *embed)
    assert status == 0, output


def test_two_seeds_share_a_ray_that_is_started_for_them(network):
    options = ("data.events=2000", "train.max_steps=1", "eval.enabled=false", "seeds=2")
    status, output = network.run("distgraph", "train", "cluster=ray", *options, "out=twice")
    assert status == 0, output
    runs = [json.loads(file.read_text()) for file in network.folder.glob("twice/*/metrics.json")]
    assert sorted((run["seed"], run["cluster"]["name"]) for run in runs) == [(0, "ray"), (1, "ray")]


def test_each_seed_frees_its_resources_in_a_ray_that_stays_and_has_no_dashboard(network):
    program = """
import sys, time, ray, distgraph
ray.init("local", num_cpus=2, include_dashboard=False)
options = {"data.events": 2000, "train.max_steps": 1, "eval.enabled": False, "seeds": 2}
distgraph.train(options | {"cluster.wait_seconds": 1}, cluster="ray", out="stays")
deadline = time.monotonic() + 60
while ray.available_resources().get("CPU") != 2:
    assert time.monotonic() < deadline, ray.available_resources()
    time.sleep(0.1)
assert "ray.train" not in sys.modules
"""
    status, output = network.run("python", "-c", program)
    assert status == 0, output


def test_a_job_on_one_node_starts_no_actor_that_it_can_do_without(network):
    """The shortcuts use private parts of Ray Train, and a new Ray may pass them by."""
    program = """
import ray, distgraph
ray.init("local", num_cpus=2, include_dashboard=False)
options = {"data.events": 2000, "train.max_steps": 1, "eval.enabled": False}
distgraph.train(options, cluster="ray", out="lean")
kinds = sorted(actor["ActorClassName"] for actor in ray._private.state.actors().values())
assert kinds == ["Conductor", "RayTrainWorker", "SamplerActor", "SynchronizationActor"], kinds
"""
    status, output = network.run("python", "-c", program)
    assert status == 0, output


@pytest.mark.parametrize("trainers", [1, 2])
def test_trainers_on_gpus_equal_local(network, local, trainers):
    if torch.cuda.device_count() < trainers:
        pytest.skip(f"needs {trainers} GPU(s)")
    options = ("cluster=ray", f"cluster.trainers={trainers}", f"out=gpus{trainers}")
    status, output = network.run("distgraph", "train", *ARGUMENTS, *options)
    assert status == 0, output
    assert assert_same_run(network.folder / f"gpus{trainers}", local)["device"] == "cuda"


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
def test_a_gpu_that_torch_cannot_use_gets_one_message(network):
    program = """
import ray, distgraph
ray.init("local", num_cpus=2, num_gpus=1, include_dashboard=False)
distgraph.train({"data.events": 2000}, cluster="ray", out="unusable")
"""
    _, output = network.run("python", "-c", program)
    assert "DistgraphError: Ray gave a trainer a GPU, but torch finds none" in output, output
    assert "Restarting" not in output


def test_gpus_get_samplers_on_their_share_of_the_free_cores(network):
    program = """
import time, ray
from distgraph.cluster.ray_resources import allot
from distgraph.config.run import ClusterOptions

def samplers(copies_index=False, **options):
    return allot(ClusterOptions(name="ray", **options), copies_index).samplers

ray.init("local", num_cpus=8, num_gpus=2, include_dashboard=False)
assert (samplers(), samplers(trainers=2), samplers(device="cpu")) == (3, 6, 1)
assert (samplers(samplers=8), samplers(copies_index=True)) == (8, 1)
ray.get(ray.util.placement_group([{"CPU": 5}]).ready())
while ray.available_resources()["CPU"] > 3:
    time.sleep(0.1)
assert samplers(trainers=1) == 2

ray.get(ray.util.placement_group([{"CPU": 3}]).ready())
trainer = allot(ClusterOptions(name="ray"), False).trainer | {"GPU": 1}
assert ray.util.placement_group([trainer]).wait(60), "samplers can keep a trainer from its GPU"
"""
    status, output = network.run("python", "-c", program)
    assert status == 0, output


def test_samplers_for_gpus_count_only_the_cores_of_their_own_nodes(network):
    program = """
import ray
from ray.cluster_utils import Cluster
from distgraph.cluster.ray_resources import allot
from distgraph.config.run import ClusterOptions

cluster = Cluster()
cluster.add_node(num_cpus=6, num_gpus=1, include_dashboard=False)
cluster.add_node(num_cpus=3, resources={"sampler": 8})
ray.init(cluster.address)
while "sampler" not in ray.available_resources():
    pass
assert allot(ClusterOptions(name="ray"), False).samplers == 3
"""
    status, output = network.run("python", "-c", program)
    assert status == 0, output


def test_a_gpus_node_that_declares_no_cpu_counts_as_one_core(network):
    program = """
import ray
from distgraph.cluster.ray_resources import cores_of_this_node

ray.init("local", num_cpus=0, num_gpus=1, include_dashboard=False)
assert cores_of_this_node() == 1
"""
    status, output = network.run("python", "-c", program)
    assert status == 0, output


def test_samplers_that_find_no_place_are_named(network):
    program = """
import ray, distgraph
from distgraph.cluster import ray_watch

ray_watch._START_SECONDS = 0
ray.init("local", num_cpus=2, resources={"sampler": 1}, include_dashboard=False)
ray.get(ray.util.placement_group([{"sampler": 1}]).ready())
distgraph.train({"data.events": 2000, "cluster.wait_seconds": 15}, cluster="ray", out="unplaced")
"""
    _, output = network.run("python", "-c", program)
    assert "The samplers have not started" in output, output


def test_sigterm_before_the_trainers_start_ends_the_job_and_its_own_ray(network):
    with network.running(
        "distgraph", "train", "cluster=ray", "data.events=3000000", "out=early"
    ) as process:
        until(lambda: (network.folder / "early").exists(), "the ingest")
        started = psutil.Process(process.pid).children(recursive=True)
        assert "raylet" in map(name_of, started)
        process.terminate()
        output, _ = process.communicate(timeout=60)
    assert process.returncode == 128 + signal.SIGTERM, output
    until(lambda: not any(map(is_alive, started)), "Ray to end", 30)


def test_the_conductors_death_gets_one_message(network):
    options = ("data.events=2000", "train.epochs=999", "train.patience=999", "out=unconducted")
    with network.running("distgraph", "train", "cluster=ray", *options) as process:
        next(line for line in process.stdout if "validation AP" in line)
        started = psutil.Process(process.pid).children(recursive=True)
        next(one for one in started if name_of(one).startswith("ray::Conductor")).kill()
        output, _ = process.communicate(timeout=120)
    assert "error: The process that controls the trainers died" in output, output
    assert "Traceback" not in output


def test_each_run_of_a_sweep_goes_to_its_own_address(head, tmp_path):
    (tmp_path / "experiment").mkdir()
    axis = "# @package _global_\nsweep:\n  cluster.address: auto,http://127.0.0.1:8265\n"
    (tmp_path / "experiment/two.yaml").write_text(axis)
    brief = ("data.events=2000", "train.max_steps=1", "eval.enabled=false", "cluster=ray")
    _, output = head.run("distgraph", "train", "--config-dir", tmp_path, "experiment=two", *brief)
    assert output.count("trainer(s) and") == 1, output
    assert "failed: Cannot reach Ray at http" in output.partition("\nerror: ")[2], output


def test_a_submitted_job_on_two_trainers_equals_local_and_its_results_last(head, local):
    sizes = ("cluster.trainers=2", "cluster.samplers=2")
    status, output = head.run(*SUBMIT, *ARGUMENTS, *sizes, "out=runs/two")
    assert status == 0, output
    assert f"Results are in {head.folder / 'runs/two'}" in output
    rows = assert_same_run(head.folder / "runs/two", local)["rows_per_trainer"]
    nodes = local["data"]["nodes"]
    assert rows == [nodes - nodes // 2, nodes // 2]


def test_the_papers_model_and_a_published_protocol_run_on_two_trainers(head, tmp_path):
    events = habitual_events(600)
    path = file_of(tmp_path, events, status=[src % 2 for src, _, _ in events])
    options = SMALL | {"data.path": path, "data.label": "status", "train.epochs": 1}
    options |= {"model": "nef_tgn_paper", "protocol": "dyglib"}
    local = distgraph.train(options, out=tmp_path / "local", quiet=True)
    arguments = (f"{key}={value}" for key, value in options.items())
    status, output = head.run(*SUBMIT, *arguments, "cluster.trainers=2", f"out={tmp_path}/ray")
    assert status == 0, output
    metrics = json.loads((tmp_path / "ray/metrics.json").read_text())
    for key in ("test", "test_historical", "test_new_nodes", "test_labels"):
        assert metrics[key] == pytest.approx(local[key], abs=0.02)


def test_ctrl_c_stops_a_run_on_ray_and_the_same_out_resumes_it(head):
    options = {"data.events": 5000, "train.epochs": 999, "train.patience": 999}
    arguments = (f"{key}={value}" for key, value in options.items())
    on_head = ("cluster=ray", "cluster.address=auto", "cluster.trainers=2")
    with head.running("distgraph", "train", *arguments, *on_head, "out=stopped") as process:
        first = next(line for line in process.stdout if "validation AP" in line)
        process.send_signal(signal.SIGINT)
        output, _ = process.communicate(timeout=120)
    assert process.returncode == 130, output
    assert "Traceback" not in output
    epochs = len(RunFolder(str(head.folder / "stopped")).losses()) // 20
    options |= {"train.epochs": epochs + 2}
    resumed = distgraph.train(options, out=head.folder / "stopped", quiet=True)
    assert len(resumed["epochs"]) == epochs + 2
    assert f"{resumed['epochs'][0]['events'] / resumed['epochs'][0]['seconds']:,.0f}" in first


def test_the_bare_script_can_be_submitted(head):
    status, output = head.run("ray", "job", "submit", "jobs/train.py", "data.events=2000")
    assert status == 0, output
    folder = Path(re.search("Results are in (.*)", output)[1])
    assert folder.parent == head.folder / "runs"
    metrics = json.loads((folder / "metrics.json").read_text())
    assert (metrics["cluster"]["name"], metrics["synthetic"]) == ("ray", True)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (["cluster.device=cuda", "cluster.trainers=64"], "needs 64 GPU and has 0"),
        (["train.learning_rate=1e30", "cluster.trainers=2"], "The loss became"),
    ],
)
def test_a_mistake_on_the_cluster_gets_one_message(head, mistake, message):
    status, output = head.run(*SUBMIT, *ARGUMENTS, *mistake)
    assert status != 0
    assert re.search(f"error: .*{message}", output), output
    assert "Traceback" not in output


def test_a_wrong_token_is_not_blamed_on_the_address(head):
    options = ("cluster=ray", "cluster.address=127.0.0.1:6379", "out=refused")
    _, output = head.run("env", "RAY_AUTH_TOKEN=another", "distgraph", "train", *options)
    assert "error: Cannot sign in to Ray at 127.0.0.1:6379" in output, output


def test_roland_submitted_to_two_trainers_equals_local(head, tmp_path):
    options = {"model": "roland", "data.events": 3000, "model.snapshot": "10%"}
    options |= {"train.batch_size": 100, "eval.ranked_negatives": 50}
    local = distgraph.train(options, out=tmp_path / "local", quiet=True)
    arguments = (f"{key}={value}" for key, value in options.items())
    sizes = ("cluster.trainers=2", "cluster.samplers=2")
    status, output = head.run(*SUBMIT, *arguments, *sizes, f"out={tmp_path}/ray")
    assert status == 0, output
    losses = RunFolder(f"{tmp_path}/ray").losses()
    assert losses == pytest.approx(RunFolder(local["out"]).losses(), abs=1e-3)
    metrics = json.loads((tmp_path / "ray/metrics.json").read_text())
    assert metrics["test"] == pytest.approx(local["test"], abs=0.01)


def test_an_update_submitted_to_two_trainers_equals_local(head, tmp_path):
    first, later = (file_of(tmp_path, events, **columns(events)) for events in (FIRST, LATER))
    distgraph.train(options_of("nef_tgn"), data={"path": first}, out=tmp_path / "local", quiet=True)
    shutil.copytree(tmp_path / "local", tmp_path / "ray")
    command = (*SUBMIT[:-1], "jobs/update.py", f"run={tmp_path}/ray", f"data.path={later}")
    status, output = head.run(*command, "cluster.trainers=2")
    assert status == 0, output
    local = distgraph.Run(tmp_path / "local").update(later)
    assert_same_embeddings(distgraph.Run(tmp_path / "ray").embed(), local.embed())


def test_a_submitted_scaling_sweep_counts_what_two_trainers_send(head):
    sizes = ("data.events=2000", "rounds=1", "cluster.trainers=2", "scaling.samplers=1")
    submit = (*SUBMIT[:-1], "jobs/bench.py", "suite=scaling")
    status, output = head.run(*submit, *sizes, "out=runs/scaling")
    assert status == 0, output
    (row,) = json.loads((head.folder / "runs/scaling/bench.json").read_text())["rows"]
    assert (row["launcher"], row["trainers"], row["machines"]) == ("ray", 2, 1)
    assert row["exchange_gb"] > 0
    assert 0 < row["exchange_seconds"] < row["epoch_seconds"]
