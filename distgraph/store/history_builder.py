"""Turns the event stream into each node's history.

Writing each entry straight to its place would dirty a random page of a file larger than memory.
So entries go first to the next free place in their bucket, a run of nodes, and each bucket is then
put in order by itself.
"""

from pathlib import Path

import numpy as np
from numba import njit

from distgraph.progress import SILENT, Progress
from distgraph.store.index import (
    ENTRY,
    HUB_DEGREE,
    PAYMENT,
    RECEIVED,
    SENT,
    Histories,
    degree,
    direction_of,
    entry_at,
)
from distgraph.store.mapped_files import Create, blocks, scratch_files

# Until its bucket is in order, an entry keeps its place there in the high bits of its link.
_LINK_BITS = 45
ENTRIES_PER_BUCKET = 1 << (63 - _LINK_BITS)

_CURSOR = np.dtype(
    [
        ("length", np.int64),  # entries written so far
        ("time", np.int64),  # of the latest of them
        ("earlier", np.int64),  # how many of them are strictly before that time
        ("bucket", np.int32),
        ("start", np.int32),  # of the node's entries, within the bucket
    ],
    align=True,
)


def build_histories(
    src: np.ndarray,
    dst: np.ndarray,
    time: np.ndarray,
    nodes: int,
    create: Create,
    scratch: Path,
    progress: Progress = SILENT,
) -> Histories:
    """Create and fill the arrays of `Histories`."""
    events = len(time)
    progress.advance("Indexing", 0, events)
    offsets = create("offsets", np.int64, (nodes + 1,))
    _count_entries(src, dst, offsets)
    entries = create("entries", ENTRY, (int(offsets[-1]),))
    cursors = scratch_files(scratch)("cursors", _CURSOR, (nodes,))
    bounds = _cut_buckets(offsets, cursors, ENTRIES_PER_BUCKET)
    free = bounds[:-1].copy()
    for block in blocks(events):
        _fill_buckets(src, dst, time, block.start, block.stop, entries, cursors, free)
        progress.advance("Indexing", block.stop * 3 // 4, events)
    del cursors
    _order_buckets(entries, bounds, ENTRIES_PER_BUCKET, np.empty(ENTRIES_PER_BUCKET, ENTRY))
    hub_payments = _list_hub_payments(Histories(offsets, entries), create, scratch)
    progress.advance("Indexing", events, events)
    return Histories(offsets, entries, hub_payments)


@njit(cache=True, nogil=True)
def _count_entries(src: np.ndarray, dst: np.ndarray, offsets: np.ndarray) -> None:
    for event in range(len(src)):
        offsets[src[event] + 1] += 1
        offsets[dst[event] + 1] += dst[event] != src[event]
    for node in range(1, len(offsets)):
        offsets[node] += offsets[node - 1]


@njit(cache=True, nogil=True)
def _cut_buckets(offsets: np.ndarray, cursors: np.ndarray, size: int) -> np.ndarray:
    """Return the buckets' bounds among the entries. Only a bucket of one node exceeds `size`."""
    bounds = [0]
    for node in range(len(cursors)):
        if offsets[node + 1] - bounds[-1] > size and offsets[node] > bounds[-1]:
            bounds.append(offsets[node])
        cursors[node].bucket, cursors[node].start = len(bounds) - 1, offsets[node] - bounds[-1]
    bounds.append(offsets[-1])
    return np.array(bounds)


@njit(cache=True, nogil=True)
def _fill_buckets(
    src: np.ndarray,
    dst: np.ndarray,
    time: np.ndarray,
    start: int,
    stop: int,
    entries: np.ndarray,
    cursors: np.ndarray,
    free: np.ndarray,
) -> None:
    """Add each event to both of its nodes' buckets, and a self-transfer once."""
    for event in range(start, stop):
        sender, recipient = src[event], dst[event]
        for node in (sender, recipient):
            cursor = cursors[node]
            if cursor.time != time[event]:
                cursor.time, cursor.earlier = time[event], cursor.length
        for node, neighbour in ((sender, recipient), (recipient, sender)):
            cursor = cursors[node]
            place = (cursor.start + cursor.length) % ENTRIES_PER_BUCKET
            direction = SENT * (node == sender) + RECEIVED * (node == recipient)
            entry = entries[free[cursor.bucket]]
            entry.neighbour = neighbour
            entry.time = time[event]
            entry.link = (place << _LINK_BITS) + event * 4 + direction
            entry.neighbour_history = cursors[neighbour].earlier
            cursor.length += 1
            free[cursor.bucket] += 1
            if sender == recipient:
                break


@njit(cache=True, nogil=True)
def _order_buckets(entries: np.ndarray, bounds: np.ndarray, size: int, spare: np.ndarray) -> None:
    for number in range(len(bounds) - 1):
        bucket = entries[bounds[number] : bounds[number + 1]]
        is_one_node = len(bucket) > size  # and so in order already
        for at in range(len(bucket)):
            place = bucket[at].link >> _LINK_BITS
            bucket[at].link -= place << _LINK_BITS
            if not is_one_node:
                spare[place] = bucket[at]
        for at in range(0 if is_one_node else len(bucket)):
            bucket[at] = spare[at]


def _list_hub_payments(histories: Histories, create: Create, scratch: Path) -> np.ndarray:
    """Sort by counting: the recipients' lists, read in turn, are in order of recipient and time."""
    free = scratch_files(scratch)("free", np.int64, histories.offsets.shape)
    _deal_hub_payments(histories, free[1:], np.empty(0, PAYMENT))
    np.cumsum(free, out=free)
    payments = create("hub_payments", PAYMENT, (int(free[-1]),))
    _deal_hub_payments(histories, free, payments)
    return payments


@njit(cache=True, nogil=True)
def _deal_hub_payments(histories: Histories, free: np.ndarray, payments: np.ndarray) -> None:
    """Put each payment at its sender's next free place. With no room for them, only count."""
    for dst in range(len(histories.offsets) - 1):
        if degree(histories, dst) <= HUB_DEGREE:
            continue
        for position in range(degree(histories, dst)):
            entry = entry_at(histories, dst, position)
            src = entry.neighbour
            if direction_of(entry.link) & RECEIVED and degree(histories, src) > HUB_DEGREE:
                if len(payments):
                    payment = payments[free[src]]
                    payment.src, payment.dst, payment.time = src, dst, entry.time
                free[src] += 1
