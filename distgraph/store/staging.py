"""The first stage: copies the cells out of every input file."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from distgraph.errors import DistgraphError
from distgraph.progress import SILENT, Progress
from distgraph.store.cell_query import feature_cells, placeholder_ids, select_cells
from distgraph.store.cells import ROW_BITS, Cells
from distgraph.store.columns import Roles, assign_roles, same_names
from distgraph.store.inputs import local_copy, record
from distgraph.store.location import Location
from distgraph.store.manifest import InputRecord
from distgraph.store.options import DataOptions
from distgraph.store.ragged import keep_ragged_rows
from distgraph.store.sql import Database, read_parquet
from distgraph.store.tables import Table, explaining_read_errors, open_table
from distgraph.store.text import Report

_SMALL_FILE_BYTES = 32 << 20  # Ctrl-C waits for those that are being read


def stage_cells(
    database: Database,
    files: list[Location],
    data: DataOptions,
    assign: Callable[[Table, DataOptions], Roles] = assign_roles,
    progress: Progress = SILENT,
    fetch: Callable[[Location, Path], AbstractContextManager[Path]] = local_copy,
) -> Cells:
    staged: list[_Staged] = []
    meter, nobody = _Meter(progress, len(files)), placeholder_ids(database, data)

    def stage(own: Database, number: int, report: Report) -> _Staged:
        file, path = files[number], database.scratch / f"cells{number}.parquet"
        with (
            file.explaining_failure("read it"),
            explaining_read_errors(str(file)),
            fetch(file, own.scratch) as copy,
        ):
            source, table = record(file, copy), open_table(own, copy, str(file), data)
            layout, ragged = (table, assign(table, data)), None
            _require_same_features(staged[0].layout if number else layout, layout)
            rows = table.copy(partial(select_cells, *layout, number, data, nobody), path, report)
            if table.separator and data.bad_rows == "skip":
                ragged = path.with_stem(f"{path.stem}-ragged")
                keep_ragged_rows(own, table.name, number << ROW_BITS, ragged)
        return _Staged(layout, source, rows, path, ragged)

    for one in _in_order(database, files, stage, meter.report):
        staged.append(one)
        meter.finish_file(one.rows)
    layouts, inputs, _, paths, ragged = map(list, zip(*staged, strict=True))
    filled = {cell for one in staged for cell in feature_cells(*one.layout, data)}
    _create_views(database, paths, len(layouts[0][1].features), filled)
    return Cells(database, layouts, inputs, meter.rows, list(filter(None, ragged)))


class _Staged(NamedTuple):
    layout: tuple[Table, Roles]
    source: InputRecord
    rows: int
    path: Path
    ragged: Path | None


def _in_order(
    database: Database,
    files: list[Location],
    stage: Callable[[Database, int, Report], _Staged],
    report: Report,
) -> Iterator[_Staged]:
    """DuckDB gives a small file one thread, so those after the first are staged side by side."""

    def is_small(number: int) -> bool:
        with (file := files[number]).explaining_failure("read it"):
            size = file.fs.size(file.path) if number else None
        return size is not None and size < _SMALL_FILE_BYTES

    def aside(number: int) -> _Staged:
        with database.aside() as own:
            return stage(own, number, lambda rows, share: None)

    with ThreadPoolExecutor(database.threads) as pool:
        for small, numbers in groupby(range(len(files)), is_small):
            if small:
                yield from pool.map(aside, numbers, buffersize=2 * database.threads)
            else:
                yield from (stage(database, number, report) for number in numbers)


def _create_views(database: Database, paths: list[Path], features: int, filled: set[str]) -> None:
    unfilled = "".join(
        f", NULL::{kind} AS {cell}"
        for number in range(features)
        for cell, kind in ((f"feature{number}", "VARCHAR"), (f"feature{number}_typed", "DOUBLE"))
        if cell not in filled
    )
    files = read_parquet(*paths, by_name=True)
    # Numbering rows as they are read back lets them be copied in parallel.
    database.db.execute(
        "CREATE VIEW cells AS SELECT start + file_row_number AS position, "
        f"* EXCLUDE (start, is_end){unfilled} FROM {files} WHERE is_end IS NOT true;"
        "CREATE VIEW linked AS FROM cells WHERE src IS NOT NULL AND dst IS NOT NULL"
    )


class _Meter:
    """The total is unknown until the end, so it is estimated from the share read so far."""

    def __init__(self, progress: Progress, files: int) -> None:
        self._progress, self._files, self._finished, self.rows = progress, files, 0, 0
        progress.advance("Reading", 0, 1)

    def report(self, rows: int, share: float) -> None:
        if done := self.rows + rows:
            total = round(done * self._files / (self._finished + share))
            self._progress.advance("Reading", done, total)

    def finish_file(self, rows: int) -> None:
        self.report(rows, 1.0)
        self.rows, self._finished = self.rows + rows, self._finished + 1


def _require_same_features(*layouts: tuple[Table, Roles]) -> None:
    expected, found = ([table.columns[at] for at in roles.features] for table, roles in layouts)
    if not same_names(expected, found):
        (first, _), (other, _) = layouts
        raise DistgraphError(
            f"{other.name}: its features are {found}, but those of {first.name} are {expected}. "
            "Set data.features to columns that every file has."
        )
