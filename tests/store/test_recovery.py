import json
import os
import resource
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import distgraph
from distgraph.errors import DistgraphError
from distgraph.store import building, indexing, integrity, mapped_files, publishing, workspace
from distgraph.store.store import Store

HEADER = "src,dst,time,amount,type\n"
TEXT = HEADER + "a,b,1,5,card\nb,c,2,6,cash\n"
MORE = HEADER + "d,a,4,8,wire\na,b,5,9,cash\n"


def listed_and_present(url):
    latest = Store.open(url).generation
    listed = {"manifest.json", ".lock"}
    for generation in range(1, latest + 1):
        listed |= {f"generations/{generation:06}.json", *Store.open(url, generation).manifest.files}
    paths = (path for path in Path(url).rglob("*") if path.is_file())
    return listed, {str(path.relative_to(url)) for path in paths}


def test_an_append_killed_at_any_point_leaves_the_store_whole_and_resumes(desk, monkeypatch):
    first, more = desk.load(TEXT), desk.write(MORE, "more.csv")
    remains = []

    def as_if_killed_before(module, name):
        function = getattr(module, name)

        def copy_then_call(*args):
            remains.append(shutil.copytree(first.url, desk.folder / f"killed{len(remains)}"))
            return function(*args)

        patch.setattr(module, name, copy_then_call)

    with monkeypatch.context() as patch:
        as_if_killed_before(workspace, "flush")  # a stage has written, and is not recorded yet
        as_if_killed_before(publishing, "commit")
        expected = desk.append(first, more)

    reads, read_input = [], building.read_input
    monkeypatch.setattr(building, "read_input", lambda *args: reads.append(1) or read_input(*args))
    read_again = []
    for folder in remains:
        shutil.rmtree(first.url)
        folder.rename(first.url)
        assert Store.open(first.url).index.time.tolist() == [1, 2]
        reads.clear()
        assert desk.append(first, more) == expected
        read_again.append(bool(reads))
        listed, present = listed_and_present(first.url)
        assert listed == present
    assert read_again == [True, *[False] * (len(remains) - 2), True]
    assert "Resuming an earlier ingest after its stage 'sort'" in desk.said


def test_only_a_generation_with_a_failed_writers_files_is_read_again(desk, monkeypatch):
    store = desk.load(TEXT)
    for day in range(4, 8):
        desk.append(store, HEADER + f"d,a,{day},8,wire\n")
    for left in ("events/000002-000000-{}.parquet", "index/000002-src-{}.bin"):
        Path(store.url, left.format("0" * 16)).touch()
    asked, read = [], publishing.read_manifest
    monkeypatch.setattr(publishing, "read_manifest", lambda *a: asked.append(a[1]) or read(*a))
    desk.append(store, HEADER + "d,a,9,8,wire\n")
    listed, present = listed_and_present(store.url)
    assert (asked, listed) == ([2], present)


def test_a_writer_killed_after_its_manifest_has_appended_once(desk):
    first = desk.load(TEXT)
    copy = Path(first.url, "manifest.json")
    stale = copy.read_bytes()
    second = desk.append(first, MORE)
    copy.write_bytes(stale)
    assert Store.open(first.url) == desk.append(first, MORE) == second
    assert json.loads(copy.read_text())["data"]["events"] == 4


def test_a_disk_too_full_for_the_index_costs_only_that_stage(desk, monkeypatch):
    first, more = desk.load(TEXT), desk.write(MORE, "more.csv")
    build = indexing.build_histories

    def on_a_full_disk(*args):
        full = shutil.disk_usage(desk.folder)._replace(free=0)
        patch.setattr(mapped_files.shutil, "disk_usage", lambda _: full)
        build(*args)

    with monkeypatch.context() as patch:
        patch.setattr(indexing, "build_histories", on_a_full_disk)
        with pytest.raises(DistgraphError, match="no space is left"):
            desk.append(first, more)
    assert Store.open(first.url).index.time.tolist() == [1, 2]
    assert desk.append(first, more).index.time.tolist() == [1, 2, 4, 5]
    assert "after its stage 'sort'" in desk.said


@pytest.mark.parametrize("most_bytes", [1000, 100_000])
def test_a_write_that_the_system_refuses_is_explained_and_loses_nothing(desk, most_bytes):
    first = desk.load(TEXT)
    more = desk.write(HEADER + "".join(f"a,n{n},{n},1,card\n" for n in range(5, 3005)), "more.csv")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (most_bytes, limits[1]))
    try:
        with pytest.raises(DistgraphError, match="File too large"):
            desk.append(first, more)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert Store.open(first.url) == first
    assert desk.append(first, more).index.event_count == 3002


def test_work_is_not_resumed_for_input_that_has_changed(desk, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(indexing, "build_histories", interrupt)
        desk.load(TEXT, store=desk.folder / "store")
    assert (desk.folder / "store/unfinished-ingest").exists()
    store = desk.load(TEXT.replace(",2,", ",3,"), store=desk.folder / "store")
    assert store.index.time.tolist() == [1, 3]


def test_appends_at_once_all_arrive(desk):
    first = desk.load(TEXT)
    files = [desk.write(f"{HEADER}a,n{n},{n},1,card\n", f"{n}.csv") for n in (3, 4, 5)]
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda file: desk.append(first, file), files * 2))
    store = Store.open(first.url)
    assert (store.generation, store.index.time.tolist()) == (4, [1, 2, 3, 4, 5])


def test_any_truncated_altered_or_missing_file_is_named(desk):
    store = desk.append(desk.load(TEXT), MORE)
    for name in store.manifest.files:
        path = Path(store.url, name)
        whole = path.read_bytes()
        altered = whole[:-1] + bytes([whole[-1] ^ 1])
        for content, fault in ((whole[:-1], "bytes instead"), (altered, "altered"), (0, "missing")):
            path.write_bytes(content) if content else path.unlink()
            with pytest.raises(DistgraphError, match=f"{path.name}: .*{fault}"):
                _ = Store.open(store.url).index
        path.write_bytes(whole)


def test_a_damaged_store_is_not_appended_to(desk):
    store = desk.load(TEXT)
    (shard,) = store.paths("events")
    shard.write_bytes(b"")
    with pytest.raises(DistgraphError, match=shard.name):
        desk.append(store, MORE)


def test_an_edited_manifest_is_named(desk):
    manifest = Path(desk.load(TEXT).url, "manifest.json")
    manifest.write_text(manifest.read_text().replace('"cash"', '"wire"'))
    with pytest.raises(DistgraphError, match=r"manifest\.json: damaged"):
        Store.open(manifest.parent)


def test_a_large_file_is_read_again_only_once_it_has_been_written(desk, monkeypatch):
    monkeypatch.setattr(integrity, "ALWAYS_READ_BYTES", 0)
    store = desk.load(TEXT)
    read, describe = [], integrity.describe_file
    monkeypatch.setattr(
        integrity, "describe_file", lambda file: read.append(file) or describe(file)
    )
    assert Store.open(store.url).index.event_count == 2
    assert not read

    path = store.path(store.manifest.arrays["time"].pieces[0][0])
    before = path.stat()
    path.write_bytes(bytes(before.st_size))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    with pytest.raises(DistgraphError, match="altered"):
        _ = Store.open(store.url).index


def test_a_damaged_tail_in_the_cache_is_built_again(desk, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(desk.folder / "cache"))
    store = desk.append(desk.load(TEXT + MORE.removeprefix(HEADER)), HEADER + "a,e,6,1,card\n")
    expected = store.index.tail.entries.tolist()
    (entries,) = (desk.folder / "cache").rglob("entries.npy")
    entries.write_bytes(entries.read_bytes()[:-8] + b"damaged!")
    assert Store.open(store.url).index.tail.entries.tolist() == expected


def test_a_cached_tail_is_read_even_if_its_lock_cannot_be_written(desk, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(desk.folder / "cache"))
    store = desk.append(desk.load(TEXT + MORE.removeprefix(HEADER)), HEADER + "a,e,6,1,card\n")
    expected = store.index.tail.entries.tolist()
    (lock,) = (desk.folder / "cache").rglob(".lock")
    lock.unlink()
    lock.mkdir()  # root could write to any file
    assert Store.open(store.url).index.tail.entries.tolist() == expected


def test_a_cache_that_cannot_be_written_is_named(desk, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", os.devnull)
    query = {"data.query": "SELECT 1 AS src, 2 AS dst, 3 AS time"}
    with pytest.raises(DistgraphError, match="cannot write the input to the cache"):
        distgraph.ingest(query, store=desk.folder / "store", quiet=True)
