"""A Ray cluster of four machines that share nothing but an S3 server, and lose parts of themselves.

`pytest tests/cluster/test_faults.py --kills=5` is the long form: 20 kills at seeded moments.
"""

import json
import os
import random
import re
import secrets
import shutil
import signal
import sys
import tempfile
import threading
import time
from pathlib import Path

import pytest
from hosts import RAY_SETTINGS, Host, Switch, until

import distgraph
from distgraph.run_folder import RunFolder

HEAD, SAMPLERS, *TRAINERS = (f"10.77.0.{number}" for number in range(1, 5))
COMMON = {"checkpoint.every_steps": 10, "eval.ranked_events": 50, "eval.ranked_negatives": 20}
MODELS = {
    "nef_tgn": {"model": "nef_tgn", "train.epochs": 1, "train.batch_size": 50},
    "roland": {"model": "roland", "model.snapshot": "400events", "train.batch_size": 200},
}
NODES = 500
ON_RAY = {"cluster": "ray", "cluster.address": f"{HEAD}:6379", "cluster.threads": 1}
ON_RAY |= {"cluster.trainers": 2, "cluster.restarts": 99, "cluster.wait_seconds": 300}


class Cluster:
    def __init__(self, disk, log):
        self.switch, self.disk, self.log, self.hosts = Switch(), disk, log, {}
        self.environment = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(("AWS", "GLOO", "RAY"))
        } | {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "PYTHONUNBUFFERED": "1",
            **RAY_SETTINGS,
            "RAY_AUTH_TOKEN": secrets.token_hex(16),
            # Ray otherwise takes most of a minute to give a machine up.
            "RAY_health_check_period_ms": "1000",
            "RAY_health_check_timeout_ms": "3000",
            "RAY_health_check_failure_threshold": "3",
            "RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "0.5",  # and 2 s for each turn of a restart
            "AWS_ENDPOINT_URL": f"http://{HEAD}:9000",
            "AWS_ACCESS_KEY_ID": "dummy",
            "AWS_SECRET_ACCESS_KEY": "dummy",
            "AWS_DEFAULT_REGION": "us-east-1",
            "no_proxy": "*",
        }

    def boot(self, address, role=None):
        host = self.hosts[address] = Host(self.switch, address, self.disk, self.environment)
        joining = [f"--address={HEAD}:6379", f'--resources={{"{role}": 1}}', "--num-cpus=1"]
        leading = ["--head", "--num-cpus=0", "--include-dashboard=false"]
        options = [f"--node-ip-address={address}", "--object-store-memory=100000000"]
        # Ray refuses to join a cluster with this setting off. It is told its address all the same.
        several = ["env", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER=1"] if role else []
        host.check(*several, "ray", "start", *options, *(joining if role else leading))
        return host

    def start(self, job, options):
        return Job(self, job, options)

    def processes(self, title):
        return [found for host in self.hosts.values() for found in host.processes(title)]

    def fetch(self, name):
        return self.head.python(f"import s3fs; print(s3fs.S3FileSystem().cat({name!r}).decode())")

    def result(self, name):
        losses = [
            float(line.split(",")[1]) for line in self.fetch(f"bank/{name}/losses.csv").split()[1:]
        ]
        return losses, json.loads(self.fetch(f"bank/{name}/metrics.json"))

    def requests(self, pattern, since=0):
        """Return what the S3 server's log says since that byte of it."""
        return re.findall(pattern, self.log.read_text()[since:])

    def assert_nothing_is_left(self):
        titles = ("ray::SamplerActor", "ray::RayTrainWorker", "ray::Conductor")
        until(lambda: not any(map(self.processes, titles)), "the job's actors to end", 60)


class Job:
    def __init__(self, cluster, job, options):
        self.cluster, self.since, self.lines = cluster, len(cluster.log.read_text()), []
        self.process = cluster.head.start(
            "distgraph", job, *(f"{k}={v}" for k, v in options.items())
        )
        self._reader = threading.Thread(target=lambda: self.lines.extend(self.process.stdout))
        self._reader.start()

    @property
    def output(self):
        return "".join(self.lines)

    def finish(self, status=0):
        self.process.wait(600)
        self._reader.join()
        assert self.process.returncode == status, self.output
        return self.output

    def after_next(self, file):
        """Wait until this file of a checkpoint has been written once more."""
        since = len(self.cluster.log.read_text())

        def written():
            assert self.process.poll() is None, self.output
            return self.cluster.requests(rf"PUT \S+/checkpoints/\d+/{file}", since)

        until(written, f"a checkpoint's {file}", every=0.005)

    def driver(self):
        (driver,) = (
            p for p in self.cluster.head.processes("distgraph train") if "python" in p.exe()
        )
        return driver


@pytest.fixture(scope="module")
def bank(request):
    """Long enough for every kill to fall within training."""
    return {"data.events": 4000 + 4000 * request.config.getoption("--kills"), "data.nodes": NODES}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, bank):
    if not shutil.which("unshare") and not os.environ.get("CI"):
        pytest.skip("Ray is started only in Linux network namespaces")
    log = tmp_path_factory.mktemp("s3") / "requests.log"
    # Ray's socket paths must be short.
    with tempfile.TemporaryDirectory(prefix="dg") as disk, log.open("w") as requests:
        cluster = Cluster(Path(disk), log)
        try:
            cluster.head = cluster.boot(HEAD)
            cluster.head.start("moto_server", "-H", HEAD, "-p", 9000, output=requests)
            cluster.boot(SAMPLERS, "sampler")
            for address in TRAINERS:
                cluster.boot(address, "trainer")
            cluster.head.python("import s3fs; s3fs.S3FileSystem().mkdir('bank')")
            cluster.start("ingest", bank | {"store": "s3://bank/store"}).finish()
            yield cluster
        finally:
            for host in cluster.hosts.values():
                host.switch_off()
            cluster.switch.holder.kill()


def options_of(model, name, **more):
    places = {"store": "s3://bank/store", "out": f"s3://bank/{name}"}
    return COMMON | MODELS[model] | ON_RAY | places | more


@pytest.fixture(scope="module")
def unbroken(cluster):
    results = {}

    def of(model):
        if model not in results:
            cluster.start("train", options_of(model, f"unbroken-{model}")).finish()
            results[model] = cluster.result(f"unbroken-{model}")
        return results[model]

    return of


def test_machines_that_share_no_folder_give_the_local_result_and_fetch_the_index_once(
    cluster, unbroken, bank, tmp_path
):
    losses, metrics = unbroken("nef_tgn")
    local = distgraph.train(COMMON | MODELS["nef_tgn"] | bank, out=tmp_path, quiet=True)
    assert losses[:50] == pytest.approx(RunFolder(str(tmp_path)).losses()[:50], abs=1e-3)
    assert metrics["test"]["ap"] == pytest.approx(local["test"]["ap"], abs=0.005)

    out = "s3://bank/leads.parquet"
    cluster.start("predict", ON_RAY | {"run": "s3://bank/unbroken-nef_tgn", "out": out}).finish()
    read = f"pq.read_metadata(fsspec.open({out!r}).open()).num_rows"
    rows = cluster.head.python(f"import fsspec, pyarrow.parquet as pq; print({read})")
    assert int(rows) == 10 * NODES
    fetched = cluster.requests(r"(\S+) - - .*GET /bank/store/index/\S*entries")
    assert sorted(fetched) == [SAMPLERS, *TRAINERS]  # the head has it from the ingest
    assert "unreachable" in cluster.head.run("ip", "route", "get", "192.0.2.1")[0]
    cluster.assert_nothing_is_left()


def kill(cluster, job, victim, generator, options):
    """Return the job that goes on."""
    if victim == "sampler":
        (process,) = until(lambda: cluster.hosts[SAMPLERS].processes("ray::SamplerActor"), victim)
        process.kill()
    elif victim == "trainer":
        (process,) = cluster.hosts[generator.choice(TRAINERS)].processes("ray::RayTrainWorker")
        process.kill()
        until(
            lambda: job.process.poll() is not None or not cluster.processes("ray::RayTrainWorker"),
            "the group to end",
        )
    elif victim == "host":
        address = generator.choice(TRAINERS)
        cluster.hosts.pop(address).switch_off()
        until(lambda: not cluster.processes("ray::RayTrainWorker"), "the group to end")
        cluster.boot(address, "trainer")
    else:
        job.driver().kill()
        job.process.wait()
        cluster.assert_nothing_is_left()
        earlier, job = job, cluster.start("train", options)
        job.lines[:0] = earlier.lines
    return job


@pytest.mark.parametrize("model", MODELS)
def test_a_run_that_loses_samplers_trainers_hosts_and_itself_ends_as_an_unbroken_one(
    cluster, unbroken, model, request
):
    losses, metrics = unbroken(model)
    victims = ["sampler", "trainer", "job", "host"] * request.config.getoption("--kills")
    generator = random.Random(0)
    generator.shuffle(victims)
    victims = victims[list(MODELS).index(model) :: len(MODELS)]
    options = options_of(model, f"broken-{model}")
    job = cluster.start("train", options)
    for number, victim in enumerate(victims):
        job.after_next("contents.json")
        if number % 2:
            job.after_next("state.safetensors")  # its rows are being written now
        else:
            time.sleep(generator.uniform(0, 0.1))
        job = kill(cluster, job, victim, generator, options)
    output = job.finish()

    found_losses, found = cluster.result(f"broken-{model}")
    assert found_losses == losses
    assert found["test"] == metrics["test"]
    lost = re.findall(r"Trainer \d \(process \d+ on [\d.]+\) was lost", output)
    assert len(lost) == victims.count("trainer") + victims.count("host"), output
    assert output.count("Resuming after step") == len(victims) - victims.count("sampler"), output
    cluster.assert_nothing_is_left()


def test_sigterm_saves_and_the_run_resumes_on_one_trainer_without_ray(cluster, unbroken):
    losses, metrics = unbroken("nef_tgn")
    job = cluster.start("train", options_of("nef_tgn", "moved"))
    job.after_next("contents.json")
    job.driver().terminate()
    saved = int(re.search(r"Saved a checkpoint after step (\d+)", job.finish(143))[1])
    cluster.assert_nothing_is_left()
    local = {k: v for k, v in options_of("nef_tgn", "moved").items() if not k.startswith("cluster")}
    assert f"Resuming after step {saved}." in cluster.start("train", local).finish()
    found_losses, found = cluster.result("moved")
    assert found_losses[: saved + 50] == pytest.approx(losses[: saved + 50], abs=1e-3)
    assert found["test"]["ap"] == pytest.approx(metrics["test"]["ap"], abs=0.005)


def test_a_hung_sampler_and_a_hung_trainer_are_named_and_replaced(cluster, unbroken):
    losses, _ = unbroken("nef_tgn")
    patience = {"cluster.timeout_seconds": 20}  # a replacement must start within it, on a busy host
    job = cluster.start("train", options_of("nef_tgn", "hung", **patience))
    for address, title, news in (
        (SAMPLERS, "ray::SamplerActor", "Sampler 0 has hung"),
        (TRAINERS[1], "ray::RayTrainWorker", f"on {cluster.hosts[TRAINERS[1]].name}) has hung"),
    ):
        job.after_next("contents.json")
        (process,) = cluster.hosts[address].processes(title)
        process.send_signal(signal.SIGSTOP)
        until(lambda news=news: news in job.output or job.process.poll(), news)
    job.finish()
    assert cluster.result("hung")[0] == losses
    cluster.assert_nothing_is_left()


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        ({"out": "here"}, "cannot see .* Set out to a shared folder or a URL"),
        (
            {"store": "store", "data.events": 1000},
            "cannot open the store. Set store to a shared folder",
        ),
        ({"cluster.trainers": 3}, "needs 3 trainer and has 2"),
        (
            {"cluster.samplers": 2, "cluster.placement": "resources", "cluster.wait_seconds": 1},
            "2 sampler and has 1",
        ),
    ],
)
def test_what_the_cluster_cannot_do_gets_a_prompt_message(cluster, mistake, message):
    output = cluster.start("train", options_of("nef_tgn", secrets.token_hex(4), **mistake)).finish(
        1
    )
    assert re.search(f"error: .*{message}", output), output
    assert "Traceback" not in output
    cluster.assert_nothing_is_left()
