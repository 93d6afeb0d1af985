"""Threads stand for processes, and with the `nfs` fixture for machines."""

import fcntl
import os
import shutil
import stat
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from distgraph.errors import DistgraphError
from distgraph.run_folder import RunFolder
from distgraph.store import building, tail
from distgraph.store.ingest import ingest
from distgraph.store.locks import locked
from distgraph.store.options import DataOptions
from distgraph.store.store import Store

HEADER = "src,dst,time\n"
TEXT = HEADER + "a,b,1\nb,c,2\nd,a,4\na,b,5\n"


@pytest.fixture
def nfs(monkeypatch):
    """There, a folder's lock keeps no other machine out."""
    flock = fcntl.flock

    def only_of_files(descriptor, how):
        if stat.S_ISREG(os.fstat(descriptor).st_mode):
            flock(descriptor, how)

    monkeypatch.setattr(fcntl, "flock", only_of_files)


def slowed(monkeypatch, owner, name):
    """Return a list that gains an item for each call."""
    function, calls = getattr(owner, name), []

    def slowly(*arguments):
        calls.append(time.sleep(0.2))
        return function(*arguments)

    monkeypatch.setattr(owner, name, slowly)
    return calls


def on_three_machines(work):
    with ThreadPoolExecutor(3) as machines:
        return list(machines.map(lambda _: work(), range(3)))


def test_machines_that_share_a_cache_build_a_tail_once(desk, nfs, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(desk.folder / "cache"))
    store = desk.append(desk.load(TEXT), HEADER + "a,e,6\n")
    expected = store.index.tail.entries.tolist()
    shutil.rmtree(desk.folder / "cache")
    built = slowed(monkeypatch, tail, "_build_tail")
    tails = on_three_machines(lambda: Store.open(store.url).index.tail.entries.tolist())
    assert tails == [expected] * 3
    assert len(built) == 1


def test_machines_that_ingest_one_file_at_once_build_one_store(tmp_path, nfs, monkeypatch):
    (tmp_path / "events.csv").write_text(TEXT)
    data = DataOptions(path=str(tmp_path / "events.csv"))
    built = slowed(monkeypatch, building.Builder, "build")
    times = on_three_machines(lambda: ingest(data, tmp_path / "store").index.time.tolist())
    assert times == [[1, 2, 4, 5]] * 3
    assert len(built) == 1


def test_a_second_machine_is_kept_out_of_a_run(tmp_path, nfs):
    run = RunFolder(str(tmp_path))
    with run.sole_use(), pytest.raises(DistgraphError, match="in use"), run.sole_use():
        pass


@pytest.mark.parametrize("shared", [False, True], ids=["local", "nfs"])
def test_holders_take_turns_though_each_removes_the_lock(tmp_path, request, shared):
    if shared:
        request.getfixturevalue("nfs")
    inside, crowds = [], []

    def fail_often():
        for _ in range(100):
            with suppress(KeyError), locked(tmp_path):
                inside.append(None)
                time.sleep(1e-4)
                crowds.append(len(inside))
                raise KeyError(inside.pop())

    on_three_machines(fail_often)
    assert crowds == [1] * 300


def test_a_refused_folder_is_left_as_it_was(tmp_path):
    (tmp_path / "events.csv").write_text(TEXT)
    with pytest.raises(DistgraphError, match="is no store"):
        ingest(DataOptions(path=str(tmp_path / "events.csv")), tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["events.csv"]


def test_a_failed_holder_takes_away_the_folder_that_it_made(tmp_path):
    with suppress(KeyError), locked(tmp_path / "new"):
        raise KeyError
    assert not list(tmp_path.iterdir())
