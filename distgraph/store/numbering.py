"""The last stages: number accounts and category values by first appearance, and sort by time."""

from pathlib import Path

import pyarrow as pa

from distgraph.errors import DistgraphError
from distgraph.store.features import LABEL, Feature
from distgraph.store.shards import rows_per_group
from distgraph.store.spellings import plain_category, plain_class
from distgraph.store.sql import Database, identifier, read_parquet

MAX_CATEGORY_VALUES = 10_000

# Orders events by time, then input order, in one fixed-width number whose aggregates can spill.
# It is even, which leaves room to put a sender before its recipient.
_PLACE = f"time::HUGEINT * {1 << 63} + position * 2"


def list_values(database: Database, feature: Feature, known: list[str]) -> list[str]:
    """Return a category's values by code: those that have one already, and then the new ones."""
    is_label = feature.cell == LABEL.cell
    # Classes are sorted, so that 0 and 1 keep their meaning whichever comes first.
    order = "try_cast(value AS DOUBLE), value" if is_label else "first"
    rows = database.rows(
        f"""SELECT value FROM (
            SELECT {feature.cell} AS value, min({_PLACE}) AS first FROM added
            WHERE value IS NOT NULL GROUP BY value)
        ORDER BY {order} LIMIT {MAX_CATEGORY_VALUES + 1}"""
    )
    taken = _codes(database, feature, known)
    values = [*known, *(value for (value,) in rows if value not in taken)]
    if is_label and len(values) > MAX_CATEGORY_VALUES:
        raise DistgraphError(
            f"The column {feature.name!r} has over {MAX_CATEGORY_VALUES:,} different values, "
            "too many for a category. Check data.label."
        )
    return values[:MAX_CATEGORY_VALUES]


def _codes(database: Database, feature: Feature, values: list[str]) -> dict[str, int]:
    """By their plain spelling, which the values of an older store may lack."""
    plain = (plain_class if feature.cell == LABEL.cell else plain_category)("value")
    query = (
        f"SELECT {plain}, min(code) - 1 FROM unnest($1::VARCHAR[]) WITH ORDINALITY t(value, code)"
    )
    return dict(database.db.execute(f"{query} GROUP BY ALL", [values]).fetchall())


def number_nodes(
    database: Database, bipartite: bool, known: list[Path], first_node: int, nodes_file: Path
) -> int:
    """Write the accounts that the `known` nodes lack as a nodes table, and count them."""
    # Where there is one side, it stays out of the keys, which are most of the memory.
    side, keys = ("side", "account_id, side") if bipartite else ("'both'", "account_id")
    accounts = f"""SELECT account_id, {side} AS side, min(place) AS place FROM (
        SELECT src AS account_id, 'src' AS side, {_PLACE} AS place FROM added
        UNION ALL
        SELECT dst, 'dst', {_PLACE} + 1 FROM added
    ) GROUP BY {keys}"""
    if known:
        # The store's nodes are read once, and no later join sees those that these events lack.
        # Parquet would round a HUGEINT to a double.
        exact = "place::DECIMAL(38) AS place"
        database.stage("accounts", f"SELECT * REPLACE ({exact}) FROM ({accounts})")
        database.stage(
            "met", f"FROM {read_parquet(*known)} SEMI JOIN accounts USING (account_id, side)"
        )
        accounts = "FROM accounts ANTI JOIN met USING (account_id, side)"
    count = database.copy(
        f"SELECT row_number() OVER () + {first_node - 1} AS node, account_id, side "
        f"FROM ({accounts} ORDER BY place)",
        nodes_file,
    )
    met = " UNION ALL FROM met" if known else ""
    database.db.execute(f"CREATE VIEW nodes AS FROM {read_parquet(nodes_file)}{met}")
    return count


def join_nodes(database: Database, bipartite: bool, end: str) -> None:
    """Stage `with_src` and then `with_dst`, which have nodes in place of ids."""
    rows = "added" if end == "src" else "with_src"
    database.stage(
        f"with_{end}",
        f"SELECT {rows}.* REPLACE (node AS {end}) FROM {rows} "
        f"JOIN nodes ON {end} = account_id" + (f" AND side = '{end}'" if bipartite else ""),
    )


def sorted_events(
    database: Database, features: list[Feature], values: dict[str, list[str]]
) -> pa.RecordBatchReader:
    """Stream the events in their final form and order."""
    selected, joins = ["src", "dst", "time"], ""
    for feature in features:
        value = feature.cell
        if feature.is_category:
            codes, known = f"{feature.cell}_codes", _codes(database, feature, values[feature.name])
            texts, numbers = pa.array(known, pa.string()), pa.array(known.values(), pa.int32())
            database.db.from_arrow(pa.table({"value": texts, "code": numbers})).create(codes)
            value = f"{codes}.code"
            joins += f" LEFT JOIN {codes} ON {feature.cell} = {codes}.value"
        selected.append(f"{value} AS {identifier(feature.name)}")
    query = f"SELECT {', '.join(selected)} FROM with_dst{joins} ORDER BY time, with_dst.position"
    return database.db.sql(query).to_arrow_reader(rows_per_group(len(selected)))
