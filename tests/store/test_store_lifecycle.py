import json
import pickle
import shutil
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import fsspec
import pytest
from fsspec.implementations.memory import MemoryFileSystem

from distgraph.errors import DistgraphError
from distgraph.store.location import without_credentials
from distgraph.store.sql import open_database
from distgraph.store.store import Store

TEXT = "src,dst,time,amount,type\na,b,1,5,card\nb,c,2,6,cash\n"


def test_the_same_input_is_reused_even_if_it_moved(desk):
    first = desk.load(TEXT)
    written = Path(first.url, "manifest.json").stat().st_mtime_ns
    moved = desk.write(TEXT, "moved.csv")
    assert desk.ingest(moved, store=first.url, memory_gb=1) == first
    assert Path(first.url, "manifest.json").stat().st_mtime_ns == written
    assert "Reusing" in desk.said


def test_changed_input_or_options_are_refused(desk):
    store = desk.load(TEXT)
    assert "payments.csv has changed" in desk.refusal(TEXT.replace("5", "7"), store=store.url)
    assert "data.since" in desk.refusal(TEXT, store=store.url, since=2)
    with pytest.raises(DistgraphError, match=r"made from .*payments\.csv"):
        desk.ingest(None, store=store.url)
    assert Store.open(store.url) == store


def test_a_store_inside_its_input_folder_is_not_input_but_a_new_file_is(desk):
    folder = desk.write(TEXT, "input/a.csv").parent
    assert desk.ingest(folder, store=folder / "store") == desk.ingest(
        folder, store=folder / "store"
    )
    desk.write(TEXT.replace("5", "7"), "input/b.csv")
    with pytest.raises(DistgraphError, match=r"made from .*a\.csv, not .*b\.csv"):
        desk.ingest(folder, store=folder / "store")


def test_any_change_of_content_changes_the_fingerprint(desk):
    edits = [("a,b", "z,b"), ("a,b", "b,a"), (",2,", ",3,"), (",5,", ",7,"), ("cash", "wire")]
    texts = [TEXT, *(TEXT.replace(*edit) for edit in edits)]
    assert len({desk.load(text).manifest.fingerprint for text in texts}) == len(texts)


@pytest.mark.parametrize("name", ["notes.txt", "nodes.parquet", "manifest.json"])
def test_a_folder_with_other_files_is_left_alone(desk, name):
    theirs = desk.write("{}", f"theirs/{name}")
    assert "store" in desk.refusal(TEXT, store=theirs.parent)
    assert "store" in desk.refusal(TEXT, store=theirs)
    assert list(theirs.parent.iterdir()) == [theirs]
    assert theirs.read_text() == "{}"


def test_the_input_folder_cannot_be_the_store(desk):
    folder = desk.write(TEXT, "input/a.csv").parent
    with pytest.raises(DistgraphError, match="Set store to a new or empty folder"):
        desk.ingest(folder, store=folder)


def test_a_failed_ingest_leaves_nothing(desk):
    store = desk.folder / "store"
    desk.refusal(TEXT + "c,d,never,1,x\n", store=store)
    assert not store.exists()


def test_an_ingest_killed_just_before_the_manifest_leaves_no_store_and_can_run_again(desk):
    store = desk.folder / "store"
    code = (
        "import os, sys; from distgraph.store.ingest import DataOptions, ingest;"
        "sys.addaudithook(lambda event, args: event == 'os.link'"
        " and str(args[1]).endswith('000001.json') and os._exit(9));"
        "ingest(DataOptions(events=50), sys.argv[1])"
    )
    assert subprocess.run([sys.executable, "-c", code, store], check=False).returncode == 9
    assert (store / "labels.parquet").exists()
    with pytest.raises(DistgraphError, match="no store here"):
        Store.open(store)
    files = desk.load(TEXT, store=store).manifest.files
    on_disk = {str(path.relative_to(store)) for path in store.rglob("*") if path.is_file()}
    assert on_disk == {*files, ".lock", "manifest.json", "generations/000001.json"}


def test_two_ingests_at_once_make_one_store(desk):
    path = desk.write(TEXT)
    with ThreadPoolExecutor() as pool:
        first, second = pool.map(lambda _: desk.ingest(path, desk.folder / "store"), range(2))
    assert first == second
    assert desk.said.count("Reusing") == 1


def test_a_truncated_index_is_named(desk):
    store = desk.load(TEXT)
    next(Path(store.url, "index").glob("*entries*")).write_bytes(b"")
    with pytest.raises(DistgraphError, match=r"entries-\w+\.bin"):
        _ = Store.open(store.url).index


def test_another_format_version_is_refused(desk):
    manifest = Path(desk.load(TEXT).url, "manifest.json")
    manifest.write_text(json.dumps({"format_version": 99}))
    with pytest.raises(DistgraphError, match="format 99"):
        Store.open(manifest.parent)


def test_a_store_travels_without_its_index_and_from_any_directory(desk, monkeypatch):
    monkeypatch.chdir(desk.folder)
    store = desk.ingest(None, store="relative", events=5000)
    assert store.index.event_count == 5000
    packed = pickle.dumps(store)
    monkeypatch.chdir("/")
    assert len(packed) < 5000
    assert pickle.loads(packed).index.event_count == 5000


def test_unknown_nodes_have_no_id(desk):
    store = desk.load(TEXT)
    assert store.account_ids([]) == []
    with pytest.raises(IndexError):
        store.account_ids([-1])


def test_input_and_store_may_both_be_remote(desk, bucket):
    fsspec.filesystem("memory").pipe_file(f"{bucket}/input/a.csv", TEXT.encode())
    remote = desk.ingest(f"{bucket}/input/*.csv", store=f"{bucket}/store")
    assert remote.manifest.fingerprint == desk.load(TEXT).manifest.fingerprint
    assert remote.account_ids(remote.index.dst) == ["b", "c"]
    assert desk.ingest(f"{bucket}/input", store=f"{bucket}/store") == remote


def test_a_remote_index_is_fetched_once_however_many_ask(desk, bucket, monkeypatch):
    url = desk.load(TEXT, store=f"{bucket}/store").url
    shutil.rmtree(desk.folder / "cache")
    fetched, get_file = [], MemoryFileSystem.get_file
    monkeypatch.setattr(
        MemoryFileSystem, "get_file", lambda *args: fetched.append(args[1]) or get_file(*args)
    )
    with ThreadPoolExecutor() as pool:
        times = list(pool.map(lambda _: Store.open(url).index.time.tolist(), range(4)))
    assert times == [[1, 2]] * 4
    assert len(fetched) == len(set(fetched)) > 0


def test_a_remote_store_made_again_is_not_served_from_the_old_cache(desk, bucket):
    assert desk.load(TEXT, store=f"{bucket}/store").index.event_count == 2
    fsspec.filesystem("memory").rm(f"{bucket}/store", recursive=True)
    assert desk.load(TEXT + "c,a,3,1,x\n", store=f"{bucket}/store").index.event_count == 3


def test_a_failed_upload_leaves_no_store_and_can_run_again(desk, bucket, monkeypatch):
    put_file = MemoryFileSystem.put_file

    def fail_on_nodes(fs, source, target):
        if "nodes.parquet" in target:
            raise OSError("quota exceeded")
        put_file(fs, source, target)

    with monkeypatch.context() as patch:
        patch.setattr(MemoryFileSystem, "put_file", fail_on_nodes)
        assert "quota exceeded" in desk.refusal(TEXT, store=f"{bucket}/store")
    assert desk.load(TEXT, store=f"{bucket}/store").index.event_count == 2


def test_credentials_reach_neither_the_store_nor_the_screen(desk, bucket):
    memory, url = fsspec.filesystem("memory"), "memory://user:hunter2@host/a.csv?token=hunter2"
    memory.pipe_file(url, (TEXT + "a,,3,1,x\n").encode())
    store = desk.ingest(url)
    memory.rm_file(url)
    stored = b"".join(path.read_bytes() for path in Path(store.url).rglob("*") if path.is_file())
    assert b"host/a.csv" in stored
    assert b"hunter2" not in stored + desk.said.encode()
    assert without_credentials("s3://key:se/cr+et@bucket/a.csv") == "s3://bucket/a.csv"


def test_duckdb_never_fetches_extensions(tmp_path):
    with open_database(tmp_path, 1) as database:
        assert database.row("SELECT current_setting('autoinstall_known_extensions')") == (False,)


def test_ctrl_c_during_a_statement_is_an_ordinary_interrupt(tmp_path):
    def run_until_interrupted():
        with open_database(tmp_path, 1) as database:
            threading.Timer(0.1, signal.raise_signal, [signal.SIGINT]).start()
            database.rows("SELECT sum(range) FROM range(2_000_000_000)")

    # A job started in the background inherits an ignored SIGINT.
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        run_until_interrupted()
    signal.signal(signal.SIGINT, inherited)


def test_each_long_stage_shows_its_progress_to_the_end(desk):
    latest = {}
    desk.advance = lambda task, done, total: latest.update({task: (done, total)})
    desk.load(TEXT)
    stages = ["Parsing", "Numbering accounts", "Joining senders", "Sorting", "Indexing"]
    assert [latest[stage] for stage in stages] == [(2, 2)] * len(stages)
