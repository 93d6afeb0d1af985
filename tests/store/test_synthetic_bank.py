import tracemalloc

import numpy as np
import pyarrow.parquet as pq
import pytest

from distgraph.errors import DistgraphError
from distgraph.store import synthetic
from distgraph.store.ingest import ingest
from distgraph.store.options import DataOptions
from distgraph.store.synthetic import SyntheticBank


@pytest.fixture(scope="module")
def bank(tmp_path_factory):
    return ingest(DataOptions(), tmp_path_factory.mktemp("bank"))


def distinct_pairs(src, dst):
    return np.unique(np.column_stack([src, dst]), axis=0)


def test_the_default_bank_is_called_synthetic(bank, desk):
    assert bank.manifest.synthetic
    assert bank.manifest.data.model_dump() == {"events": 100_000, "nodes": 10_000, "skipped": 0}
    assert not bank.account_ids([0])[0].isdigit()
    desk.ingest(None, store=bank.url)
    assert "100,000 synthetic events" in desk.said


@pytest.mark.parametrize(("events", "nodes"), [(2, 2), (7, 2), (500, 500), (1000, 999), (999, 450)])
def test_sizes_are_exact_across_chunks(desk, monkeypatch, events, nodes):
    monkeypatch.setattr(synthetic, "_CHUNK", 128)
    store = desk.ingest(None, events=events, nodes=nodes)
    assert (store.index.event_count, store.index.node_count) == (events, nodes)
    assert (store.index.src != store.index.dst).all()


def test_the_seed_decides_the_bank(desk):
    first, again, other = (desk.ingest(None, events=300, seed=seed) for seed in (0, 0, 1))
    assert first.manifest.fingerprint == again.manifest.fingerprint != other.manifest.fingerprint
    with pytest.raises(DistgraphError, match=r"data\.seed"):
        desk.ingest(None, store=first.url, events=300, seed=1)


def test_activity_is_heavy_tailed(bank):
    degrees = np.sort(np.diff(bank.index.offsets))
    assert degrees[-100:].sum() > 0.1 * degrees.sum()
    assert degrees[-1] > 100 * np.median(degrees)


def test_counterparties_repeat_more_than_activity_explains(bank):
    src, dst = bank.index.src, bank.index.dst
    shuffled = np.random.default_rng(0).permutation(dst)
    assert len(distinct_pairs(src, dst)) < 0.7 * len(distinct_pairs(src, shuffled))


def test_communities_close_more_triangles_than_activity_explains(bank):
    def triangles(src, dst):
        neighbours = [set() for _ in range(bank.index.node_count)]
        pairs = [(a, b) for a, b in zip(src.tolist(), dst.tolist(), strict=True) if a != b]
        for a, b in pairs:
            neighbours[a].add(b)
            neighbours[b].add(a)
        return sum(len(neighbours[a] & neighbours[b]) for a, b in pairs)

    src, dst = distinct_pairs(bank.index.src, bank.index.dst).T
    assert triangles(src, dst) > 2 * triangles(src, np.random.default_rng(0).permutation(dst))


def test_accounts_keep_opening(bank):
    seen = np.maximum.accumulate(np.maximum(bank.index.src, bank.index.dst))
    assert (np.diff(seen[9_999::10_000]) > 500).all()


def test_amounts_are_positive_skewed_and_depend_on_the_49_types(bank):
    assert (bank.manifest.numbers, bank.manifest.categories) == (["amount"], ["type"])
    assert len(bank.manifest.category_values["type"]) == 49
    logs, kinds = bank.index.numbers[:, 0], bank.index.codes[:, 0]
    assert logs.min() > 0
    assert np.expm1(logs).mean() > 2 * np.median(np.expm1(logs))
    assert np.ptp(np.bincount(kinds, logs) / np.bincount(kinds)) > 2


def test_defaults_cluster_in_the_network(bank):
    labels = dict(
        zip(*pq.read_table(f"{bank.url}/labels.parquet").to_pydict().values(), strict=True)
    )
    default = np.array([labels[name] for name in bank.account_ids(range(len(labels)))])
    src, dst = distinct_pairs(bank.index.src, bank.index.dst).T
    assert len(labels) == bank.index.node_count
    assert 0.03 < default.mean() < 0.2
    assert default[src[default[dst]]].mean() > 1.5 * default[src[~default[dst]]].mean()


def test_memory_does_not_grow_with_the_bank(tmp_path, monkeypatch):
    def peak(events):
        tracemalloc.start()
        SyntheticBank(events, events).write(tmp_path / "events", tmp_path / "labels")
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return most

    monkeypatch.setattr(synthetic, "_CHUNK", 2048)
    assert peak(200_000) < 1.5 * peak(10_000)


def test_a_bank_may_have_a_hub_and_dates_and_go_on_past_its_events(desk):
    bank = SyntheticBank(5000, hub_share=0.3, events_per_day=1000)
    bank.write_period(desk.folder / "year.parquet", 0, 5000)
    bank.write_period(desk.folder / "later.parquet", 5000, 6000)
    store = desk.ingest(desk.folder / "year.parquet")
    assert store.index.node_count == 500
    assert 0.3 < np.diff(store.index.offsets).max() / 5000 < 0.5
    index = desk.append(store, desk.folder / "later.parquet").index
    assert np.bincount((index.time - index.time[0]) // 86_400).tolist() == [1000] * 6
    assert index.node_count > 500
