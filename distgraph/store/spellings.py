"""SQL that gives one spelling to an id, a category's value or a class, whatever saved it."""

from distgraph.store.options import DataOptions
from distgraph.store.sql import is_among

_WHOLE = r"-?(0|[1-9]\d*)"
_EXACT_BELOW = {"FLOAT": 2**24, "DOUBLE": 2**53}  # from there on, whole numbers share a float


def as_text(column: str, kind: str) -> str:
    """Write out a Parquet column of this DuckDB type."""
    if kind == "BLOB":
        return f"'0x' || lower(hex(nullif({column}, '')))"
    if kind in _EXACT_BELOW:
        return f"regexp_replace({column}::VARCHAR, '\\.0$|^-?nan$', '')"
    return f"{column}::VARCHAR"


def as_number(column: str, kind: str) -> str:
    """Give the double that its text would be read as, or the text if a double may lose digits."""
    if kind == "FLOAT":
        return f"{column}::VARCHAR::DOUBLE"  # a plain cast makes 0.10000000149 of 0.1
    return f"{column}::{'VARCHAR' if 'BIGINT' in kind or 'DECIMAL' in kind else 'DOUBLE'}"


def plain_id(text: str, kind: str | None = None) -> str:
    """The case of an Ethereum address is only a checksum, and 7.0 is pandas' spelling of 7."""
    if kind in _EXACT_BELOW:
        return _marked_if_inexact(text, kind)
    return (
        f"CASE WHEN strlen({text}) = 42 AND regexp_full_match({text}, '0[xX][0-9a-fA-F]{{40}}') "
        f"THEN lower({text}) "
        f"WHEN suffix({text}, '.0') AND regexp_full_match({text}, '{_WHOLE}\\.0') "
        f"THEN {_marked_if_inexact(f'{text}[:-3]', 'DOUBLE')} ELSE {text} END"
    )


def _marked_if_inexact(number: str, kind: str) -> str:
    """An exponent makes it count as rounded. Larger floats are written with one anyway."""
    is_inexact = f"abs(try_cast({number} AS DOUBLE)) >= {_EXACT_BELOW[kind]}"
    return f"{number} || if({is_inexact} AND NOT contains({number}, 'e'), 'e+0', '')"


def is_rounded(end: str) -> str:
    """A spreadsheet saves a long id as 1.23457E+15, which merges accounts."""
    return rf"(contains({end}, '+') AND regexp_matches({end}, '(^|/)\d+([.,]\d+)?[eE]\+\d+(/|$)'))"


def plain_category(text: str) -> str:
    """Also drops the zeros that a float or a DECIMAL gives a whole number."""
    is_padded = f"suffix({text}, '0') AND regexp_full_match({text}, '{_WHOLE}\\.0+')"
    return f"if({is_padded}, split_part({text}, '.', 1), {text})"


def plain_class(text: str) -> str:
    return f"""CASE
        WHEN {is_among(text, DataOptions().placeholders)} THEN NULL
        WHEN lower({text}) IN ('true', 'false', 'yes', 'no') THEN lower({text})
        ELSE {plain_category(text)} END"""
