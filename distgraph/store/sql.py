"""The DuckDB database of one ingest, and the quoting that lets text into its statements."""

import glob
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import duckdb

from distgraph.errors import DistgraphError
from distgraph.progress import Progress

# Each thread keeps buffers of its own, which cannot spill.
_GB_PER_THREAD = 0.25
# One of them is a whole row group, so a wide table needs short groups.
_CELLS_PER_ROW_GROUP = 1 << 19
_STAGED_CELLS_PER_GB = 1 << 18
_SECONDS_BETWEEN_LOOKS = 0.2
_MOST_TO_SEARCH = 100


def literal(text: object) -> str:
    return "'" + str(text).replace("'", "''") + "'"


def literals(texts: Iterable[object]) -> str:
    return f"[{', '.join(map(literal, texts))}]::VARCHAR[]"


def is_among(value: str, texts: Sequence[str]) -> str:
    """DuckDB makes a join of an IN, which leaves a copy in order one thread. Only many repay it."""
    if len(texts) > _MOST_TO_SEARCH:
        return f"({value} IN ({', '.join(map(literal, texts))}))"
    return f"(list_position({literals(texts)}, {value}) IS NOT NULL)"


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def file_literal(path: Path) -> str:
    """Name one file to a reader, which would take `[` or `*` as a pattern."""
    return literal(glob.escape(str(path)))


def read_parquet(*paths: Path, by_name: bool = False) -> str:
    """Without can_have_nan, DuckDB trusts a footer's range, which leaves NaN out."""
    options = f"hive_partitioning = false, can_have_nan = true, union_by_name = {by_name}"
    return f"read_parquet([{', '.join(map(file_literal, paths))}], {options})"


@dataclass(frozen=True)
class Database:
    db: duckdb.DuckDBPyConnection
    scratch: Path
    gb_per_thread: float
    threads: int

    def rows(self, query: str) -> list[Any]:
        return self.db.execute(query).fetchall()

    def row(self, query: str) -> Any:
        return self.rows(query)[0]

    @contextmanager
    def aside(self) -> Iterator[Self]:
        """Yield a connection and a scratch folder for another thread."""
        with self.db.cursor() as db, tempfile.TemporaryDirectory(dir=self.scratch) as scratch:
            yield replace(self, db=db, scratch=Path(scratch))

    def copy(self, query: str, path: Path, in_order: bool = True) -> int:
        """Write a query's rows to Parquet, and return their count."""
        cells = _CELLS_PER_ROW_GROUP
        if not in_order:  # a join that spills leaves the writer little memory
            cells = min(cells, int(_STAGED_CELLS_PER_GB * self.gb_per_thread))
        rows = cells // len(self.db.sql(query).columns)
        # Left to itself, DuckDB gives up the order wherever it plans a join, as for a long IN.
        options = f"FORMAT parquet, ROW_GROUP_SIZE {rows}, PRESERVE_ORDER {in_order}"
        return self.row(f"COPY ({query}) TO {literal(path)} ({options})")[0]

    def stage(self, name: str, query: str) -> None:
        """Run one statement to disk, so that it has all the memory, and name its unordered rows."""
        path = self.scratch / f"{name}.parquet"
        self.copy(query, path, in_order=False)
        self.db.execute(f"CREATE VIEW {name} AS FROM {read_parquet(path)}")

    @contextmanager
    def watched(self, report: Callable[[float], None]) -> Iterator[None]:
        """Report the finished share of the running statement, from another thread."""
        finished = threading.Event()

        def watch() -> None:
            while not finished.wait(_SECONDS_BETWEEN_LOOKS):
                if (percent := self.db.query_progress()) > 0:
                    report(percent / 100)

        watcher = threading.Thread(target=watch)
        watcher.start()
        try:
            yield
        finally:
            finished.set()
            watcher.join()

    @contextmanager
    def showing(self, progress: Progress, task: str, events: int) -> Iterator[None]:
        """Show the running statement as a task over this many events."""

        def report(share: float) -> None:
            progress.advance(task, max(1, min(int(events * share), events - 1)), events)

        progress.advance(task, 0, events)
        with self.watched(report):
            yield
        progress.advance(task, events, events)

    def discard(self, name: str) -> None:
        """Free the disk that a stage, or a numbered series of them, takes."""
        for path in self.scratch.glob(f"{name}*.parquet"):
            path.unlink()


@contextmanager
def open_database(scratch: Path, memory_gb: float) -> Iterator[Database]:
    settings: dict[str, Any] = {
        "autoinstall_known_extensions": False,
        "autoload_known_extensions": False,
        "memory_limit": f"{memory_gb}GB",
        "temp_directory": str(scratch / "spill"),
    }
    with duckdb.connect(config=settings) as db:
        try:
            [(cores,)] = db.execute("SELECT current_setting('threads')").fetchall()
            threads = min(cores, int(memory_gb / _GB_PER_THREAD))
            db.execute(f"SET threads = {threads}")
            db.execute("SET GLOBAL TimeZone = 'UTC'; SET GLOBAL Calendar = 'gregorian'")
            db.execute("SET enable_progress_bar = true; SET enable_progress_bar_print = false")
            yield Database(db, scratch, memory_gb / threads, threads)
        except duckdb.OutOfMemoryException as error:
            raise DistgraphError(
                f"Ingest ran out of memory, or of disk in {scratch}. Raise data.memory_gb from "
                f"{memory_gb:g}, or free some space. {str(error).splitlines()[0]}"
            ) from None
        except duckdb.IOException as error:
            raise DistgraphError(f"{scratch}: ingest cannot use the disk. {error}") from None
        except RuntimeError as error:
            if str(error) == "Query interrupted":  # DuckDB's form of Ctrl-C
                raise KeyboardInterrupt from None
            raise
