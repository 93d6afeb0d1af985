"""Decides which column plays which part, from the options or from usual names."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, get_args

from distgraph.errors import DistgraphError
from distgraph.store.csv_layout import JODIE_HEADER
from distgraph.store.names import AMOUNTS, CURRENCIES, TYPES, USUAL_NAMES, plain
from distgraph.store.options import DataOptions, Side
from distgraph.store.tables import Heading, Table

MAX_FEATURES = 1024
SEPARATOR_HINT = " If they are split wrongly, set data.separator."
_ROLE_WORDS = {"src": "sender", "dst": "recipient", "time": "time", "node_id": "id"}


@dataclass(frozen=True)
class Roles:
    """Positions of a table's columns."""

    src: list[int]
    dst: list[int]
    time: list[int]
    features: list[int]
    label: list[int]  # one, or none


def assign_roles(table: Table, data: DataOptions) -> Roles:
    src, dst, time = (_role(table, role, getattr(data, role)) for role in ("src", "dst", "time"))
    if src == dst:
        raise column_error(table, "data.src and data.dst are the same column. Change one")
    if data.header is None and table.separator and table.columns[time[0]][0].isdigit():
        raise column_error(table, "the first row could be an event or a header. Set data.header")
    label = [find_column(table, "data.label", data.label)] if data.label else []
    if data.features is None:
        features = [at for at in _usual_features(table) if at not in src + dst + time + label]
    else:
        features = _find_all(table, "features", data.features)
    features += _find_all(table, "categories", data.categories) + _currency(table, data)
    if set(label) & {*src, *dst, *time, *features}:
        raise column_error(
            table,
            f"the label {table.columns[label[0]]!r} is also a feature, an id or the time, so the "
            "model would see its answer. Change data.label, or the other option",
        )
    return Roles(src, dst, time, _distinct(table, "features", features), label)


def assign_node_roles(table: Table, data: DataOptions) -> Roles:
    """A node table's row reads as a timeless event from the account to itself."""
    account = _role(table, "node_id", data.node_id)
    features = _find_all(table, "node_features", data.node_features)
    features += _find_all(table, "node_categories", data.node_categories)
    # No name or value tells a flag that describes an account from one that gives its label away.
    if not features:
        raise column_error(table, "no feature is named. Set data.node_features")
    return Roles(account, account, [], _distinct(table, "node_features", features), [])


def named_side(table: Heading, ids: list[int], events: Mapping[str, Any]) -> Side | None:
    """Tell whose ids these are, if they go by the name of one end. `events` are data options."""
    names = [table.columns[at] for at in ids]
    for side in get_args(Side):
        if same_names(names, events.get(side) or []):
            return side
    return next((side for side in get_args(Side) if ids == usual_columns(table, side)), None)


def has_two_sides(table: Table, roles: Roles, data: DataOptions, is_first: bool = True) -> bool:
    """Column names count only in a store's first input, which settles it for the others."""
    names = [table.columns[at] for at in roles.src + roles.dst]
    return data.bipartite or table.is_jodie or (is_first and same_names(names, JODIE_HEADER[:2]))


def time_columns(table: Heading, data: DataOptions) -> list[str]:
    return [table.columns[at] for at in _role(table, "time", data.time)]


def currency_column(table: Table, roles: Roles, data: DataOptions) -> int | None:
    usual = (at for name in CURRENCIES for at in _named(table, [name]) if at in roles.features)
    return next(iter(_currency(table, data) or usual), None)


def known_as_category(table: Table, position: int, data: DataOptions) -> bool | None:
    """Tell a feature's kind from its name or the options. None leaves it to the values."""
    name = plain(table.columns[position])
    named = _find_all(table, "categories", data.categories) + _currency(table, data)
    if name in TYPES + CURRENCIES or position in named:
        return True
    return False if name in AMOUNTS else None


def is_typed_number(table: Table, position: int, data: DataOptions) -> bool:
    return position in table.number_types and not known_as_category(table, position, data)


def same_names(first: list[str], second: list[str]) -> bool:
    return list(map(plain, first)) == list(map(plain, second))


def _currency(table: Table, data: DataOptions) -> list[int]:
    return [find_column(table, "data.currency", data.currency)] if data.currency else []


def _distinct(table: Table, option: str, features: list[int]) -> list[int]:
    features = list(dict.fromkeys(features))
    if len(features) > MAX_FEATURES:
        raise DistgraphError(
            f"{table.name}: {len(features):,} features are over the limit of {MAX_FEATURES:,}. "
            f"Name fewer in data.{option}."
        )
    return features


def _named(table: Heading, names: list[str]) -> list[int]:
    return [at for at, column in enumerate(table.columns) if plain(column) in names]


def _usual_features(table: Table) -> list[int]:
    if table.is_jodie:
        return list(range(len(JODIE_HEADER) - 1, len(table.own_columns)))
    found = (
        [at for name in names for at in _named(table, [name])]
        for names in (AMOUNTS, TYPES, CURRENCIES)
    )
    return [positions[0] for positions in found if positions]


def usual_columns(table: Heading, role: str) -> list[int]:
    groups = [_named(table, names) for names in USUAL_NAMES[role]]
    # A folder like date=2024-03-01 yields to the file's own columns, and day=1 is never the time.
    own = ([at for at in group if at < len(table.own_columns)] for group in groups)
    return next(filter(None, own), groups[0])


def _role(table: Heading, role: str, given: tuple[str, ...] | None) -> list[int]:
    if given:
        return _find_all(table, role, given)
    found = usual_columns(table, role)
    if len(found) == 1:
        return found
    doubt = " or ".join(repr(table.columns[at]) for at in found)
    fault = f"{doubt} could be" if found else "no column is recognised as"
    raise column_error(
        table, f"{fault} the {_ROLE_WORDS[role]}. Set data.{role} to a name or a position"
    )


def _find_all(table: Heading, option: str, given: tuple[str, ...]) -> list[int]:
    # A comma may be part of one column's name.
    for whole in (",".join(given), ", ".join(given)):
        if whole in table.columns:
            given = (whole,)
    return [find_column(table, f"data.{option}", name) for name in given]


def find_column(table: Heading, option: str, name: str) -> int:
    found = [at for at, column in enumerate(table.columns) if column == name]
    if not found and name.isdecimal() and int(name) < len(table.columns):
        return int(name)
    found = found or _named(table, [plain(name)])
    if len(found) == 1:
        return found[0]
    fault = "several columns are called" if found else "there is no column"
    raise column_error(table, f"{fault} {name!r}. Set {option} to another name or a position")


def column_error(table: Heading, fault: str) -> DistgraphError:
    listed = ", ".join(f"{at} {column[:40]!r}" for at, column in enumerate(table.columns[:60]))
    hint = "" if len(table.columns) > 2 else SEPARATOR_HINT
    return DistgraphError(f"{table.name}: {fault}. The columns are {listed}.{hint}")
