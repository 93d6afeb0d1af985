import html
import json
import os
import re
import shutil
import subprocess
import sys

import fsspec
import pytest
import yaml

import distgraph
from distgraph.config.compose import validate
from distgraph.config.report import ReportConfig
from distgraph.errors import DistgraphError
from distgraph.jobs.report import report
from distgraph.progress import SILENT
from distgraph.reporting.geometry import axis_over, thinned
from distgraph.reporting.report import render_report
from distgraph.reporting.runs import runs_in
from distgraph.reporting.summary import over_seeds
from distgraph.reporting.tensorboard import write_logs
from distgraph.run_folder import CONFIG, METRICS, ORIGIN, RunFolder
from graphs import file_of, habitual_events

LOSSES = [0.75, 0.5, 0.375, 0.25]
UNTRAINED = {
    "model": "tgn",
    "data": {"events": 1000, "nodes": 60, "skipped": 0},
    "synthetic": False,
    "protocol": {"name": "holdout", "train": 800, "validation": 100, "test": 100},
    "train_events_per_second": None,
    "epochs": [],
    "best_epoch": 0,
}
EPOCHS = [
    {"loss": 0.625, "events": 800, "seconds": 2.0, "validation": 0.875},
    {"loss": 0.3125, "events": 800, "seconds": 1.0, "validation": 0.75},
]
SNAPSHOTS = [
    {"number": number, "test": {"mrr": mrr, "events": 5}, "baseline": {"mrr": 0.125, "events": 5}}
    for number, mrr in ((3, 0.25), (7, 0.5))
]


def holdout(ap=0.9):
    return UNTRAINED | {
        "train_events_per_second": 533.0,
        "epochs": EPOCHS,
        "best_epoch": 1,
        "validation": {"ap": 0.875, "auc": 0.8, "events": 100},
        "test": {"ap": ap, "auc": 0.85, "events": 100},
        "test_new_nodes": {"ap": None, "auc": None, "events": 0, "undefined": "there are none"},
        "baseline": {"ap": 0.7, "auc": 0.65, "events": 100},
        "precision_recall": {"test": {"recall": [0.5, 1], "precision": [1, 0.75]}},
        "seconds": {"training": 30.0, "testing": 10.0},
    }


def live():
    return UNTRAINED | {
        "protocol": UNTRAINED["protocol"] | {"name": "live", "snapshot": "week", "snapshots": 3},
        "epochs": [EPOCHS[0] | {"validation": None}],
        "snapshots": SNAPSHOTS,
        "test": {"mrr": 0.375, "events": 10},
    }


def saved(place, metrics, seed=0, events="some", **options):
    folder = RunFolder.at(str(place))
    folder.write(CONFIG, yaml.safe_dump({"out": str(place), "seed": seed} | options))
    folder.write_json(ORIGIN, {"store_fingerprint": events})
    folder.write_losses(LOSSES if metrics["epochs"] else [])
    folder.write_json(METRICS, metrics | {"seed": seed, "out": str(folder)})
    return folder


def words(page):
    body = re.sub(r"<[^>]*>", " ", page.partition("<body>")[2])
    return " ".join(html.unescape(body).split())


@pytest.fixture
def page_of(tmp_path):
    def page_of(runs):
        report(ReportConfig(runs=runs, out=tmp_path / "page.html"), SILENT)
        return (tmp_path / "page.html").read_text()

    return page_of


def test_a_runs_page_shows_its_scores_curves_and_time(tmp_path, page_of):
    folder = saved(tmp_path / "run", holdout())
    page = page_of(folder.url)
    for expected in (
        "Test AP 0.9000 +0.2000 against EdgeBank",
        "test 0.8500 vs 0.6500",
        "Undefined for test, new nodes: there are none.",
        "Training loss",
        "tgn, epoch 1: 0.8750",
        "training 30.0 s (75%)",
    ):
        assert expected in words(page)
    assert 'points="0.0,0.0 50.0,0.0 50.0,50.0 100.0,50.0 "' in page  # precision against recall
    assert page == render_report(
        json.loads(folder.read(METRICS)), LOSSES, folder.read(CONFIG).decode()
    )


@pytest.mark.parametrize(
    ("metrics", "shown", "absent"),
    [
        (live(), "EdgeBank, snapshot 7: 0.1250", "epoch"),
        (UNTRAINED | {"test": holdout()["test"]}, "Test AP 0.9000", "loss"),
        (UNTRAINED | {"epochs": [EPOCHS[0] | {"validation": None}]}, "no scores", "Validation"),
        (UNTRAINED | {"test": holdout()["test_new_nodes"]}, "Test AP undefined", "time went"),
    ],
)
def test_a_page_shows_only_what_the_run_has(tmp_path, page_of, metrics, shown, absent):
    text = words(page_of(saved(tmp_path / "run", metrics).url).partition("<h2>Details")[0])
    assert shown in text
    assert absent not in text


def test_a_run_over_seeds_has_means_and_every_seed(tmp_path, page_of):
    seeds = [saved(tmp_path / f"run/seed-{n}", holdout(ap), n) for n, ap in enumerate((0.8, 0.9))]
    mean = over_seeds([json.loads(seed.read(METRICS)) for seed in seeds])
    folder = RunFolder.at(str(tmp_path / "run"))
    folder.write(CONFIG, "seeds: 2")
    folder.write_json(ORIGIN, {})
    own = render_report(mean, [], "seeds: 2", runs_in(folder))
    folder.write_json(METRICS, mean)
    assert page_of(folder.url) == own
    assert own.count('class="chosen"') == 2
    assert "Test AP 0.8500 ± 0.0707" in words(own)
    assert "Test AP 0.8500 ± 0.0707" in words(render_report(mean, [], "seeds: 2"))


def test_only_distinct_seeds_of_the_same_options_and_events_are_averaged(tmp_path, page_of):
    saved(tmp_path / "runs/width=8,seed=0", holdout(0.8), 0, width=8)
    saved(tmp_path / "runs/width=8,seed=1", holdout(0.9), 1, width=8)
    saved(tmp_path / "runs/width=16,seed=0", holdout(0.95), 0, width=16)
    saved(tmp_path / "runs/yet again", holdout(0.8), 0, width=8)
    page = page_of(tmp_path / "runs")
    assert "width=8 2 0.8750 ± 0.0000 0.8500 ± 0.0707" in words(page)
    assert "yet again 1 0.8750 0.8000" in words(page)
    assert 'class="best">0.9500' in page
    assert "not directly comparable" not in page

    saved(tmp_path / "runs/elsewhere", holdout(0.99), 2, events="others", width=8)
    page = page_of(tmp_path / "runs")
    assert "elsewhere 1 0.8750 0.9900" in words(page)
    assert "not directly comparable" in page
    assert 'class="best"' not in page


def test_runs_that_reached_other_snapshots_are_not_compared(tmp_path, page_of):
    short = live() | {"snapshots": SNAPSHOTS[:1]}
    saved(tmp_path / "runs/whole", live(), steps=None)
    saved(tmp_path / "runs/short", short, steps=3)
    assert "not directly comparable" in page_of(tmp_path / "runs")
    mean = over_seeds([short | {"seed": seed} for seed in (0, 1)])
    assert "only the first 2 of 3 snapshots" in words(render_report(mean, [], "seeds: 2"))


def test_a_score_that_a_later_seed_lacks_is_undefined():
    scored = live() | {"seed": 0, "validation": {"mrr": 0.5, "events": 2}}
    mean = over_seeds([scored, live() | {"seed": 1}])
    assert "some seed has no score" in words(render_report(mean, [], "seeds: 2"))


def test_a_glob_on_another_file_system_finds_each_finished_run_once(tmp_path):
    root = f"memory://{tmp_path.name}"
    for name in ("a10", "a2/nested", "a3", "b"):
        saved(f"{root}/{name}", holdout())
    RunFolder(f"{root}/a3").remove(METRICS)
    RunFolder(f"{root}/a-classified").write_json(METRICS, {"auc": 0.9})
    result = report(ReportConfig(runs=f"{root}/a*", out=f"{root}/all.html"), SILENT)
    assert result["runs"] == [f"{root}/a2/nested", f"{root}/a10"]
    assert result["unfinished"] == [f"{root}/a3"]
    with fsspec.open(result["out"], "r") as page:
        assert "2 set-ups compared" in page.read()


def test_a_folder_that_exists_is_not_taken_as_a_pattern(tmp_path, page_of):
    saved(tmp_path / "a1", holdout(0.1))
    assert "Test AP 0.9000" in words(page_of(saved(tmp_path / "a[1]", holdout()).url))


def test_names_stay_text(tmp_path, page_of):
    name = '"><img src=x>&amp;'
    metrics = holdout() | {"model": name, "seconds": {name: 1.0}}
    saved(tmp_path / "runs" / name, metrics, note=name)
    saved(tmp_path / "runs/other", metrics)
    for page in (page_of(tmp_path / "runs"), page_of(tmp_path / "runs" / name)):
        assert "<img" not in page
        assert name in words(page)


def test_bad_input_is_named_and_overwrites_nothing(tmp_path, page_of):
    with pytest.raises(DistgraphError, match=r"ends in \.html"):
        validate(ReportConfig, {"runs": "runs", "out": "metrics.json"})
    with pytest.raises(DistgraphError, match="holds no finished run"):
        page_of(tmp_path / "missing*")
    saved(tmp_path / "damaged", holdout()).write(METRICS, "{")
    with pytest.raises(DistgraphError, match="damaged holds a damaged run"):
        page_of(tmp_path / "damaged")
    assert not (tmp_path / "page.html").exists()

    (tmp_path / "page.html").write_text("mine")
    with pytest.raises(DistgraphError, match="is no distgraph report"):
        page_of(saved(tmp_path / "run", holdout()).url)
    assert (tmp_path / "page.html").read_text() == "mine"


def test_a_sweep_writes_its_page_unless_another_is_in_the_way(tmp_path, page_of):
    options = {"data.path": file_of(tmp_path, habitual_events(300)), "model": "edgebank"}
    options |= {"seed": "0,1", "eval.ranked_negatives": "5,10", "out": tmp_path / "sweep"}
    distgraph.train(options, multirun=True, quiet=True)
    page = tmp_path / "sweep/report.html"
    assert page.read_text() == page_of(tmp_path / "sweep")
    assert "eval.ranked_negatives=10 2 " in words(page.read_text())
    assert "Precision and recall" in page.read_text()
    page.write_text("mine")
    with pytest.raises(DistgraphError, match="is no distgraph report"):
        distgraph.train(options, multirun=True, quiet=True)


def test_the_job_imports_no_torch():
    code = "import sys, distgraph.jobs.report; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


@pytest.mark.parametrize(
    ("values", "whole", "ticks"),
    [
        ([0.31, 0.69], False, "0.3 0.4 0.5 0.6 0.7"),
        ([0.5], False, "0.490 0.495 0.500 0.505 0.510"),
        ([1], True, "1 2"),
        ([1, 18_500], True, "0 5k 10k 15k 20k"),
    ],
)
def test_ticks_are_round_and_cover_the_values(values, whole, ticks):
    assert list(axis_over("", values, whole).ticks.values()) == ticks.split()


def test_a_long_curve_keeps_the_mean_of_each_stretch():
    assert thinned(range(1, 6), [1, 3, 5, 7, 9], most=3) == ([2, 4, 5], [2, 6, 9])


def test_tensorboard_reads_the_latest_logs_whole(tmp_path):
    reader = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")

    def scalars():
        logs = reader.EventAccumulator(str(tmp_path / "tensorboard")).Reload()
        tags = logs.Tags()["scalars"]
        return {tag: [(one.step, one.value) for one in logs.Scalars(tag)] for tag in tags}

    folder = RunFolder.at(str(tmp_path))
    write_logs(folder, {"snapshots": SNAPSHOTS}, [])
    assert scalars()["snapshot/test_mrr"] == [(3, 0.25), (7, 0.5)]
    write_logs(folder, {"epochs": EPOCHS[:1]}, LOSSES[:2])
    assert scalars() == {
        "step/loss": [(1, 0.75), (2, 0.5)],
        "epoch/loss": [(1, 0.625)],
        "epoch/validation": [(1, 0.875)],
        "epoch/events_per_second": [(1, 400)],
    }
    write_logs(folder, holdout(0.75), LOSSES)
    found = scalars()
    assert found["step/loss"] == list(enumerate(LOSSES, 1))
    assert found["test/ap"] == [(4, 0.75)]
    assert "test_new_nodes/ap" not in found


def test_new_logs_replace_only_earlier_logs(tmp_path):
    folder = RunFolder(f"memory://{tmp_path.name}")
    folder.write("tensorboard/notes.txt", "mine")
    write_logs(folder, {"epochs": EPOCHS}, LOSSES)
    write_logs(folder, holdout(), LOSSES)
    logs, notes = folder.names("tensorboard")
    assert b"test/ap" in folder.read(logs)
    assert folder.read(notes) == b"mine"


MEASURE = """<script>onload = () => {
  const page = frames[0].document, all = query => [...page.querySelectorAll(query)];
  const box = element => element.getBoundingClientRect();
  const drawn = () => all("g polyline").filter(line => box(line).width > 100).length;
  const found = {
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    stray: all("figure text").filter(text => {
      const own = box(text), card = box(text.closest("figure"));
      return own.left < card.left || own.right > card.right || own.bottom > card.bottom;
    }).length,
    requests: frames[0].performance.getEntriesByType("resource").length,
    lines: drawn(),
  };
  page.querySelector("input").click();
  document.body.textContent = JSON.stringify({...found, after_unticking: drawn()});
}</script>"""


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on PATH")
def test_a_browser_draws_the_page_within_a_phones_width(tmp_path, page_of):
    saved(tmp_path / "runs" / ("a_long_name" * 8), holdout())
    saved(tmp_path / "runs/b", live(), model="roland")
    phone = f'<iframe width="360" srcdoc="{html.escape(page_of(tmp_path / "runs"))}"></iframe>'
    (tmp_path / "phone.html").write_text(f'<meta charset="utf-8">{phone}{MEASURE}')
    flags = [
        *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
        *("--disable-background-networking", "--disable-component-update"),
        *("--host-resolver-rules=MAP * ~NOTFOUND", f"--user-data-dir={tmp_path / 'profile'}"),
        *(["--no-sandbox"] if os.geteuid() == 0 else []),
    ]
    command = ["chromium", *flags, "--dump-dom", (tmp_path / "phone.html").as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, timeout=60, check=True).stdout
    expected = {"overflow": 0, "stray": 0, "requests": 0, "lines": 7, "after_unticking": 3}
    assert json.loads(words(dom)) == expected
