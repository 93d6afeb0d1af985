"""Writes the tutorial's three files, from the synthetic bank, into the current folder."""

import tempfile
from pathlib import Path

import duckdb

from distgraph.store.synthetic import SyntheticBank

with tempfile.TemporaryDirectory() as folder:
    events, labels = Path(folder, "events.parquet"), Path(folder, "labels.parquet")
    SyntheticBank(events=20_000).write(events, labels)
    payments = duckdb.read_parquet(str(events)).select(
        "src AS sender, dst AS recipient, make_timestamp(time * 1000000) AS time, amount, type"
    )
    payments.filter("time < '2024-12-31'").write_csv("payments.csv")
    payments.filter("time >= '2024-12-31'").write_csv("next-day.csv")
    # The outcome is known for three accounts in four.
    known = duckdb.read_parquet(str(labels)).filter("hash(account_id) % 4 > 0")
    known.select('account_id, "default" AS defaulted').write_csv("defaults.csv")
