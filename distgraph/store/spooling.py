"""Writes a query's result, or a table in memory, to a Parquet file that ingest reads like any."""

import hashlib
import secrets
import shutil
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import duckdb

from distgraph.errors import DistgraphError
from distgraph.progress import Progress
from distgraph.store.in_memory import write_table
from distgraph.store.location import Location, cache_folder, without_credentials
from distgraph.store.locks import locked
from distgraph.store.options import DataOptions
from distgraph.store.sql import identifier, open_database


@contextmanager
def spooled(
    data: DataOptions, tables: Mapping[str, Any], destination: str, progress: Progress
) -> Iterator[DataOptions]:
    """Yield options that name only files. `tables` stand in for options such as `path`."""
    if not tables and not data.query:
        yield data
        return
    # A query's file keeps its name, so that a changed result is known as a changed input.
    seed = f"{Location.of(destination)} {data.query}" if data.query else secrets.token_hex()
    folder = cache_folder(f"input-{hashlib.sha256(seed.encode()).hexdigest()[:16]}")
    with ExitStack() as stack:
        with Location.of(folder).explaining_failure("write the input to the cache"):
            stack.enter_context(locked(folder, wait=False))
            stack.callback(shutil.rmtree, folder, ignore_errors=True)
            changes = _write(data, tables, folder, progress)
        yield data.model_copy(update=changes)


def _write(
    data: DataOptions, tables: Mapping[str, Any], folder: Path, progress: Progress
) -> dict[str, Any]:
    changes: dict[str, Any] = {}
    for option, table in tables.items():
        file = folder / f"data.{option}.parquet"
        changes[option], features = str(file), write_table(table, file, f"data.{option}")
        if features and data.features is None:
            changes["features"] = features
    if data.query:
        progress.say("Running data.query")
        file = folder / "data.query.parquet"
        _run_query(data.query, file, data.memory_gb)
        changes |= {"query": None, "path": str(file)}
    return changes


def _run_query(query: str, file: Path, memory_gb: float) -> None:
    with open_database(file.parent, memory_gb) as database:
        # With more threads, a join's rows would change order from run to run, and so would ties.
        database.db.execute("SET threads = 1")
        try:
            kinds = [statement.type for statement in database.db.extract_statements(query)]
            if kinds[-1:] != [duckdb.StatementType.SELECT]:
                raise DistgraphError("data.query gives no rows. End it with a SELECT.")
            # A temporary view, since the query may have made the user's database the default.
            database.db.register("query_result", database.db.sql(query))
            # Parquet has no wider integer than 64 bits, and a double would merge long ids.
            columns = (
                f"{name}::VARCHAR AS {name}" if "HUGEINT" in kind else name
                for column, kind, *_ in database.rows("DESCRIBE query_result")
                for name in [identifier(column)]
            )
            database.copy(f"SELECT {', '.join(columns)} FROM query_result", file)
        except duckdb.OutOfMemoryException:
            raise
        except duckdb.Error as error:
            # The rest quotes the query, which may hold a password.
            reason = without_credentials(str(error).split("\n\n")[0])
            raise DistgraphError(f"data.query: {reason}") from None
