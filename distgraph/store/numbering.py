"""The last stages: number accounts and category values by first appearance, and sort by time."""

from pathlib import Path

import pyarrow as pa

from distgraph.errors import DistgraphError
from distgraph.store.features import LABEL, Feature
from distgraph.store.sql import Session, identifier, read_parquet

MAX_CATEGORY_VALUES = 10_000

# Orders events by time, then input order, in one fixed-width number whose aggregates can spill.
# It is even, which leaves room to put a sender before its recipient.
_PLACE = f"time::HUGEINT * {1 << 63} + position * 2"


def code_categories(session: Session, features: list[Feature]) -> dict[str, list[str]]:
    """Make a table of codes for each category, and return its values by code."""
    values = {}
    for feature in features:
        if not feature.is_category:
            continue
        # Classes are sorted, so that 0 and 1 keep their meaning whichever comes first.
        order = "try_cast(value AS DOUBLE), value" if feature is LABEL else "first"
        session.db.execute(
            f"""CREATE TABLE {feature.cell}_codes AS
            SELECT value, (row_number() OVER (ORDER BY {order}) - 1)::INT AS code FROM (
                SELECT {feature.cell} AS value, min({_PLACE}) AS first FROM events
                WHERE value IS NOT NULL GROUP BY value LIMIT {MAX_CATEGORY_VALUES + 1})"""
        )
        rows = session.rows(f"SELECT value FROM {feature.cell}_codes ORDER BY code")
        if len(rows) > MAX_CATEGORY_VALUES:
            remedy = "Check data.label" if feature is LABEL else "Leave it out of data.features"
            raise DistgraphError(
                f"The column {feature.name!r} has over {MAX_CATEGORY_VALUES:,} different values, "
                f"too many for a category. {remedy}."
            )
        values[feature.name] = [value for (value,) in rows]
    return values


def number_nodes(session: Session, bipartite: bool, nodes_file: Path) -> int:
    """Write the nodes table and count them. Stage `with_dst`, which has nodes in place of ids."""
    sides = {"src": "src", "dst": "dst"} if bipartite else {"src": "both", "dst": "both"}
    count = session.copy(
        f"""SELECT row_number() OVER (ORDER BY min(place)) - 1 AS node, account_id, side FROM (
            SELECT src AS account_id, '{sides["src"]}' AS side, {_PLACE} AS place FROM events
            UNION ALL
            SELECT dst, '{sides["dst"]}', {_PLACE} + 1 FROM events
        ) GROUP BY account_id, side ORDER BY node""",
        nodes_file,
    )
    for end, rows, spent in (("src", "events", "parsed"), ("dst", "with_src", "with_src")):
        session.stage(
            f"with_{end}",
            f"SELECT {rows}.* REPLACE (node AS {end}) FROM {rows} "
            f"JOIN {read_parquet(nodes_file)} ON {end} = account_id AND side = '{sides[end]}'",
        )
        session.discard(spent)
    return count


def retyped_id(session: Session, nodes_file: Path) -> str | None:
    """Find an id like 7.0 or 1.2E+15, which some program has taken for a number."""
    found = session.rows(
        f"SELECT account_id FROM {read_parquet(nodes_file)} "
        r"WHERE regexp_full_match(account_id, '\d+\.0|\d[.,]\d+[eE]\+\d+') LIMIT 1"
    )
    return found[0][0] if found else None


def sorted_events(session: Session, features: list[Feature]) -> pa.RecordBatchReader:
    """Stream the events in their final form and order."""
    selected, joins = ["src", "dst", "time"], ""
    for feature in features:
        value = feature.cell
        if feature.is_category:
            codes = f"{feature.cell}_codes"
            value = f"{codes}.code"
            joins += f" LEFT JOIN {codes} ON {feature.cell} = {codes}.value"
        selected.append(f"{value} AS {identifier(feature.name)}")
    query = f"SELECT {', '.join(selected)} FROM with_dst{joins} ORDER BY time, with_dst.position"
    return session.db.sql(query).to_arrow_reader()
