"""Tells numbers from categories, and gives the SQL that reads numbers as people write them."""

import re
from dataclasses import dataclass
from itertools import compress

from distgraph.store.cells import Cells
from distgraph.store.columns import is_typed_number, known_as_category
from distgraph.store.options import DataOptions
from distgraph.store.spellings import as_text, plain_category, plain_class
from distgraph.store.sql import is_among, literal

_NO_VALUE = ("null", "nan", "na", "n/a", "none", "\\n")
_LOOKS_NUMERIC = re.compile(r"\W*\d[\d\W]*([eE][-+]?\d+)?")
_DECIMAL_POINT = re.compile(r"\.(\d\d?|\d{4,})$")


@dataclass(frozen=True)
class Feature:
    name: str
    cell: str  # its column in the staged tables
    is_category: bool
    value: str  # SQL over the cell: null if it is blank or unreadable
    is_blank: str  # SQL
    expected: str = ""  # for messages
    decimal: str | None = None  # a number's decimal mark, unless either would do

    def is_unreadable(self, value: str) -> str:
        return f"({value} IS NULL AND NOT {self.is_blank})"

    @property
    def text(self) -> str:
        return self.cell if self.cell == LABEL.cell else _text(self.cell)


# The label travels with its event like a category, as far as the shards.
LABEL = Feature("label", "label", True, plain_class("label"), "label IS NULL")


def find_features(cells: Cells, data: DataOptions) -> list[Feature]:
    features, taken = [], {"src", "dst", "time"}
    if cells.roles.label:
        taken.add(LABEL.name)
    in_doubt = set() if data.decimal else _cells_in_doubt(cells)
    for number, position in enumerate(cells.roles.features):
        cell, name = f"feature{number}", cells.name([position])
        # Features are columns of the shards, where names must differ in more than case.
        while name.casefold() in taken:
            name += "_"
        taken.add(name.casefold())
        is_category = known_as_category(cells.table, position, data)
        typed = [is_typed_number(one, roles.features[number], data) for one, roles in cells.layouts]
        if is_category is None and not all(typed):
            sample = cells.sample(_text(cell) if any(typed) else cell)
            sample = [text for text in sample if text.lower() not in _NO_VALUE]
            is_category = 2 * sum(bool(_LOOKS_NUMERIC.fullmatch(t)) for t in sample) < len(sample)
        if is_category:
            text = _text(cell)
            features.append(Feature(name, cell, True, plain_category(text), f"{text} IS NULL"))
        elif all(typed):
            features.append(_typed_number(name, cell))
        else:
            mark = _proven_mark(cells, name, cell) if cell in in_doubt else _seen_point(cells, cell)
            features.append(_number(name, cell, data.decimal or mark))
    return features


def _text(cell: str) -> str:
    """SQL for a feature's text, also where it was a Parquet number."""
    return f"coalesce({cell}, nullif({as_text(f'{cell}_typed', 'DOUBLE')}, ''))"


def _typed_number(name: str, cell: str) -> Feature:
    typed = f"{cell}_typed::DOUBLE"
    value, is_blank = f"if(isfinite({typed}), {typed}, NULL)", f"(isinf({typed}) IS NOT true)"
    return Feature(name, cell, False, value, is_blank, "a finite number")


def _number(name: str, cell: str, known: str | None) -> Feature:
    """The point of a Parquet number says nothing of other files' marks, nor they of it."""
    decimal, typed = known or ".", _typed_number(name, cell)
    digits = f"regexp_replace({_signed(cell)}, {literal(_group_marks(decimal))}, '', 'g')"
    parsed = f"try_cast(replace({digits}, ',', '.') AS DOUBLE)"
    # The second branch spares plain numbers the rewriting.
    plain = r"-?\d{1,300}" + (r"(\.\d+)?" if decimal == "." else "")
    value = (
        f"CASE WHEN {cell} IS NULL THEN {typed.value} "
        f"WHEN regexp_full_match({cell}, '{plain}') THEN {cell}::DOUBLE "
        f"WHEN {_fits(cell, decimal)} AND isfinite({parsed}) THEN {parsed} END"
    )
    is_blank = f"if({cell} IS NULL, {typed.is_blank}, {is_among(f'lower({cell})', _NO_VALUE)})"
    return Feature(name, cell, False, value, is_blank, f"a number like 1234{decimal}56", known)


def _has_doubtful_mark(cells: Cells, cell: str) -> str:
    """A point is in doubt only beside a comma, or in the files of decimal-comma locales."""
    has_semicolons = cells.in_files(lambda table, _: table.separator == ";")
    return f"(contains({cell}, ',') OR {has_semicolons} AND contains({cell}, '.'))"


def _cells_in_doubt(cells: Cells) -> set[str]:
    names = [f"feature{number}" for number in range(len(cells.roles.features))]
    tests = "".join(f", bool_or({_has_doubtful_mark(cells, cell)})" for cell in names)
    _, *found = cells.database.row(f"SELECT count(*){tests} FROM linked")
    return set(compress(names, found))


def _seen_point(cells: Cells, cell: str) -> str | None:
    return "." if any(map(_DECIMAL_POINT.search, cells.sample(cell))) else None


def _proven_mark(cells: Cells, name: str, cell: str) -> str:
    """Let values like 1,000,000 or 12,5 settle it. 1,234 alone could be either."""
    doubtful = _has_doubtful_mark(cells, cell)
    point, comma = _fits(cell, "."), _fits(cell, ",")
    only_point, only_comma, either = cells.database.row(
        "SELECT count(*) FILTER (point AND NOT comma), count(*) FILTER (comma AND NOT point), "
        "count(*) FILTER (point AND comma AND doubtful) "
        f"FROM (SELECT {point} AS point, {comma} AS comma, {doubtful} AS doubtful FROM linked)"
    )
    if either and not only_point and not only_comma:
        raise cells.error(
            f"{point} AND {comma} AND {doubtful}",
            cell,
            name,
            "the mark could set off decimals or thousands. Set data.decimal=. or data.decimal=,",
        )
    return "," if only_comma > only_point else "."


def _signed(cell: str) -> str:
    """Drop a currency sign, and turn the accountants' (12) and 12- into -12."""
    bare = f"trim(regexp_replace(replace({cell}, '\u2212', '-'), '\\p{{Sc}} ?', ''))"
    return f"regexp_replace({bare}, '^\\((.*)\\)$|^(.*)-$', '-\\1\\2')"


def _group_marks(decimal: str) -> str:
    return f"[{',' if decimal == '.' else '.'}' \u00a0\u202f\u2019]"


def _fits(cell: str, decimal: str) -> str:
    group = _group_marks(decimal)
    whole = rf"(\d+|[1-9]\d{{0,2}}({group}\d{{2,3}})*{group}\d{{3}})"
    number = rf"[-+]?({whole}([{decimal}]\d*)?|[{decimal}]\d+)([eE][-+]?\d+)?"
    return f"regexp_full_match({_signed(cell)}, {literal(number)})"
