import gzip
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pytest

import distgraph
from distgraph.errors import DistgraphError
from distgraph.store import preview, text
from distgraph.store.location import Location
from distgraph.store.options import DataOptions
from distgraph.store.sql import open_database
from distgraph.store.staging import stage_cells

ROWS = 40_000


@pytest.fixture
def payments(monkeypatch):
    monkeypatch.setattr(preview, "SAMPLE_ROWS", ROWS // 4)
    monkeypatch.setattr(text, "_BLOCK_CHARACTERS", 10_000)
    random = np.random.default_rng(0)
    src, dst, amount = random.integers(1000, 3000, (3, ROWS))
    time = 1_700_000_000 + np.arange(ROWS) // 2
    return pa.table({"src": src, "dst": dst, "time": time, "amount": amount, "flag": src % 2})


def as_csv(table):
    sink = pa.BufferOutputStream()
    pyarrow.csv.write_csv(table, sink)
    return sink.getvalue().to_pybytes()


@pytest.mark.parametrize("name", ["a.csv", "a.parquet"])
def test_a_dry_run_reads_a_sample_writes_nothing_and_foresees_the_store(
    desk, payments, name, capsys
):
    path = desk.write(as_csv(payments) if name == "a.csv" else payments, name)
    estimate = distgraph.ingest({"data.path": path}, store=desk.folder / "s", dry_run=True)
    assert [file.name for file in desk.folder.iterdir()] == [name]
    said = capsys.readouterr().out
    for line in ("Sample: 10,", "src -> dst at time (UTC, in s)", "Unused: flag", "of disk while"):
        assert line in said
    assert estimate["events"] == pytest.approx(ROWS, rel=0.05)
    store = desk.ingest(path)
    assert "20,000 tie with the event before" in desk.said
    size = sum(file.stat().st_size for file in Path(store.url).rglob("*") if file.is_file())
    assert 0.9 * size < estimate["store_bytes"] < 1.4 * size


def test_a_dry_run_takes_remote_compressed_files_and_a_period_past_its_sample(
    desk, payments, bucket
):
    file = Location.of(f"{bucket}/a.csv.gz")
    file.fs.pipe_file(file.path, gzip.compress(as_csv(payments) + b"a fault past the sample\n"))
    data = DataOptions(path=str(file), since=1_700_019_000)
    assert preview.preview(data, f"{bucket}/store", desk)["events"] > ROWS / 4
    assert "include the rows outside" in desk.said


def test_a_dry_run_names_a_fault_in_its_sample(desk):
    data = DataOptions(path=desk.write("src,dst,time\na,b,1\na,b,x\n"))
    with pytest.raises(DistgraphError, match=r"payments\.csv, row 3: 'time' is 'x'"):
        preview.preview(data, str(desk.folder / "s"), desk)


def test_a_dry_run_sizes_the_synthetic_bank_and_says_if_the_disk_is_too_small(desk):
    assert preview.preview(DataOptions(events=10**13), str(desk.folder), desk)["nodes"] == 10**12
    assert "too little" in desk.said


def test_the_first_read_reports_its_progress(desk, payments):
    heard = []
    desk.advance = lambda task, done, total: heard.append((done, total))
    files = [Location.of(desk.write(as_csv(payments), name)) for name in ("a.csv", "b.csv")]
    with open_database(desk.folder, 1) as database:
        stage_cells(database, files, DataOptions(path="x"), progress=desk)
    assert heard[-1] == (2 * ROWS, 2 * ROWS)
    assert heard[len(heard) // 4][1] == pytest.approx(2 * ROWS, rel=0.1)
