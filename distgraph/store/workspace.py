"""Where an ingest works, and its record of finished stages, from which a second try resumes."""

import hashlib
import shutil
from collections.abc import Callable, Iterator, Set
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import duckdb
from pydantic import BaseModel, TypeAdapter

from distgraph import __version__
from distgraph.errors import DistgraphError
from distgraph.progress import Progress
from distgraph.store.location import Location, cache_folder, flush
from distgraph.store.locks import locked
from distgraph.store.sql import Database, open_database

UNFINISHED = "unfinished-ingest"
_JOURNAL = "journal.json"


class _Journal(BaseModel):
    task: str = ""
    results: dict[str, Any] = {}  # by stage
    files: dict[str, int] = {}  # what those stages left, with sizes
    views: list[str] = []  # SQL


@contextmanager
def sole_writer(root: Location) -> Iterator[Path]:
    """Make a second ingest wait. Yield the local folder for unfinished work."""
    folder = Path(root.path) if root.is_local else cache_folder(f"ingest-{_hash(str(root))}")
    with locked(folder):
        yield folder / UNFINISHED


class Workspace:
    def __init__(self, database: Database, journal: _Journal) -> None:
        self.database, self.folder, self._journal = database, database.scratch, journal
        for view in journal.views:
            with suppress(duckdb.IOException, duckdb.CatalogException):  # its files are spent
                database.db.execute(view)

    def once[T](self, stage: str, kind: type[T], work: Callable[[], T], spent: str = "") -> T:
        """Run a stage, or recall its result. `spent` is a scratch table that it reads last."""
        adapter, journal = TypeAdapter(kind), self._journal
        if stage in journal.results:
            return adapter.validate_python(journal.results[stage])
        result = work()
        needless = set(self.folder.glob(f"{spent}*.parquet")) if spent else set()
        files = _sizes(self.folder, leaving_out=needless | set(self.folder.glob("spill/*")))
        flush(*(self.folder / name for name in files.keys() - journal.files.keys()))
        views = self.database.rows(
            "SELECT sql FROM duckdb_views() WHERE NOT internal AND NOT temporary ORDER BY view_oid"
        )
        self._journal = _Journal(
            task=journal.task,
            results=journal.results | {stage: adapter.dump_python(result, mode="json")},
            files=files,
            views=[view for (view,) in views],
        )
        draft = self.folder / f"{_JOURNAL}.partial"
        draft.write_text(self._journal.model_dump_json(), encoding="utf-8")
        draft.replace(self.folder / _JOURNAL)
        for path in needless:
            path.unlink()
        return result


@contextmanager
def open_workspace(
    folder: Path, task: str, memory_gb: float, progress: Progress
) -> Iterator[Workspace]:
    """Work resumes only for the same `task`, which must spell out all that shapes the result."""
    task = _hash(f"{__version__} {folder} {task}")  # releases stage input differently
    journal = _finished_stages(folder, task)
    if journal.results:
        progress.say(f"Resuming an earlier ingest after its stage '{[*journal.results][-1]}'")
    folder.mkdir(exist_ok=True)
    is_worth_resuming = True
    try:
        with open_database(folder, memory_gb) as database:
            try:
                yield Workspace(database, journal)
            except DistgraphError:  # the input is at fault; a lack of space has another type here
                is_worth_resuming = False
                raise
        is_worth_resuming = False
    finally:
        if is_worth_resuming:
            _finished_stages(folder, task)
        else:
            shutil.rmtree(folder, ignore_errors=True)


def _finished_stages(folder: Path, task: str) -> _Journal:
    """Return the task's journal, and delete whatever it does not account for."""
    journal = _Journal()
    with suppress(FileNotFoundError, ValueError):
        journal = _Journal.model_validate_json((folder / _JOURNAL).read_bytes())
    present = _sizes(folder)
    if journal.task != task or not journal.files.items() <= present.items():
        shutil.rmtree(folder, ignore_errors=True)
        return _Journal(task=task)
    for name in present.keys() - journal.files.keys():
        (folder / name).unlink()
    return journal


def _sizes(folder: Path, leaving_out: Set[Path] = frozenset()) -> dict[str, int]:
    return {
        path.relative_to(folder).as_posix(): path.stat().st_size
        for path in folder.rglob("*")
        if path.is_file() and path.name != _JOURNAL and path not in leaving_out
    }


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:32]
