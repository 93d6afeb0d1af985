"""Against moto's S3 server, on loopback."""

import importlib.util
import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from threading import Barrier, Lock

import fsspec
import pytest
from moto.server import ThreadedMotoServer
from s3fs import S3FileSystem

import distgraph
from distgraph.errors import DistgraphError
from distgraph.run_folder import RunFolder
from distgraph.store import publishing, workspace
from distgraph.store.store import Store
from graphs import file_of, habitual_events

HEADER = "src,dst,time,amount,type\n"
TEXT = HEADER + "a,b,1,5,card\nb,c,2,6,cash\n"
KEY, SECRET = "dummy-key-id", "dummy-secret-key"

_numbers = count()


@pytest.fixture(scope="module")
def endpoint():
    server = ThreadedMotoServer("127.0.0.1", port=0, verbose=False)
    server.start()
    yield "http://{}:{}".format(*server.get_host_and_port())
    server.stop()


@pytest.fixture
def s3(endpoint, tmp_path, monkeypatch):
    """The URL of an empty bucket. Nothing here can reach a real account or another host."""
    for name in [name for name in os.environ if name.startswith(("AWS_", "FSSPEC_S3"))]:
        monkeypatch.delenv(name)
    for name, value in {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "no_proxy": "127.0.0.1",
        "XDG_CACHE_HOME": str(tmp_path / "cache"),
    }.items():
        monkeypatch.setenv(name, value)
    monkeypatch.delitem(fsspec.config.conf, "s3", raising=False)
    S3FileSystem.clear_instance_cache()
    url = f"s3://bank-{next(_numbers)}"
    files().mkdir(url)
    yield url
    S3FileSystem.clear_instance_cache()


def files():
    return S3FileSystem(use_listings_cache=False)


def test_input_store_and_run_may_all_be_on_s3_and_hold_no_credentials(s3, tmp_path, capfd):
    events = habitual_events(330)
    for number, part in enumerate((events[:300], events[300:])):
        files().put_file(file_of(tmp_path, part), f"{s3}/input/{number}.parquet")
        distgraph.ingest({"data.path": f"{s3}/input/*.parquet", "store": f"{s3}/store"})
    shutil.rmtree(tmp_path / "cache")
    options = {"model": "tgn", "train.epochs": 1}
    distgraph.train(options, store=f"{s3}/store", out=f"{s3}/run")
    local = distgraph.train(options, data={"path": file_of(tmp_path, events)}, out=tmp_path / "run")

    assert json.loads(files().cat_file(f"{s3}/run/metrics.json"))["test"] == local["test"]
    written = (
        b"".join(files().cat(files().find(s3)).values()) + "".join(capfd.readouterr()).encode()
    )
    assert b"s3://bank" in written
    assert KEY.encode() not in written
    assert SECRET.encode() not in written


@pytest.mark.parametrize("is_first_ingest", [True, False])
def test_of_two_writers_on_different_machines_neither_loses_an_event(
    desk, s3, monkeypatch, is_first_ingest
):
    url = f"{s3}/store"
    if not is_first_ingest:
        desk.load(TEXT, store=url)
    monkeypatch.setattr(workspace, "cache_folder", lambda _: desk.folder / f"pc{next(_numbers)}")
    both_uploaded, turns, commit = Barrier(2, timeout=60), count(), publishing.commit
    one_at_a_time = Lock()  # S3 makes a conditional write atomic, and moto does not

    def commit_once_both_are_ready(*args):
        if next(turns) < 2:
            both_uploaded.wait()
        with one_at_a_time:
            return commit(*args)

    monkeypatch.setattr(publishing, "commit", commit_once_both_are_ready)
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda n: desk.append(url, f"{HEADER}a,n{n},{n},1,card\n"), (3, 4)))

    store = Store.open(url)
    store.check(read_all=True)
    assert "Another ingest wrote" in desk.said
    assert store.account_ids(store.index.dst) == ["b", "c"] * (not is_first_ingest) + ["n3", "n4"]
    generations = [Store.open(url, number + 1) for number in range(store.generation)]
    listed = {name for generation in generations for name in generation.manifest.files}
    present = {path.partition("/store/")[2] for path in files().find(url)}
    assert {name for name in present if not name.endswith(".json")} == listed


def test_a_broken_upload_resumes_without_sending_a_file_twice(desk, s3, monkeypatch):
    first, sent, put = desk.load(TEXT, store=f"{s3}/store"), [], S3FileSystem._put_file
    more = desk.write(HEADER + "c,d,3,1,card\n", "more.csv")

    async def break_once(fs, source, target, **options):
        sent.append(target)
        if len(sent) == 4:
            raise OSError("connection lost")
        await put(fs, source, target, **options)

    monkeypatch.setattr(S3FileSystem, "_put_file", break_once)
    S3FileSystem.clear_instance_cache()
    with pytest.raises(DistgraphError, match="connection lost"):
        desk.append(first, more)
    assert Store.open(first.url) == first
    assert desk.append(first, more).index.time.tolist() == [1, 2, 3]
    assert len(sent) == len(set(sent)) + 1


def test_brackets_in_a_runs_name_are_no_pattern(s3):
    neighbour, own = RunFolder(f"{s3}/run1"), RunFolder(f"{s3}/run[1]")
    for folder in (neighbour, own):
        folder.write("versions/1/version.json", "{}")
    own.remove("versions")
    assert (neighbour.has("versions"), own.has("versions")) == (True, False)


def test_a_damaged_object_is_named(desk, s3):
    store = desk.load(TEXT, store=f"{s3}/store")
    shutil.rmtree(desk.folder / "cache")
    (shard,), ((entries, _),) = (
        store.manifest.parts("events"),
        store.manifest.arrays["entries"].pieces,
    )
    files().pipe_file(f"{store.url}/{entries}", bytes(4 * 32))
    with pytest.raises(DistgraphError, match=f"{entries}: .*altered"):
        _ = Store.open(store.url).index
    files().pipe_file(f"{store.url}/{shard}", bytes(store.manifest.files[shard].size))
    with pytest.raises(DistgraphError, match=f"{shard}: .*altered"):
        store.check(read_all=True)
    files().pipe_file(f"{store.url}/{shard}", b"PAR1")
    with pytest.raises(DistgraphError, match=f"{shard}: .*has 4 bytes"):
        _ = Store.open(store.url).index


def test_a_missing_bucket_or_missing_credentials_are_explained(desk, s3, monkeypatch):
    assert "s3://absent/store" in desk.refusal(TEXT, store="s3://absent/store")
    assert not files().exists("s3://absent")
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    S3FileSystem.clear_instance_cache()
    with pytest.raises(DistgraphError, match="credentials"):
        Store.open(f"{s3}/store")


def test_credentials_in_a_url_are_refused_and_not_shown(s3):
    with pytest.raises(DistgraphError, match="AWS_ACCESS_KEY_ID") as refused:
        Store.open(s3.replace("//", f"//{KEY}:{SECRET}@") + "/store")
    assert SECRET not in str(refused.value)


def test_without_s3fs_the_message_says_how_to_install_it(s3, monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda _: None)
    with pytest.raises(DistgraphError, match="pip install s3fs"):
        Store.open(f"{s3}/store")
