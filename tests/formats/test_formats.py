"""What each release wrote stays readable. `write_fixtures.py` adds a release."""

import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
import yaml
from write_fixtures import DAYS, RUNS, answers_of, write

import distgraph
from distgraph.run_folder import CONFIG, FORMAT_VERSION, ORIGIN, RunFolder
from distgraph.store.index import degree, entry_at
from distgraph.store.store import Store
from graphs import history_of

RELEASES = sorted(file.parent for file in Path(__file__).parent.glob("*/answers.json"))


@pytest.fixture(params=RELEASES, ids=lambda folder: folder.name)
def release(request, tmp_path):
    return shutil.copytree(request.param, tmp_path / "release")


def assert_answers(release, name, run):
    stored = json.loads((release / "answers.json").read_text())[name][str(run.version)]
    for question, answer in answers_of(run).items():
        np.testing.assert_allclose(answer, stored[question], atol=2e-4, err_msg=question)


def resume(folder):
    options = yaml.safe_load((folder / CONFIG).read_text())
    del options["data"]
    return distgraph.train(options, out=folder, store=folder.parent / "store")


def test_some_release_has_the_formats_that_are_written_now(tmp_path):
    def formats(folder):
        files = ("store/manifest.json", f"nef_tgn/{ORIGIN}")
        return [json.loads((folder / file).read_text())["format_version"] for file in files]

    write(tmp_path)
    assert formats(tmp_path) in map(formats, RELEASES)


@pytest.mark.parametrize("generation", [1, 2])
def test_each_generation_of_the_store_holds_its_events_and_histories(release, generation):
    rows = [
        row
        for name in DAYS[:generation]
        for row in csv.DictReader((release / name).read_text().splitlines())
    ]
    store = Store.open(release / "store", generation)
    store.check(read_all=True)
    shards, index = pq.read_table(store.paths("events")).to_pydict(), store.index
    for end, column in (("src", "sender"), ("dst", "recipient")):
        assert store.account_ids(shards[end]) == [row[column] for row in rows]
        assert getattr(index, end).tolist() == shards[end]
    assert [store.format_time(time) for time in index.time] == [row["time"] for row in rows]
    assert shards["amount"] == [float(row["amount"]) for row in rows]
    np.testing.assert_allclose(index.numbers[:, 0], np.log1p(shards["amount"]), rtol=1e-6)
    kinds = store.manifest.category_values["type"]
    assert [kinds[code] for code in index.codes[:, 0]] == [row["type"] for row in rows]
    assert store.labels.tolist() == [int(row["flag"]) for row in rows]

    nodes = range(store.manifest.data.nodes)
    ages = [20 + int(account[1:]) for account in store.account_ids(list(nodes))]
    np.testing.assert_allclose(store.node_features[:, 0], np.log1p(ages), rtol=1e-6)
    events = list(zip(shards["src"], shards["dst"], shards["time"], strict=True))
    histories = index.histories
    for node in nodes:
        entries = (entry_at(histories, node, at) for at in range(degree(histories, node)))
        found = [(entry["neighbour"], entry["time"], entry["link"] // 4) for entry in entries]
        assert found == history_of(events, node, before=2**62)


@pytest.mark.parametrize("name", RUNS)
def test_each_version_of_a_run_answers_as_it_did_and_takes_an_update(release, name):
    for version in (1, 2):
        assert_answers(release, name, distgraph.Run(release / name, version))
    accounts = {"node_table": release / "accounts.csv"}
    updated = distgraph.Run(release / name).update(release / DAYS[2], data=accounts)
    assert_answers(release, name, updated)


def test_the_runs_make_a_report(release):
    distgraph.report(runs=release, out=release / "report.html", quiet=True)
    assert all(name in (release / "report.html").read_text() for name in RUNS)


@pytest.mark.parametrize("name", RUNS)
def test_an_unfinished_run_resumes_and_ends_as_the_unbroken_one(release, name, capsys):
    folder = release / f"{name}-unfinished"
    saved, unbroken = (RunFolder(str(run)).losses() for run in (folder, release / name))
    assert 0 < len(saved) < len(unbroken)
    resume(folder)
    assert f"Resuming after step {len(saved)}." in capsys.readouterr().out
    assert RunFolder(str(folder)).losses() == pytest.approx(unbroken, abs=1e-3)


def test_the_later_seeds_of_an_unfinished_run_take_the_scales_of_its_first(release):
    folder = release / "seeds"
    first = shutil.copytree(release / "roland-unfinished", folder / "seed-0")
    (folder / "checkpoints").mkdir()
    shutil.copy(first / ORIGIN, folder / ORIGIN)
    options = yaml.safe_load((first / CONFIG).read_text())
    (folder / CONFIG).write_text(yaml.safe_dump(options | {"seeds": 2}))
    resume(folder)
    scales = [file.read_text() for file in folder.glob("seed-*/versions/1/scales.json")]
    assert scales == scales[:1] * 2


def test_a_run_from_before_an_option_existed_resumes_with_its_default(release, capsys):
    folder = release / "nef_tgn-unfinished"
    options = yaml.safe_load((folder / CONFIG).read_text())
    del options["train"]["weight_decay"]
    (folder / CONFIG).write_text(yaml.safe_dump(options))
    resume(folder)
    assert "Resuming after step" in capsys.readouterr().out


def test_a_run_of_a_later_format_is_neither_used_nor_resumed(release):
    for origin in release.glob(f"nef_tgn*/{ORIGIN}"):
        later = json.loads(origin.read_text()) | {"format_version": FORMAT_VERSION + 1}
        origin.write_text(json.dumps(later))
    with pytest.raises(distgraph.DistgraphError, match="from a later distgraph"):
        distgraph.Run(release / "nef_tgn").embed()
    with pytest.raises(distgraph.DistgraphError, match="from a later distgraph"):
        resume(release / "nef_tgn-unfinished")
