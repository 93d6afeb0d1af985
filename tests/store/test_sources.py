"""Queries and tables in memory, through the functions that users call."""

from pathlib import Path

import duckdb
import pandas as pd
import pyarrow as pa
import pytest
import torch
import yaml
from torch_geometric.data import TemporalData

import distgraph
from distgraph.config.run import RunConfig
from distgraph.errors import DistgraphError
from distgraph.store.store import Store
from graphs import SMALL, habitual_events

COLUMNS = {"src": ["007", "7"], "dst": ["7", "x"], "time": [2, 1], "amount": [1.5, 2.0]}
TEXT = "src,dst,time,amount\n007,7,2,1.5\n7,x,1,2\n"


@pytest.fixture
def ingest(tmp_path, monkeypatch):
    cache = tmp_path / "cache"
    monkeypatch.setenv("XDG_CACHE_HOME", str(cache))

    def run(data, store="store"):
        distgraph.ingest(data=data, store=tmp_path / store, quiet=True)
        return Store.open(tmp_path / store)

    yield run
    assert not list(cache.rglob("*.parquet")), "a spooled copy was left behind"


@pytest.mark.parametrize("make", [pa.table, pd.DataFrame, lambda c: pa.table(c).to_reader()])
def test_a_table_in_memory_gives_the_store_of_its_file(desk, ingest, make):
    assert ingest(make(COLUMNS)).manifest.fingerprint == desk.load(TEXT).manifest.fingerprint


def test_a_frame_may_have_mixed_ids_huge_amounts_and_its_time_as_the_index(desk, ingest):
    frame = pd.DataFrame(
        {0: [7, "007", None], 1: pd.Categorical(["a", 5, "a"]), "value": [10**24, 1, 2]},
        index=pd.DatetimeIndex(["2024-03-01 01:00"] * 3, tz="Europe/Berlin", name="booked"),
    )
    store = ingest({"path": frame, "src": 0, "dst": 1, "time": "booked"})
    assert desk.events(store) == [("7", "a", 1_709_251_200, 1e24), ("007", "5", 1_709_251_200, 1)]
    assert store.manifest.data.skipped == 1


def test_a_frames_periods_and_bins_read_as_in_its_csv(desk, ingest):
    days = pd.period_range("2024-03-01", periods=2)
    frame = pd.DataFrame({"src": [1, 2], "dst": [2, 1], "time": days, "type": pd.cut([1, 9], 2)})
    assert desk.events(ingest(frame)) == desk.events(desk.load(frame.to_csv()))


def test_temporal_data_gives_its_messages_as_features_and_never_its_labels(desk, ingest):
    events = TemporalData(
        src=torch.tensor([0, 1]),
        dst=torch.tensor([1, 2]),
        t=torch.tensor([5, 6]),
        msg=torch.tensor([[0.5, 1], [2, 3]]),
        y=torch.tensor([0, 1]),
    )
    assert desk.events(ingest(events)) == [("0", "1", 5, 0.5, 1), ("1", "2", 6, 2, 3)]
    assert ingest({"path": events, "label": "y"}, "labelled").labels.tolist() == [0, 1]
    with pytest.raises(DistgraphError, match="has no t"):
        ingest(TemporalData(src=events.src, dst=events.dst))


def test_the_same_table_is_held_once_and_another_is_appended(ingest):
    assert ingest(pa.table(COLUMNS)) == ingest(pa.table(COLUMNS))
    assert ingest(pa.table(COLUMNS | {"time": [3, 4]})).manifest.data.events == 4


def test_something_that_is_no_table_is_named(ingest):
    with pytest.raises(DistgraphError, match=r"data\.path is a list; expected a path"):
        ingest([1, 2])


def test_training_takes_tables_and_saves_none_in_its_configuration(tmp_path):
    frame = pd.DataFrame(habitual_events(200), columns=["src", "dst", "time"])
    accounts = pa.table({"id": range(60), "age": range(60)})
    data = {"path": frame, "node_table": accounts, "node_features": "age"}
    metrics = distgraph.train(SMALL, data=data, train={"epochs": 1}, out=tmp_path, quiet=True)
    assert metrics["data"]["events"] == 200
    saved = RunConfig.model_validate(yaml.safe_load((tmp_path / "config.yaml").read_text()))
    assert Store.open(saved.store).node_features.shape[1] == 1
    assert not Path(saved.data.path).exists()


def test_training_never_reuses_a_store_whose_input_has_changed(desk):
    store = desk.load(TEXT).url
    changed = pa.table(COLUMNS | {"amount": [9, 9]})
    for data in (desk.write(TEXT.replace("1.5", "9")), changed):
        with pytest.raises(DistgraphError, match="this store does not match"):
            distgraph.train(data=data, store=store, out=desk.folder / "run", quiet=True)


def test_a_query_may_join_and_filter_and_its_text_is_never_saved(desk, ingest):
    payments, big = desk.write(pa.table(COLUMNS), "p.parquet"), 2**100 + 1
    query = f"""SET VARIABLE password = 'hunter2';
        SELECT src, id AS dst, time FROM '{payments}'
        JOIN (VALUES ('7', {big}::HUGEINT), ('x', 1)) AS ids(dst, id) USING (dst)
        WHERE amount < 2;"""
    store = ingest({"query": query})
    assert desk.events(store) == [("007", str(big), 2)]
    assert "hunter2" not in store.manifest.model_dump_json()


def test_a_query_reads_a_database_without_writing_to_it(desk, ingest):
    file = desk.folder / "bank.duckdb"
    with duckdb.connect(file) as bank:
        bank.from_arrow(pa.table(COLUMNS)).create("payments")
    store = ingest({"query": f"ATTACH '{file}' (READ_ONLY); USE bank; FROM payments"})
    assert store.manifest.fingerprint == desk.load(TEXT).manifest.fingerprint


def test_a_query_whose_result_has_changed_is_refused(desk, ingest):
    data = {"query": f"FROM '{desk.write(pa.table(COLUMNS), 'p.parquet')}'"}
    assert ingest(data) == ingest(data)
    desk.write(pa.table(COLUMNS | {"amount": [9, 9]}), "p.parquet")
    with pytest.raises(DistgraphError, match="has changed"):
        ingest(data)


@pytest.mark.parametrize(
    ("data", "said"),
    [
        ({"query": "SELEC 'hunter2'"}, "data.query: Parser Error"),
        ({"query": "FROM 'absent.parquet'"}, "data.query: IO Error"),
        ({"query": "SET VARIABLE a = 1"}, "End it with a SELECT"),
        ({"query": "SELECT 1", "path": "a.csv"}, "drop data.path"),
    ],
)
def test_a_faulty_query_is_named(ingest, data, said):
    with pytest.raises(DistgraphError, match=said):
        ingest(data)
