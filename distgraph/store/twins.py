"""Refuses ids that differ only in zeros which a number's type has added or dropped."""

from pathlib import Path

from distgraph.errors import DistgraphError
from distgraph.store.cells import ROW_BITS
from distgraph.store.spellings import plain_category
from distgraph.store.sql import Database, read_parquet

_LEADING_ZEROS = r"'(^|/)0+(\d)'"


def refuse_decimal_twins(database: Database, parts: list[Path], first_node: int) -> None:
    """A DECIMAL column spells 7 as 7.00. Stores hold ids like that, so it cannot be respelt."""
    nodes = read_parquet(*parts)
    whole = f"array_to_string([{plain_category('part')} FOR part IN split(account_id, '/')], '/')"
    twins = database.rows(
        f"""SELECT bare.account_id, padded.account_id FROM {nodes} bare JOIN (
            SELECT *, {whole} AS whole FROM {nodes}
            WHERE contains(account_id, '.00')
        ) padded ON bare.account_id = whole AND bare.side = padded.side
        WHERE bare.node != padded.node AND greatest(bare.node, padded.node) >= {first_node}
        LIMIT 1"""
    )
    if twins:
        raise DistgraphError(
            f"The ids {twins[0][0]!r} and {twins[0][1]!r} would be two accounts. Give the columns "
            "of ids one type throughout, for instance by a cast in data.query."
        )


def refuse_lost_zeros(database: Database, known: list[Path], new: Path, bipartite: bool) -> None:
    """Spreadsheets and pandas make 7 of 007.

    Such twins are one account if the store, or a file with 007, has no shorter number than that.
    """
    parts = [_twins([new], [*known, new]), *([_twins(known, [new])] if known else [])]
    twins = f"({' UNION ALL '.join(parts)})"
    if not database.rows(f"FROM {twins} LIMIT 1"):
        return
    sides = "['src', 'dst']" if bipartite else "['both', 'both']"
    held = f"""SELECT position >> {ROW_BITS} AS input, unnest([src, dst]) AS padded,
        unnest({sides}) AS side FROM added"""
    if known:
        held += f" UNION ALL SELECT -1, account_id, side FROM {read_parquet(*known)}"
    found = database.rows(
        f"""SELECT arg_min([bare, padded], length(padded)) FILTER (bare IS NOT NULL) AS pair
        FROM ({held}) LEFT JOIN {twins} USING (padded, side)
        WHERE regexp_matches(padded, '(^|/)\\d+$')
        GROUP BY input, side HAVING length(pair[2]) = min(length(padded)) LIMIT 1"""
    )
    for ((bare, padded),) in found:
        raise DistgraphError(
            f"The ids {bare!r} and {padded!r} would be two accounts, though one input seems to "
            "have lost its leading zeros. Save and read ids as text: in pandas, with dtype=str. "
            "If they are two, give the new ids a prefix, for instance in data.query."
        )


def _twins(bare: list[Path], padded: list[Path]) -> str:
    """The lengths spare ids of one width the search."""
    return rf"""SELECT short.account_id AS bare, long.account_id AS padded, long.side
        FROM {read_parquet(*bare)} short JOIN (
            FROM {read_parquet(*padded)}
            WHERE strlen(account_id) > (SELECT min(strlen(account_id)) FROM {read_parquet(*bare)})
        ) long ON short.side = long.side
        AND short.account_id = regexp_replace(long.account_id, {_LEADING_ZEROS}, '\1\2', 'g')
        WHERE regexp_matches(long.account_id, {_LEADING_ZEROS})"""
