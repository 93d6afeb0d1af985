import shutil
from dataclasses import replace
from itertools import product

import numpy as np
import pyarrow.parquet as pq
import pytest

from distgraph.store import features, numbering, parsing, shards
from distgraph.store.store import Store

TEXT = "src,dst,time,amount,state\nc,a,3,7,ok\na,b,1,5,spam\nb,c,2,6,\na,c,4,8,banned\n"


def test_labels_stay_on_their_events_through_the_sort_and_the_shards(desk, monkeypatch):
    monkeypatch.setattr(shards, "EVENTS_PER_SHARD", 3)
    store = desk.load(TEXT, label="state")
    assert store.manifest.classes == ["banned", "ok", "spam"]
    assert store.labels.dtype == np.int32
    assert store.labels.tolist() == [2, -1, 1, 0]
    assert [event[-1] for event in desk.events(store)] == [2, None, 1, 0]
    assert (store.manifest.numbers, store.manifest.categories) == (["amount"], [])


def test_without_the_option_there_are_no_labels(desk):
    assert desk.load(TEXT).labels is None


def test_numeric_classes_are_in_numeric_order(desk):
    store = desk.load("src,dst,time,y\na,b,1,10\na,b,2,2\na,b,3,0\n", label="y")
    assert store.manifest.classes == ["0", "2", "10"]


def test_a_label_is_not_taken_as_a_default_feature(desk):
    store = desk.load(TEXT.replace("state", "type"), label="type")
    assert store.index.codes.shape == (4, 0)


@pytest.mark.parametrize("option", ["features", "categories", "dst"])
def test_a_label_cannot_also_be_shown_to_the_model(desk, option):
    assert "data.label" in desk.refusal(TEXT, label="state", **{option: "state"})


def test_a_feature_called_label_is_kept_apart_from_the_label(desk):
    store = desk.load(TEXT.replace("amount", "label"), label="state", categories="label")
    assert store.manifest.category_values == {"label_": ["5", "6", "7", "8"]}
    assert store.labels.tolist() == [2, -1, 1, 0]


def test_labels_change_the_fingerprint(desk):
    texts = [TEXT, TEXT.replace("6,", "6,ok"), TEXT.replace("spam", "spy")]
    stores = [desk.load(TEXT), *(desk.load(text, label="state") for text in texts)]
    assert len({store.manifest.fingerprint for store in stores}) == len(stores)


def test_a_remote_store_caches_its_labels(desk, bucket):
    url = desk.load(TEXT, label="state", store=f"{bucket}/store").url
    shutil.rmtree(desk.folder / "cache")
    assert Store.open(url).labels.tolist() == [2, -1, 1, 0]


def test_a_class_is_the_same_however_a_later_file_spells_it(desk):
    store = desk.load("src,dst,time,y\na,b,1,0\na,b,2,1\na,b,3,True\n", label="y")
    store = desk.append(store, "src,dst,time,y\na,b,4,1.0\na,b,5,NULL\na,b,6,TRUE\na,b,7,0.0\n")
    assert store.manifest.classes == ["0", "1", "true"]
    assert store.labels.tolist() == [0, 1, 2, 1, -1, 2, 0]


def test_values_that_an_older_store_kept_as_written_still_meet_their_like(desk, monkeypatch):
    header = "src,dst,time,type,y\n"
    with monkeypatch.context() as older:
        older.setattr(parsing, "LABEL", replace(parsing.LABEL, value="label"))
        for module, name in product((features, numbering), ("plain_category", "plain_class")):
            older.setattr(module, name, str)
        store = desk.load(header + "a,b,1,5411.0,False\na,b,2,7,True\n", label="y")
    store = desk.append(store, header + "a,b,3,5411.0,True\na,b,4,5411,false\n")
    assert store.manifest.classes == ["False", "True"]
    assert desk.events(store)[2:] == [("a", "b", 3, "5411.0", 1), ("a", "b", 4, "5411.0", 0)]


def test_a_wide_tables_shards_are_written_in_parts_and_hold_the_same(desk, monkeypatch):
    text = "src,dst,time,amount,y\n" + "".join(f"a,b,{-n},{n},{n % 3}\n" for n in range(21))
    whole = desk.load(text, label="y")
    monkeypatch.setattr(shards, "EVENTS_PER_SHARD", 8)
    monkeypatch.setattr(shards, "_CELLS_PER_GROUP", 4 * 5)
    parted = desk.load(text, label="y")
    assert [pq.ParquetFile(file).num_row_groups for file in parted.paths("events")] == [2, 2, 2]
    assert desk.events(parted) == desk.events(whole)
    assert parted.manifest.fingerprint == whole.manifest.fingerprint
