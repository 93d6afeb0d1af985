"""The few lines in which ingest says what it understood."""

import numpy as np

from distgraph.store.cells import Cells
from distgraph.store.manifest import SKIPPED, NodeTable
from distgraph.store.mapped_files import blocks
from distgraph.store.parsing import EMPTY, OUTSIDE, SKIP_REASONS, Parsed
from distgraph.store.store import Store
from distgraph.store.time_scale import TimeScale

_MOST_NAMES = 12


def describe_reading(cells: Cells, parsed: Parsed) -> list[str]:
    roles, scale = cells.roles, parsed.scale
    used = {*roles.src, *roles.dst, *roles.time, *roles.features, *roles.label}
    unused = [name for at, name in enumerate(cells.table.columns) if at not in used]
    features = [
        f"{feature.name} ({'category' if feature.is_category else 'number'})"
        for feature in parsed.features
    ]
    unit = f"UTC, in {scale.unit}" if scale.ticks_per_second else "a counter"
    lines = [
        f"Columns: {cells.name(roles.src)} -> {cells.name(roles.dst)} "
        f"at {cells.name(roles.time)} ({unit})",
        f"Features: {_listed(features) or 'none; data.features names them'}",
    ]
    if unused:
        lines.append(f"Unused: {_listed(unused)}")
    if skipped := _rows(parsed, SKIP_REASONS):
        lines.append(f"Skipped rows: {', '.join(skipped)} (kept in {SKIPPED})")
    ignored = _rows(parsed, (OUTSIDE, EMPTY))
    if cells.table.title_lines:
        ignored.append(f"{cells.table.title_lines} above the table")
    if ignored:
        lines.append(f"Ignored rows: {', '.join(ignored)}")
    return lines


def describe_label(name: str, classes: list[str]) -> str:
    return f"Label: {name}, with the classes {_listed(classes) or 'none'}"


def describe_node_table(table: NodeTable, nodes: int) -> str:
    return (
        f"Node features: {_listed(table.features)}; {table.absent:,} of {nodes:,} accounts are "
        "absent from the table"
    )


def describe_store(store: Store) -> str:
    counts, times = store.manifest.data, store.index.time
    ties = sum(np.count_nonzero(times[1:][part] == times[part]) for part in blocks(len(times) - 1))
    span = describe_span(store.manifest.time, times[0], times[-1], int(ties))
    nodes = f"{counts.nodes:,} nodes"
    if store.manifest.bipartite:
        recipients = len(store.index.destinations)
        nodes = f"{counts.nodes - recipients:,} senders and {recipients:,} recipients"
    synthetic = "synthetic " * store.manifest.synthetic
    return f"{counts.events:,} {synthetic}events among {nodes}, {span}"


def describe_span(scale: TimeScale, first: int, last: int, ties: int) -> str:
    span = f"from {scale.format(first)} to {scale.format(last)}"
    return f"{span}; {ties:,} tie with the event before" if ties else span


def _rows(parsed: Parsed, fates: tuple[str, ...]) -> list[str]:
    return [f"{parsed.fates[fate]:,} {fate}" for fate in fates if fate in parsed.fates]


def _listed(names: list[str]) -> str:
    more = len(names) - _MOST_NAMES
    return ", ".join(names[:_MOST_NAMES]) + (f" and {more} more" if more > 0 else "")
