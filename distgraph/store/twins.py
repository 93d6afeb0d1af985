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


def refuse_lost_zeros(database: Database, known: list[Path], new: Path) -> None:
    """Spreadsheets and pandas make 7 of 007. Only an input with such twins shows them to be two."""
    twins, nodes = _twins([new], [*known, new]), read_parquet(*known, new)
    twins += f" UNION ALL {_twins(known, [new])}" if known else ""
    if not (found := database.rows(f"{twins} LIMIT 1")):
        return
    held = f"SELECT position >> {ROW_BITS} AS input, unnest([src, dst]) AS id FROM added"
    held += f" UNION ALL SELECT -1, account_id FROM {read_parquet(*known)}" if known else ""
    if not database.rows(
        f"""SELECT 1 FROM ({held}) WHERE {_bare("id")} IN (
            SELECT {_bare("account_id")} FROM {nodes} WHERE {_is_padded("account_id")})
        GROUP BY input, {_bare("id")} HAVING min(id) != max(id) LIMIT 1"""
    ):
        raise DistgraphError(
            f"The ids {found[0][0]!r} and {found[0][1]!r} would be two accounts, though one input "
            "seems to have lost its leading zeros. Save and read ids as text: in pandas, with "
            "dtype=str. If they are two, give events of both in one file."
        )


def _twins(bare: list[Path], padded: list[Path]) -> str:
    return f"""SELECT bare.account_id, padded.account_id FROM {read_parquet(*bare)} bare
        JOIN (FROM {read_parquet(*padded)} WHERE {_is_padded("account_id")}) padded
        ON bare.account_id = {_bare("padded.account_id")} AND bare.side = padded.side"""


def _is_padded(text: str) -> str:
    return f"regexp_matches({text}, {_LEADING_ZEROS})"


def _bare(text: str) -> str:
    return rf"regexp_replace({text}, {_LEADING_ZEROS}, '\1\2', 'g')"
