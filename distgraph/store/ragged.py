"""Collects the CSV rows that DuckDB's reader left out under `data.bad_rows=skip`."""

from pathlib import Path

from distgraph.errors import DistgraphError
from distgraph.store.sql import Database
from distgraph.store.tables import read_fault


def keep_ragged_rows(database: Database, name: str, start: int, path: Path) -> None:
    """Write the last read's rejects: position, line, and so_far, their count up to each."""
    # An open quote swallows the rows after it, and a wrong encoding is no fault of one row.
    for line, complaint in database.rows(
        "SELECT line, error_message FROM reject_errors "
        "WHERE error_type NOT IN ('MISSING COLUMNS', 'TOO MANY COLUMNS') ORDER BY line LIMIT 1"
    ):
        raise DistgraphError(f"{name}, row {line}: {read_fault(complaint)}")
    database.copy(
        f"""SELECT ({start} + number)::BIGINT AS position, line,
            row_number() OVER (ORDER BY number) AS so_far
        FROM (SELECT DISTINCT line AS number, trim(csv_line, chr(10)) AS line
            FROM reject_errors)""",
        path,
    )
    database.db.execute("DROP TABLE reject_errors; DROP TABLE reject_scans")
