"""`dry_run=true`: reads a sample as ingest would, and estimates the whole from it."""

import math
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet as pq

from distgraph.errors import DistgraphError
from distgraph.progress import Progress
from distgraph.store.columns import has_two_sides
from distgraph.store.location import Location, cache_folder
from distgraph.store.options import DataOptions
from distgraph.store.origin import Origin
from distgraph.store.parsing import EVENT, stage_events
from distgraph.store.sql import open_database
from distgraph.store.staging import stage_cells
from distgraph.store.summary import describe_reading, describe_span
from distgraph.store.tables import PARQUET_START
from distgraph.store.text import decoded, line_blocks

SAMPLE_ROWS = 100_000
_SAMPLE_FILES = 8
# Of one file, in case its rows are long.
_SAMPLE_CHARACTERS = 1 << 26
_SAMPLE_CELLS = 1 << 22


@dataclass(frozen=True)
class Size:
    events: int
    nodes: int
    features: int
    id_bytes: float

    @property
    def store_bytes(self) -> int:
        """A feature takes 4 bytes in the index, and about as many in the shards."""
        return round(self.events * (110 + 8 * self.features) + self.nodes * (32 + self.id_bytes))

    @property
    def peak_bytes(self) -> int:
        """The staged rows and the sort's spill lie beside the growing store."""
        return self.store_bytes + self.events * (64 + 16 * self.features)


def preview(data: DataOptions, store: str, progress: Progress) -> dict[str, Any]:
    if data.tgb:
        raise DistgraphError(f"dry_run cannot go with {data.tgb}, which py-tgb reads whole.")
    root = Location.of(store)
    if files := Origin.find(data, root, progress).files:
        size = _from_sample(files, data, progress)
    else:
        size = Size(data.events, data.nodes or data.events // 10, features=2, id_bytes=10)
    progress.say(
        f"Estimate: {size.events:,} events among at most {size.nodes:,} nodes; a store of "
        f"{_shown(size.store_bytes)}, and up to {_shown(size.peak_bytes)} of disk while it is made"
    )
    folder = Path(root.path) if root.is_local else cache_folder("")
    free = shutil.disk_usage(next(up for up in (folder, *folder.parents) if up.exists())).free
    verdict = "" if free > size.peak_bytes else ", which is too little"
    progress.say(f"{folder} has {_shown(free)} free{verdict}. Dry run: no store was written")
    counts = {"events": size.events, "nodes": size.nodes}
    return counts | {"store_bytes": size.store_bytes, "peak_bytes": size.peak_bytes}


def _from_sample(files: list[Location], data: DataOptions, progress: Progress) -> Size:
    chosen = files[:: -(-len(files) // _SAMPLE_FILES)]
    sampler = _Sampler(SAMPLE_ROWS // len(chosen), data.encoding)
    # The first rows may all lie outside the period.
    whole_period = data.model_copy(update={"since": None, "until": None})
    with (
        tempfile.TemporaryDirectory(prefix="distgraph-") as scratch,
        open_database(Path(scratch), data.memory_gb) as database,
    ):
        cells = stage_cells(database, chosen, data, fetch=sampler.fetch)
        share = math.fsum(sampler.bytes_read) / sum(map(_size, files))
        progress.say(f"Sample: {cells.row_count:,} rows, {min(share, 1):.1%} of the input")
        try:
            parsed = stage_events(cells, whole_period, Path(scratch, "skipped.parquet"))
        except DistgraphError as error:
            caveat = " This is a sample: the other rows may settle it." if share < 1 else ""
            raise DistgraphError(f"{error}{caveat}") from None
        side = "'dst'" if has_two_sides(cells.table, cells.roles, data) else "'src'"
        nodes, id_bytes = database.row(
            "SELECT count(*), avg(strlen(src)) FROM "
            f"(SELECT src, 'src' FROM events UNION SELECT dst, {side} FROM events)"
        )
        first, last, instants = database.row(
            "SELECT min(time), max(time), count(DISTINCT time) FROM events"
        )
    events = parsed.fates[EVENT]
    for line in describe_reading(cells, parsed):
        progress.say(line)
    span = describe_span(parsed.scale, first, last, events - instants)
    progress.say(f"In the sample, {events:,} events among {nodes:,} nodes, {span}")
    if data != whole_period:
        progress.say("These counts include the rows outside data.since and data.until")
    return Size(round(events / share), round(nodes / share), len(parsed.carried), id_bytes)


class _Sampler:
    """Copies the first rows of each file, and counts the file's bytes that they stand for."""

    def __init__(self, rows: int, encoding: str) -> None:
        self._rows, self._encoding = rows, encoding
        self.bytes_read: list[float] = []  # several threads add to it

    @contextmanager
    def fetch(self, file: Location, scratch: Path) -> Iterator[Path]:
        sample = scratch / "sample"
        with file.fs.open(file.path) as raw:
            is_parquet = raw.read(4) == PARQUET_START
            raw.seek(0)
            copy = self._copy_parquet if is_parquet else self._copy_text
            self.bytes_read.append(copy(raw, file, sample))
        yield sample

    def _copy_parquet(self, raw: IO[bytes], file: Location, sample: Path) -> float:
        parquet = pq.ParquetFile(raw, buffer_size=1 << 20, pre_buffer=False)
        rows = min(self._rows, _SAMPLE_CELLS // len(parquet.schema))
        head = next(parquet.iter_batches(rows), None)
        table = pa.Table.from_batches([head] if head else [], parquet.schema_arrow)
        pq.write_table(table, sample)
        return _size(file) * (len(table) / parquet.metadata.num_rows if head else 1)

    def _copy_text(self, raw: IO[bytes], file: Location, sample: Path) -> float:
        text = decoded(raw, file.path, self._encoding, "surrogateescape")
        lines = quotes = 0
        with sample.open("w", encoding=self._encoding, errors="surrogateescape") as copy:
            for block in line_blocks(text):
                copy.write(block)
                lines, quotes = lines + block.count("\n"), quotes + block.count('"')
                # Not within a quoted value, which would look like a fault.
                if (lines >= self._rows and not quotes % 2) or copy.tell() > _SAMPLE_CHARACTERS:
                    break
        return raw.tell()


def _size(file: Location) -> int:
    with file.explaining_failure("read it"):
        return file.fs.size(file.path)


def _shown(size: int) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:,.1f} MB"
