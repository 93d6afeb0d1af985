import json
import subprocess
import sys

import pytest
import torch
import yaml

from distgraph.cli import main
from distgraph.config.compose import compose, leaves
from distgraph.config.run import RunConfig
from distgraph.config.sweep import variations
from graphs import SMALL, file_of, habitual_events

QUICK = [*(f"{key}={value}" for key, value in SMALL.items()), "train.epochs=1"]


def error_of(*arguments):
    with pytest.raises(SystemExit) as stop:
        main(arguments=arguments)
    return stop.value.code


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        ("train.epoch=3", "train.epoch is not an option. Did you mean train.epochs?"),
        ("batch_size=3", "batch_size is not an option. Did you mean train.batch_size?"),
        ("trian.epochs=3", "trian.epochs is not an option. Did you mean train.epochs?"),
        ("train.batch_size=0", "train.batch_size=0: input should be greater than 0."),
        ("train.learning_rate=nan", "train.learning_rate=nan: input should be a finite number."),
        ("model=gpt", "model=gpt is unknown. Choose from: dyrep, edgebank"),
        ("model.heads=7", "model.width must be a multiple of model.heads."),
        ("cluster.trainers=2", "need cluster=ray"),
        ("protocol.node_mask=0.5", "need protocol=paper"),
        ("model.factory=nowhere.Model", "cannot import nowhere.Model"),
        ("model.arguments.depth=3", "unexpected keyword argument 'depth'"),
        ("model.nef.decay=5", "model.nef.bias=decay"),
        ("memory.precision=null", "input should be 16 or 32"),
        ("payments.csv", "Expected key=value"),
        ("scaling=strong", "scaling is not an option of train."),
        ("--config-dir=nowhere", "--config-dir: nowhere is no folder."),
    ],
)
def test_a_mistake_is_named_before_any_data_loads(tmp_path, mistake, message):
    assert message in error_of("train", "data.path=missing.csv", f"out={tmp_path}/run", mistake)
    assert not (tmp_path / "run").exists()


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
@pytest.mark.parametrize("request_", ["cluster.device=cuda", "memory.placement=gpu"])
def test_asking_for_a_missing_gpu_is_an_error(tmp_path, request_):
    assert "GPU" in error_of("train", "data.events=100", f"out={tmp_path}", request_)


def test_a_mistake_prints_one_line_and_no_traceback(tmp_path):
    command = [sys.executable, "jobs/train.py", "data.path=missing.csv", f"out={tmp_path}"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 1
    assert done.stderr.startswith("error: ")
    assert "missing.csv" in done.stderr
    assert done.stderr.count("\n") == 1


def test_a_local_run_imports_no_ray(tmp_path):
    script = (
        "import sys, distgraph;"
        f"distgraph.train({{'data.events': 300, 'train.epochs': 1}}, out={str(tmp_path)!r});"
        "sys.exit('ray' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


def test_paths_and_column_names_are_taken_literally(tmp_path, capsys):
    folder = tmp_path / "dt=2024, ${a} (new)"
    folder.mkdir()
    rows = "".join(f"{src};{dst};{time}\n" for src, dst, time in habitual_events(300))
    (folder / "events.csv").write_text(f"Zahler;Empfänger;DateTime (UTC)\n{rows}")
    columns = ["data.src=Zahler", "data.dst=Empfänger", "data.time=DateTime (UTC)"]
    options = [f"data.path={tmp_path}/dt=*/*.csv", "data.separator=;", f"out={folder}/run"]
    main("train", [*options, *columns, *QUICK])
    assert f"Results are in {folder}/run" in capsys.readouterr().out
    saved = yaml.safe_load((folder / "run/config.yaml").read_text())
    assert RunConfig.model_validate(saved).data.time == ("DateTime (UTC)",)


def test_training_can_start_from_an_ingested_store(tmp_path):
    main("ingest", [f"data.path={file_of(tmp_path, habitual_events(300))}", f"store={tmp_path}/s"])
    main("train", [f"store={tmp_path}/s", f"out={tmp_path}/run", *QUICK])
    assert json.loads((tmp_path / "run/metrics.json").read_text())["data"]["events"] == 300
    assert not (tmp_path / "run/store").exists()


def test_help_explains_every_option(capsys):
    assert error_of("train", "--help") == 0
    text = capsys.readouterr().out
    for key, field in leaves(RunConfig):
        assert f"  {key}=" in text
        assert field.description in text


@pytest.mark.parametrize("job", ["evaluate", "update"])
def test_help_leaves_out_what_a_job_on_a_run_ignores(capsys, job):
    assert error_of(job, "--help") == 0
    text = capsys.readouterr().out
    assert all(f"  {key}" in text for key in ("cluster=local|ray", "data.src=", "trust_code=false"))
    assert not any(word in text for word in ("synthetic", "data.tgb", "memory.precision"))


def test_a_data_option_without_a_path_does_not_turn_to_the_synthetic_bank(tmp_path):
    train = "train", "model=edgebank", f"store={tmp_path}/store", f"out={tmp_path}/run"
    assert "no store here" in error_of(*train, "data.memory_gb=1")
    main(arguments=["ingest", f"data.path={file_of(tmp_path, habitual_events(50))}", train[2]])
    assert "leave all data options out" in error_of(*train, "data.until=30")
    main(arguments=[*train, "data.memory_gb=1"])
    assert json.loads((tmp_path / "run/metrics.json").read_text())["data"]["events"] == 50


def test_a_data_file_keeps_ids_and_names_as_they_are_written(tmp_path):
    (tmp_path / "data").mkdir()
    text = "{path: a.csv, placeholders: [0x00, 00123], features: 2023.10, memory_gb: 1e1}"
    (tmp_path / "data/2024.yaml").write_text(text)
    data = compose(RunConfig, "train", {"data": "2024"}, str(tmp_path)).data
    assert (data.placeholders, data.features) == (("0x00", "00123"), ("2023.10",))
    assert data.memory_gb == 10
    (tmp_path / "experiment").mkdir()
    text = "# @package _global_\ndata: {placeholders: [x], features: 5}"
    (tmp_path / "experiment/own.yaml").write_text(text)
    data = compose(RunConfig, "train", {"data": "2024", "experiment": "own"}, str(tmp_path)).data
    assert (data.placeholders, data.features) == (("x",), ("5",))


def test_a_config_file_is_not_passed_over_for_a_built_in_one(tmp_path):
    (tmp_path / "model").mkdir()
    (tmp_path / "model/tgn.yaml").write_text("width: 32")
    assert "Rename it" in error_of("train", f"--config-dir={tmp_path}", "model=tgn", "data.path=a")


def test_a_sweep_takes_times_of_day_and_a_list_of_values(tmp_path):
    (tmp_path / "experiment").mkdir()
    (tmp_path / "experiment/own.yaml").write_text("# @package _global_\nsweep: {seed: [1]}")
    times = ["2024-04-15T12:00", "2024-04-20T12:00"]
    given = {"experiment": "own", "protocol.test_from": ",".join(times)}
    runs = variations(given, True, str(tmp_path))
    assert runs == [{"seed": 1, "protocol.test_from": time} for time in times]


def test_a_config_folder_may_have_any_name(tmp_path):
    folder = tmp_path / "Anna's, [new]"
    (folder / "data").mkdir(parents=True)
    (folder / "data/tiny.yaml").write_text("events: 50")
    main("ingest", [f"--config-dir={folder}", "data=tiny", f"store={tmp_path}/store"])
    assert json.loads((tmp_path / "store/manifest.json").read_text())["data"]["events"] == 50


def test_help_and_a_mistake_import_nothing_heavy():
    script = (
        "import contextlib, sys; from distgraph.cli import main\n"
        "for arguments in (['train', '--help'], ['train', 'seeds=0'], ['embed', 'run=']):\n"
        "    with contextlib.suppress(SystemExit): main(arguments=arguments)\n"
        "sys.exit(sorted({'duckdb', 'numba', 'ray', 'torch'} & set(sys.modules)) or 0)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_multirun_trains_each_combination_once(tmp_path, capsys):
    arguments = ["-m", "model=tgn,jodie", "seed=range(2)", "data.events=300", f"out={tmp_path}"]
    main("train", [*arguments, *QUICK])
    runs = json.loads((tmp_path / "sweep.json").read_text())
    found = [(run["metrics"]["model"], run["metrics"]["seed"]) for run in runs]
    assert found == [("tgn", 0), ("tgn", 1), ("jodie", 0), ("jodie", 1)]
    assert "Epoch 1" in capsys.readouterr().out
    main("train", [*arguments, *QUICK])
    assert "Epoch 1" not in capsys.readouterr().out
    assert "holds a run with seeds=1" in error_of("train", *arguments, *QUICK, "seeds=2")
    main("train", [*arguments, *QUICK, "model=edgebank,tgn"])
    assert len(json.loads((tmp_path / "sweep.json").read_text())) == 6


def test_bench_times_both_models_against_the_peers_best(tmp_path):
    path = file_of(tmp_path, habitual_events(3000, nodes=20))
    main("bench", [f"data.path={path}", "rounds=1", "batch_size=100", f"out={tmp_path}/bench"])
    report = json.loads((tmp_path / "bench/bench.json").read_text())
    peers = [result for name, result in report["results"].items() if name.startswith("pyg")]
    assert report["events"] == 2400
    assert max(peer["times_peer"] for peer in peers) == 1
    assert set(report["results"]) > {"tgn", "nef_tgn"}
