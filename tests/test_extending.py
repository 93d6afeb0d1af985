"""Experiments, and a user's own model and configuration folder."""

import json
from pathlib import Path

import numpy as np
import pytest

import distgraph
from distgraph.config.compose import choices
from distgraph.config.sweep import variations
from graphs import SMALL, config_of, file_of, habitual_events

EXAMPLE = Path(__file__).parents[1] / "examples/own_model"
RUNS = {"ablation": 7, "baselines": 5, "learning_curve": 20, "masking": 24, "nef_width": 3}
RUNS |= {"walk_count": 5, "walk_depth": 3, "walks_and_counts": 4, "roland_blog": 12}
RUNS |= {"roland_statistics": 3}


@pytest.mark.parametrize("protocol", ["holdout", "dyglib"])
def test_the_example_model_trains_as_a_black_box(tmp_path, monkeypatch, protocol):
    monkeypatch.syspath_prepend(EXAMPLE)
    generator = np.random.default_rng(0)
    events = zip(
        generator.integers(500, size=3000),
        generator.zipf(1.5, 3000) % 500,
        range(3000),
        strict=True,
    )
    metrics = distgraph.train(
        {"data.path": file_of(tmp_path, list(events)), "train.learning_rate": 0.02},
        model="popularity",
        protocol=protocol,
        config_dir=str(EXAMPLE / "configs"),
        out=tmp_path / "run",
        quiet=True,
    )
    assert metrics["model"] == "popularity"
    assert metrics["test"]["auc"] > 0.75


@pytest.mark.parametrize("experiment", choices("experiment"))
def test_each_experiment_is_one_command(tmp_path, experiment):
    small = {"model.width": SMALL["model.width"], "train.max_steps": 1, "seeds": 1}
    path = file_of(tmp_path, habitual_events(400, nodes=100))
    distgraph.train(small, data={"path": path}, experiment=experiment, out=tmp_path, quiet=True)
    runs = json.loads((tmp_path / "sweep.json").read_text())
    assert len({run["metrics"]["out"] for run in runs}) == RUNS[experiment]
    assert all(run["metrics"]["steps"] or run["options"]["model"] == "edgebank" for run in runs)


def test_an_option_on_the_command_line_replaces_an_experiments_axis(tmp_path):
    options = {
        "data.path": file_of(tmp_path, habitual_events(400)),
        "seeds": 1,
        "model": "edgebank",
    }
    runs = distgraph.train(options, experiment="masking", out=tmp_path, quiet=True)["runs"]
    assert [run["metrics"]["model"] for run in runs] == ["edgebank"] * 6


def test_an_option_on_the_command_line_also_holds_within_an_axis_of_option_sets():
    runs = variations({"experiment": "walks_and_counts", "model.statistics": "false"}, False, None)
    assert [run["model.nef.in_decoder"] for run in runs] == [True, False]
    assert not any("model.statistics" in run for run in runs)


def test_the_learning_curve_learns_from_growing_chunks(tmp_path):
    path = file_of(tmp_path, habitual_events(1042))
    options = SMALL | {"data.path": path, "model": "tgn", "train.batch_size": 100}
    runs = distgraph.train(options, experiment="learning_curve", out=tmp_path, quiet=True)["runs"]
    assert [run["metrics"]["steps"] for run in runs] == list(range(1, 11))


def test_a_name_among_nested_options_chooses_that_file():
    config = config_of({"model.name": "tgn", "protocol.name": "dyglib"})
    assert (config.model.statistics, config.protocol.test_share) == (False, 0.15)
