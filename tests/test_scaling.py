"""The scaling sweep and the capacity estimate at toy size. No test depends on a time."""

import csv
import json
import pkgutil
import subprocess
import sys

import numpy as np
import psutil
import pytest

import distgraph
from distgraph.bench import fresh_process, scaling, trial
from distgraph.bench.estimate import Estimate, Size
from distgraph.bench.graph_sizes import GraphSizes
from distgraph.bench.load import Load, Loads
from distgraph.bench.trial import Setup
from distgraph.bench.trial_tasks import stretches
from distgraph.config.bench import BenchConfig
from distgraph.config.compose import choices, compose
from distgraph.config.scaling import CapacityOptions
from distgraph.errors import DistgraphError
from distgraph.progress import SILENT
from distgraph.sampling.snapshots import snapshot_steps
from distgraph.store.ingest import ingest
from distgraph.store.options import DataOptions
from graphs import SMALL, file_of, habitual_events

QUICK = {"rounds": 1, "events": 100, "batch_size": 50, "scaling": {"options": SMALL}}


@pytest.fixture(scope="module")
def bank(tmp_path_factory):
    return ingest(DataOptions(events=1000, nodes=100), tmp_path_factory.mktemp("bank"))


@pytest.fixture
def trials(monkeypatch):
    """Runs trials in this process, and lists their batch sizes. `faults` strike at such a size."""

    class Trials(list):
        def __init__(self):
            self.faults = {}

        def measure(self, function, progress, **arguments):
            self.append(arguments["options"]["train"]["batch_size"])
            if fault := self.faults.get(self[-1]):
                raise fault
            figures = pkgutil.resolve_name(function)(progress=progress, **arguments)
            return json.loads(json.dumps(figures)) | {"private_gb": 0}

    monkeypatch.setattr(trial, "measure", (own := Trials()).measure)
    return own


def sweep(store, out, **options):
    return distgraph.benchmark(QUICK, suite="scaling", store=store.url, out=out, **options)


def config_of(**options):
    return compose(BenchConfig, "bench", {"suite": "scaling"} | options)


def test_a_sweep_measures_a_shared_point_once_and_writes_its_tables(bank, tmp_path, trials, capsys):
    axes = {"events": "500,1e3", "batch_sizes": "50,100"}
    small, whole, base, large = sweep(bank, tmp_path, scaling=axes)["rows"]
    assert trials == [50, 50, 100]
    assert [(row["events"], row["nodes"]) for row in (small, whole)] == [(500, 50), (1000, 100)]
    assert (base["axis"], base["epoch_events"], large["batch_size"]) == ("batch_size", 800, 100)
    assert base["plan_gb"] > 0 == base["exchange_gb"]
    with (tmp_path / "scaling.csv").open() as file:
        assert [float(row["speedup"]) for row in csv.DictReader(file)] == [
            row["speedup"] for row in (small, whole, base, large)
        ]
    assert f"{large['events_per_second']:,.0f}" in capsys.readouterr().out
    assert (tmp_path / "scaling.html").read_text().count("<figure>") == 8
    assert not (tmp_path / ".trial").exists()


def test_a_sweep_cut_short_keeps_its_points_and_goes_on(bank, tmp_path, trials):
    trials.faults = {60: DistgraphError("<b>No room</b>"), 70: KeyboardInterrupt()}
    axes = {"batch_sizes": [50, 60, 70]}
    with pytest.raises(KeyboardInterrupt):
        sweep(bank, tmp_path, scaling=axes)
    assert len((tmp_path / "scaling.csv").read_text().splitlines()) == 2
    assert "batch 60 failed: &lt;b&gt;No room" in (tmp_path / "scaling.html").read_text()

    trials.faults = {}
    report = sweep(bank, tmp_path, scaling=axes)
    assert trials == [50, 60, 70, 60, 70]
    assert (len(report["rows"]), report["failures"]) == (3, {})
    with pytest.raises(DistgraphError, match="other events or settings"):
        sweep(bank, tmp_path, scaling=axes, rounds=2)


def test_more_values_extend_a_sweep(bank, tmp_path, trials):
    sweep(bank, tmp_path, scaling={"events": 500, "batch_sizes": 50})
    small, base, large = sweep(bank, tmp_path, scaling={"batch_sizes": 100})["rows"]
    assert trials == [50, 50, 100]
    assert (small["events"], base["batch_size"], large["batch_size"]) == (500, 50, 100)
    assert large["speedup"] == large["events_per_second"] / base["events_per_second"]


def test_a_sweep_keeps_its_events_when_the_store_grows(tmp_path, trials):
    events = habitual_events(400)
    first, later = (
        DataOptions(path=file_of(tmp_path, own)) for own in (events[:300], events[300:])
    )
    sweep(store := ingest(first, tmp_path / "store"), tmp_path / "out", scaling={"batch_sizes": 50})
    assert ingest(later, store.url, append=True).generation == 2
    report = sweep(store, tmp_path / "out", scaling={"batch_sizes": 100}, data={"memory_gb": 1})
    assert [row["events"] for row in report["rows"]] == [300, 300]


def test_a_sweep_neither_overwrites_nor_is_overwritten(bank, tmp_path, trials):
    (tmp_path / "scaling.csv").write_text("mine")
    with pytest.raises(DistgraphError, match=r"would overwrite .*scaling\.csv"):
        sweep(bank, tmp_path)
    sweep(bank, out := tmp_path / "out", scaling={"batch_sizes": 50})
    with pytest.raises(DistgraphError, match="holds a sweep"):
        distgraph.benchmark(suite="walks", out=out)
    with pytest.raises(DistgraphError, match="other events or settings"):
        sweep(bank, out, cluster={"cuda_graphs": False})


def test_a_sweep_resumed_on_another_machine_says_so(bank, tmp_path, trials, capsys):
    report = sweep(bank, tmp_path, scaling={"batch_sizes": [50, 60]})
    assert "machines that differ" not in capsys.readouterr().out
    next(iter(report["measured"].values()))[0]["machine"]["device"] = "another"
    (tmp_path / "bench.json").write_text(json.dumps(report))
    sweep(bank, tmp_path, scaling={"batch_sizes": 50})
    assert "machines that differ" in capsys.readouterr().out


def test_plans_made_ahead_are_counted_and_never_waited_for(bank, tmp_path, trials):
    usual, ahead = (
        sweep(bank, tmp_path / str(on), scaling={"samplers": 1, "plan_ahead": on})["rows"][0]
        for on in (False, True)
    )
    assert ahead["plan_gb"] == pytest.approx(usual["plan_gb"])
    assert ahead["waiting_seconds"] == 0 < usual["waiting_seconds"]
    assert ahead["sampling_cpu_seconds"] > 0


def test_efficiency_is_the_median_speedup_for_each_added_trainer():
    axes = scaling.points(config_of(**{"scaling.trainers": "8,2", "scaling.weak": True}), 1000)
    two, eight = axes["trainers"]
    assert (list(axes), eight.setup) == (["trainers"], Setup("ray", 8, 8, 1600))
    measured = {
        point.key: [{"events_per_second": rate, "rounds": [rate]} for rate in rates]
        for point, rates in ((two, [100]), (eight, [900, 10, 300]))
    }
    _, row = scaling.rows_of(axes, measured)
    assert (row["speedup"], row["efficiency"], row["slowest_round"]) == (3, 0.75, 10)


def test_stretches_spread_over_the_epoch_and_stay_inside_it():
    bounds = np.arange(0, 10_001, 10)
    assert stretches(bounds, 2, 1000) == [[range(200, 300)], [range(700, 800)]]
    assert stretches(bounds[:6], 2, 1000) == [[range(5)], [range(5)]]


@pytest.mark.parametrize("snapshots", [4, 12, 50, 1000])
def test_stretches_commit_snapshots_as_much_as_the_epoch_does(snapshots):
    time = np.arange(120_000)
    steps = snapshot_steps(time, time[:: len(time) // snapshots], batch_size=100)
    runs = [run for stretch in stretches(steps.bounds, 3, 5000) for run in stretch]
    committed = sum(steps.committed[run.stop] - steps.committed[run.start] for run in runs)
    share = committed / sum(map(steps.event_count, runs))
    assert share == pytest.approx(steps.committed[-1] / len(time), rel=0.03)


def test_a_smaller_size_of_a_users_store_is_its_first_events(tmp_path):
    events = habitual_events(300, nodes=100)
    amounts, kinds = [1.5 + at for at in range(300)], [f"k{at % 3}" for at in range(300)]
    table = tmp_path / "accounts.csv"
    table.write_text("id,age\n" + "".join(f"{node},{node + 1}\n" for node in range(100)))
    data = {"data.path": file_of(tmp_path, events, amount=amounts, type=kinds)}
    data |= {"data.node_table": table, "data.node_features": "age"}
    graphs = GraphSizes(config_of(out=tmp_path, **data), SILENT)
    whole, part = graphs.whole, graphs.of(120)
    for name in ("src", "dst", "time", "numbers", "codes"):
        assert np.array_equal(getattr(part.index, name), getattr(whole.index, name)[:120])
    assert part.node_features.shape == (part.index.node_count, 1)
    assert graphs.of(120) == part
    with pytest.raises(DistgraphError, match="a part of its 300 events"):
        graphs.of(301)


def test_the_estimate_holds_for_the_bytes_of_a_larger_real_epoch(bank, tmp_path, trials):
    target = {"events": 3000, "nodes": 600, "check": True}
    report = distgraph.benchmark(
        QUICK, suite="capacity", store=bank.url, capacity=target, out=tmp_path
    )
    (checked,) = report["targets"]
    assert checked["measured"]["epoch_events"] == 2400
    for key in ("store_gb", "saved_gb", "plan_gb"):
        assert checked[key] == pytest.approx(checked["measured"][key], rel=0.25)
        assert checked["errors"][key] == checked[key] / checked["measured"][key] - 1


@pytest.mark.parametrize(
    ("model", "tick", "expected"),
    [("tgn", 1, 1), ("tgn", 86_400, 2), ("roland", 1, 2), ("roland_paper", 1, 1)],
)
def test_rows_double_once_a_day_or_a_snapshot_outgrows_a_step(
    tmp_path, trials, model, tick, expected
):
    times = np.random.default_rng(0).integers(300 * 86_400, size=300).repeat(2) // tick * tick
    events = [(at % 30, at % 7, 1_700_006_400 + int(time)) for at, time in enumerate(times)]
    options = {"data.path": file_of(tmp_path, events), "capacity.events": "600,1e6"}
    options |= {"scaling.model": model, "rounds": 1, "events": 100, "batch_size": 50}
    same, larger = distgraph.benchmark(options, suite="capacity", out=tmp_path)["targets"]
    assert (same["row_versions"], larger["row_versions"]) == (1, expected)
    assert larger["rows_gb"] / larger["nodes"] == pytest.approx(
        expected * same["rows_gb"] / same["nodes"]
    )


def test_a_short_run_on_the_first_days_counts_the_days_of_the_whole_store(tmp_path, trials):
    events = [(at % 30, at % 7, 1_700_006_400 + at // 20 * 86_400) for at in range(1200)]
    options = {"data.path": file_of(tmp_path, events), "capacity.fit_events": 200}
    options |= {"capacity.events": 1200, "suite": "capacity"}
    (target,) = distgraph.benchmark(QUICK | options, out=tmp_path)["targets"]
    assert target["row_versions"] == 1


def test_the_estimate_divides_rows_and_names_what_is_slowest_and_fullest(bank):
    short = {"events": 1000, "nodes": 100, "trainer_gb": 0.5, "plan_gb": 1, "exchange_gb": 2}
    short |= {"row_bytes": 500, "row_versions": 2, "rows_on_host": True}
    short |= {"compute_seconds": 8, "exchange_seconds": 2, "epoch_seconds": 16, "threads": 1}
    short |= {"sampling_cpu_seconds": 6, "trainer_cpu_seconds": 18}
    short |= {"epoch_events": 800}
    estimate = Estimate(
        short, Setup("ray", 2, 1, 200), bank.manifest, 1000, lambda _: Load(1, 1, 1)
    )
    size = Size(events=10_000, nodes=4 * 10**9, trainers=4, samplers=2)
    needs = estimate.needs(size)
    assert (needs.rows_gb, needs.plan_gb, needs.exchange_gb) == (1000, 10, 30)
    assert needs.trainer_gb == pytest.approx(1004.7, abs=0.01)
    assert needs[-2:] == (55, "trainers")
    assert estimate.needs(size._replace(samplers=1))[-2:] == (60, "samplers")
    assert estimate.needs(size, cores=3)[-2:] == (80, "cores")
    assert estimate.needs(size, cores=2)[-2:] == (160, "cores")
    assert estimate.needs(size, link_gbit=1)[-2:] == (80, "network")
    fills = estimate.fills(size, CapacityOptions(trainers_per_machine=2), rows_on_disk=False)
    assert fills["trainers in memory"] == pytest.approx(2.01, abs=0.01)

    loads = {1: Load(1, 1e6, 1), 10: Load(2, 6e6, 3)}
    needs = estimate._replace(load=loads.get).needs(size)
    assert (needs.plan_gb, needs.exchange_gb, needs.epoch_seconds) == (20, 60, 150)


@pytest.mark.parametrize("model", ["tgn", "roland"])
def test_a_smaller_batch_foretells_an_events_load_in_a_larger_graph(tmp_path, model):
    def loads(events):
        store = ingest(DataOptions(events=events), tmp_path / f"{events}")
        config = compose(BenchConfig, "bench", {"scaling.model": model, "out": tmp_path})
        return Loads(config, store, Setup("local", 1, 1, 200))

    small, real = loads(20_000), loads(100_000)(1)
    assert small(5) == pytest.approx(real, rel=0.05)
    assert small(1).rows < 0.75 * real.rows


@pytest.mark.parametrize("name", choices("scaling"))
def test_each_shipped_experiment_names_runs_that_hold(name):
    config = compose(BenchConfig, "bench", {"scaling": name})
    assert config.suite in ("scaling", "capacity")
    for axis in scaling.points(config, config.data.events).values():
        trial.run_config(config, axis[-1].setup)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"suite": "jobs", "cluster": "ray"}, "need suite=scaling or capacity"),
        ({"scaling.trainers": "1,0"}, "greater than 0"),
        ({"scaling.options.train.batch_size": 5}, "Write batch_size in place of"),
        ({"scaling.options.model.widht": 5}, "Did you mean model.width"),
        ({"suite": "capacity", "capacity.trainers": 8}, "cluster.trainers=2"),
        ({"capacity.events": "1e6,1e7", "capacity.samplers": "1,2,3"}, "equally many"),
    ],
)
def test_a_mistake_is_named_before_the_ingest(tmp_path, options, message):
    with pytest.raises(DistgraphError, match=message):
        distgraph.benchmark({"suite": "scaling"} | options, out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_fresh_process_passes_on_its_error(tmp_path):
    arguments = {"path": str(tmp_path / "absent.csv"), "store": str(tmp_path), "memory_gb": 1}
    with pytest.raises(DistgraphError, match=r"absent\.csv"):
        fresh_process.measure("distgraph.bench.timed_ingest:time_ingest", SILENT, **arguments)


def test_a_terminated_benchmark_ends_its_fresh_process(tmp_path):
    (tmp_path / "stuck.py").write_text(
        "import os, time\ndef wait(progress): print(os.getpid(), flush=True); time.sleep(60)"
    )
    program = "from distgraph.bench.fresh_process import *; measure('stuck:wait', SILENT)"
    with subprocess.Popen(
        [sys.executable, "-c", program], cwd=tmp_path, stdout=subprocess.PIPE
    ) as parent:
        child = int(parent.stdout.readline())
        parent.terminate()
    assert not psutil.pid_exists(child)
