"""SQL that gives one spelling to an id, a category's value or a class, whatever saved it."""

from distgraph.store.options import DataOptions
from distgraph.store.sql import literals

_EXACT_BELOW = {"FLOAT": 2**24, "DOUBLE": 2**53}  # from there on, whole numbers share a float


def as_text(column: str, kind: str) -> str:
    """Write out a Parquet column of this DuckDB type."""
    if kind == "BLOB":
        return f"'0x' || lower(hex(nullif({column}, '')))"
    if kind in _EXACT_BELOW:
        ending = _ending(column, kind)
        return f"regexp_replace(nullif({column}, 'NaN')::VARCHAR, '\\.0$', {ending})"
    if kind.startswith("DECIMAL"):
        return f"regexp_replace({column}::VARCHAR, '\\.0+$', '')"
    return f"{column}::VARCHAR"


def plain_id(text: str) -> str:
    """The case of an Ethereum address is only a checksum."""
    ending = _ending(f"try_cast({text} AS DOUBLE)", "DOUBLE")
    return (
        f"CASE WHEN strlen({text}) = 42 AND regexp_full_match({text}, '0[xX][0-9a-fA-F]{{40}}') "
        f"THEN lower({text}) ELSE {_whole(text, ending)} END"
    )


def is_rounded(end: str) -> str:
    """A spreadsheet saves a long id as 1.23457E+15, which merges accounts."""
    return rf"(contains({end}, '+') AND regexp_matches({end}, '(^|/)\d+([.,]\d+)?[eE]\+\d+(/|$)'))"


def plain_category(text: str) -> str:
    return _whole(text, "''")


def plain_class(text: str) -> str:
    return f"""CASE
        WHEN list_contains({literals(DataOptions().placeholders)}, {text}) THEN NULL
        WHEN lower({text}) IN ('true', 'false', 'yes', 'no') THEN lower({text})
        ELSE {plain_category(text)} END"""


def _whole(text: str, ending: str) -> str:
    """pandas saves 7 as 7.0 when another value is missing."""
    return (
        f"CASE WHEN suffix({text}, '.0') AND regexp_full_match({text}, '-?(0|[1-9]\\d*)\\.0') "
        f"THEN ({text})[:-3] || {ending} ELSE {text} END"
    )


def _ending(number: str, kind: str) -> str:
    """What replaces `.0`: an exponent marks a float that may be rounded, and keeps its value."""
    return f"if(abs({number}) < {_EXACT_BELOW[kind]}, '', 'e+0')"
