import json
import pkgutil
import shutil

import duckdb
import pytest

import distgraph
from distgraph.bench import scale
from distgraph.bench.fresh_process import measure
from distgraph.errors import DistgraphError
from distgraph.progress import SILENT


def test_a_file_of_several_times_the_memory_setting_stays_within_the_documented_bound(tmp_path):
    file, memory_gb = tmp_path / "payments.csv", 0.25
    src, dst = (f"'0x' || sha256(({n} % 1_500_000)::VARCHAR)" for n in ("range", "range * 7"))
    duckdb.sql(
        f"SELECT {src} AS src, {dst} AS dst, range * 7919 % 2_000_000 AS time, "
        "repeat('memo ', 50) AS memo FROM range(2_000_000)"
    ).write_csv(str(file))
    assert file.stat().st_size > 3 * memory_gb * 1e9
    figures = measure(
        "distgraph.bench.timed_ingest:time_ingest",
        SILENT,
        watched=tmp_path / "store",
        path=str(file),
        store=str(tmp_path / "store"),
        memory_gb=memory_gb,
    )
    shutil.rmtree(tmp_path)
    assert (figures["events"], figures["nodes"]) == (2_000_000, 1_500_000)
    assert figures["private_gb"] < memory_gb + 0.5


def test_the_scale_suite_reports_each_bank_against_its_reference(tmp_path, monkeypatch, capsys):
    # Starting fifteen processes would take a minute, and the test above covers that part.
    def in_this_process(function, progress, watched=None, **arguments):
        figures = pkgutil.resolve_name(function)(progress=progress, **arguments)
        return figures | {"private_gb": 0} | ({"disk_gb": 0} if watched else {})

    monkeypatch.setattr(scale, "measure", in_this_process)
    sizes = {"events": 4000, "case_events": 2000, "small_events": 1000, "appended_events": 40}
    options = {"suite": "scale", "scale": sizes | {"model": "tgn", "steps": 1}, "out": tmp_path}
    report = distgraph.benchmark(options)
    assert report == json.loads((tmp_path / "bench.json").read_text())
    ingests, training = report["ingest"], report["training"]
    assert [figures["events"] for figures in ingests.values()] == [1000, *[2000] * 4, 4000, 40]
    assert ingests["many_nodes"]["nodes"] == 1800
    large, ordinary = ingests["large"], ingests["ordinary"]
    assert large["cost"] == pytest.approx(large["seconds"] / 2 / ordinary["seconds"])
    on_disk, small = (
        training[name]["late_events_per_second"] for name in ("large_on_disk", "small")
    )
    assert training["large_on_disk"]["late_share"] == pytest.approx(on_disk / small)
    assert "large_on_disk" in capsys.readouterr().out
    with pytest.raises(DistgraphError, match="needs a new local folder"):
        distgraph.benchmark(options)
