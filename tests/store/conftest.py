from itertools import count
from pathlib import Path

import fsspec
import pyarrow.parquet as pq
import pytest

from distgraph.errors import DistgraphError
from distgraph.progress import Progress
from distgraph.store.ingest import ingest
from distgraph.store.options import DataOptions


class Desk(Progress):
    """Writes input files, ingests them, and remembers what ingest said."""

    def __init__(self, folder):
        self.folder, self.said, self._numbers = folder, "", count()

    def say(self, text):
        self.said += text + "\n"

    def write(self, content, name="payments.csv"):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, str | bytes):
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        else:
            pq.write_table(content, path)
        return path

    def ingest(self, path, store=None, **options):
        store = store or self.folder / f"store{next(self._numbers)}"
        return ingest(DataOptions(path=path, **options), str(store), self)

    def append(self, store, content, name=None, **options):
        """Add a new file of this content, or the files that a path names."""
        if not isinstance(content, Path):
            content = self.write(content, name or f"more{next(self._numbers)}.csv")
        url = getattr(store, "url", store)
        return ingest(DataOptions(path=content, **options), str(url), self, append=True)

    def load(self, content, **options):
        """Ingest CSV text or bytes, or an Arrow table saved as Parquet."""
        name = "payments.csv" if isinstance(content, str | bytes) else "payments.parquet"
        return self.ingest(self.write(content, name), **options)

    def refusal(self, content, **options):
        with pytest.raises(DistgraphError) as refused:
            self.load(content, **options)
        return str(refused.value)

    @staticmethod
    def events(store):
        """The shards' rows, in the user's own ids and category values."""
        columns = pq.read_table(store.paths("events"), partitioning=None).to_pydict()
        for end in ("src", "dst"):
            columns[end] = store.account_ids(columns[end])
        for name, values in store.manifest.category_values.items():
            columns[name] = [None if code is None else values[code] for code in columns[name]]
        return list(zip(*columns.values(), strict=True))


@pytest.fixture
def desk(tmp_path):
    return Desk(tmp_path)


@pytest.fixture
def bucket(tmp_path, monkeypatch):
    """The URL of an empty folder that is not local, and an empty cache for it."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    memory, url = fsspec.filesystem("memory"), f"memory://{tmp_path.name}"
    yield url
    if memory.exists(url):
        memory.rm(url, recursive=True)
