"""Streams a job's rows to a Parquet or CSV file, which records where they came from."""

import glob
import json
import os
import secrets
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from distgraph.errors import DistgraphError
from distgraph.store.integrity import describe_file
from distgraph.store.location import Location, absolute

METADATA_KEY = b"distgraph"

# What a spreadsheet would run as a formula, or turn into another number or a date.
_NOT_KEPT = r"^[=+\-@\t\r\n']|^[\d\s.,:/%$()eE+-]*\d[\d\s.,:/%$()eE+-]*$"
_WHOLE_NUMBER = r"^(0|[1-9]\d{0,10})$"

type Write = Callable[[Mapping[str, Any]], None]


@dataclass(frozen=True)
class Destination:
    url: str
    provenance: dict[str, Any]
    replaces: tuple[int, int] | None  # the earlier output, as `_local_version` gives it

    @classmethod
    def at(cls, out: str, provenance: dict[str, Any]) -> Self:
        destination = cls(absolute(out), provenance, _local_version(out))
        if file := destination._file_in_the_way():
            raise DistgraphError(
                f"{file} exists, and is not as distgraph wrote it. Choose another out."
            )
        return destination

    def __str__(self) -> str:
        return str(Location.of(self.url))

    def require_written(self) -> None:
        is_stale = self.replaces and self.replaces == _local_version(self.url)
        if is_stale or not Location.of(self.url).exists():
            raise DistgraphError(
                f"{self} was written on a trainer's machine, and cannot be seen from here. "
                "Set out to a shared folder or a URL."
            )

    @property
    def is_csv(self) -> bool:
        return self.url.lower().endswith(".csv")

    def _file_in_the_way(self) -> Location | None:
        """Only an earlier output may be replaced, and a CSV only as it was written."""
        file, record = Location.of(self.url), Location.of(f"{self.url}.json")
        with file.explaining_failure("look at it"):
            known: list[str] = []
            if self.is_csv and record.exists():
                try:
                    known = json.loads(record.fs.cat_file(record.path))["checksums"]
                except ValueError, KeyError, TypeError:
                    return record
            if not file.exists():
                return None
            if self.is_csv:
                return None if describe_file(file).checksum in known else file
            with suppress(ValueError), file.fs.open(file.path) as stream:
                if METADATA_KEY in (pq.read_schema(stream).metadata or {}):
                    return None
        return file

    @contextmanager
    def opened(self, leads: bool = True) -> Iterator[Write]:
        """Yield a function that adds rows, given by column. The file appears whole or never."""
        if not leads:
            yield lambda columns: None
            return
        file = Location.of(self.url)
        draft = Location.of(f"{self.url}.{secrets.token_hex(4)}.partial")  # jobs may share an out
        with file.explaining_failure("write it"):
            file.make_parent()
            if file.is_local:
                _remove_drafts(Path(file.path))
            try:
                with ExitStack() as stack:
                    yield self._writer(stack, stack.enter_context(file.fs.open(draft.path, "wb")))
                if not draft.exists():
                    raise DistgraphError(f"{file} is being written by a later job. Change out.")
                if self.is_csv:
                    self._write_record(draft, file)
                draft.move_to(file)
            finally:
                with suppress(OSError):
                    file.fs.rm_file(draft.path)

    def _write_record(self, draft: Location, file: Location) -> None:
        """It has the old file's checksum too, in case the job dies before replacing that."""
        checksums = [describe_file(one).checksum for one in (draft, file) if one.exists()]
        record = json.dumps(self.provenance | {"checksums": checksums}, indent=2)
        file.fs.pipe_file(f"{file.path}.json", record.encode())

    def _writer(self, stack: ExitStack, stream: Any) -> Write:
        writer = None

        def write(columns: Mapping[str, Any]) -> None:
            nonlocal writer
            table = pa.table(dict(columns), metadata={METADATA_KEY: json.dumps(self.provenance)})
            table = _for_spreadsheets(table) if self.is_csv else table
            if writer is None:
                kind = pyarrow.csv.CSVWriter if self.is_csv else _parquet_writer
                writer = stack.enter_context(kind(stream, table.schema))
            writer.write_table(table)

        return write


def _remove_drafts(file: Path) -> None:
    """Killed jobs left them. A job that is still writing one fails, and the later job wins."""
    for draft in file.parent.glob(f"{glob.escape(file.name)}.{'[0-9a-f]' * 8}.partial"):
        with suppress(OSError):  # another user's
            draft.unlink()


def _local_version(url: str) -> tuple[int, int] | None:
    """The file is opened, since NFS may answer a plain `stat` from its cache."""
    if (file := Location.of(url)).is_local and Path(file.path).is_file():
        with file.explaining_failure("look at it"), Path(file.path).open("rb") as stream:
            status = os.fstat(stream.fileno())
            return status.st_ino, status.st_mtime_ns
    return None


def _parquet_writer(stream: Any, schema: pa.Schema) -> pq.ParquetWriter:
    """A dictionary or statistics of a vector's floats would take longer than computing them."""
    plain = [field.name for field in schema if not pa.types.is_nested(field.type)]
    return pq.ParquetWriter(stream, schema, use_dictionary=plain, write_statistics=plain)


def _for_spreadsheets(table: pa.Table) -> pa.Table:
    """Put an apostrophe before text that a spreadsheet would not keep as it is."""
    columns = {}
    for name, column in zip(table.column_names, table.columns, strict=True):
        if pa.types.is_fixed_size_list(column.type):
            for at in range(column.type.list_size):
                columns[f"{name}_{at}"] = pc.list_element(column, at)
            continue
        if pa.types.is_list(column.type):
            column = pc.binary_join(column, "; ")
        if pa.types.is_string(column.type):
            risky, safe = (pc.match_substring_regex(column, p) for p in (_NOT_KEPT, _WHOLE_NUMBER))
            marked = pc.binary_join_element_wise("'", column, "")
            column = pc.if_else(pc.and_not(risky, safe), marked, column)
        columns[name] = column
    return pa.table(columns)
