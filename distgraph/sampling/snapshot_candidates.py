"""The pairs that ROLAND's own protocols learn from, and those that they rank."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numba import njit

from distgraph.sampling.blocks import Window
from distgraph.sampling.candidates import NEGATIVE, POSITIVE, RANKED, Candidates
from distgraph.sampling.meetings import NEVER, last_payments
from distgraph.sampling.random import Purpose, below, fold, root_key, uniform
from distgraph.store.index import (
    RECEIVED,
    SENT,
    Histories,
    TemporalIndex,
    direction_of,
    entry_at,
    event_of,
    history_length,
)

_ATTEMPTS = 32
_SHORT_LIST = 16  # entries, which take less time to read than another list takes to find
# So many consecutive events take their negatives from so many nodes, each of which costs a block.
_EVENTS_PER_POOL, _POOL = 2048, 512


class Labels(NamedTuple):
    """One split's edges."""

    roles: np.ndarray  # int8 [E]: each event's split
    role: int
    ways: int  # SENT, or SENT | RECEIVED if a reversed copy of each edge counts too


class Nodes(NamedTuple):
    """What negatives are drawn from. Only a bipartite store lists its sides, ascending."""

    total: int
    senders: np.ndarray
    recipients: np.ndarray

    @classmethod
    def of(cls, index: TemporalIndex, bipartite: bool) -> Self:
        recipients = np.sort(index.destinations if bipartite else index.destinations[:0])
        senders = np.delete(np.arange(index.node_count if bipartite else 0), recipients)
        return cls(index.node_count, senders, recipients)


@dataclass(frozen=True, eq=False)
class _OfSnapshots:
    nodes: Nodes
    labels: Labels
    starts: np.ndarray  # of the snapshots, and the time after the last
    seed: int

    def _edges(self, stream: TemporalIndex, start: int, stop: int) -> Candidates:
        event = start + np.flatnonzero(self.labels.roles[start:stop] == self.labels.role)
        src, dst = stream.src[event], stream.dst[event]
        if self.labels.ways & RECEIVED:
            event = event.repeat(2)
            src, dst = np.column_stack([src, dst]).ravel(), np.column_stack([dst, src]).ravel()
        return Candidates(event, np.full_like(event, POSITIVE), src, dst)

    def _snapshot(self, stream: TemporalIndex, event: int) -> tuple[int, Window]:
        at = max(0, int(np.searchsorted(self.starts, stream.time[event], side="right")) - 1)
        return at, Window(*self.starts[at : at + 2].tolist())


@dataclass(frozen=True, eq=False)
class SnapshotEdges(_OfSnapshots):
    """A split's edges, each with negatives that are no edge of that split."""

    negatives: int
    any_source: bool  # if not, a negative keeps its edge's source

    @property
    def pairs_per_event(self) -> float:
        return 1 + self.negatives

    def draw(self, stream: TemporalIndex, start: int, stop: int, epoch: int) -> Candidates:
        edges, size = self._edges(stream, start, stop), 1 + self.negatives
        key = root_key(self.seed, Purpose.NEGATIVES, epoch)
        src, dst = _with_non_edges(
            stream.histories,
            self.labels,
            self._snapshot(stream, start)[1],
            (edges.event, edges.src, edges.dst),
            self.nodes,
            self.negatives,
            self.any_source,
            key,
        )
        slot = np.tile([POSITIVE] + [NEGATIVE] * self.negatives, len(edges.event))
        return Candidates(edges.event.repeat(size), slot, src.ravel(), dst.ravel())


@dataclass(frozen=True, eq=False)
class SnapshotRanking(_OfSnapshots):
    """For each source, at its first edge of the split: all its edges, then what they rank among."""

    negatives: int | None  # None ranks among all nodes
    shares: np.ndarray  # of each snapshot's sources that are ranked
    pairs_per_event = float("inf")  # its steps are cut to hold a chunk's worth each

    def draw(self, stream: TemporalIndex, start: int, stop: int, epoch: int) -> Candidates:
        edges, (at, window) = self._edges(stream, start, stop), self._snapshot(stream, start)
        key = fold(root_key(self.seed, Purpose.RANKED_SAMPLE, self.labels.role), at)
        event, slot, src, dst = _rankings(
            stream.histories,
            self.labels,
            window,
            (edges.event, edges.src, edges.dst),
            self.nodes,
            self.negatives or 0,
            self.shares[at],
            key,
        )
        paid = last_payments(stream.histories, src, dst, np.full_like(src, window.since))
        return Candidates(event, slot, src, dst, banked=paid != NEVER)


@njit(cache=True, nogil=True)
def _side_of(nodes: Nodes, node: int) -> np.ndarray:
    """Return the nodes that could stand in its place. None at all means every node."""
    at = np.searchsorted(nodes.recipients, node)
    receives = at < len(nodes.recipients) and nodes.recipients[at] == node
    return nodes.recipients if receives else nodes.senders


@njit(cache=True, nogil=True, inline="always")
def _drawn(nodes: Nodes, side: np.ndarray, key: int) -> int:
    return side[below(key, len(side))] if len(side) else below(key, nodes.total)


@njit(cache=True, nogil=True, inline="always")
def _is_label(labels: Labels, link: int, ways: int) -> bool:
    return direction_of(link) & ways != 0 and labels.roles[event_of(link)] == labels.role


@njit(cache=True, nogil=True, inline="always")
def _positions(histories: Histories, node: int, window: Window) -> range:
    begin = history_length(histories, node, window.since)
    return range(begin, history_length(histories, node, window.until))


@njit(cache=True, nogil=True)
def _is_edge(histories: Histories, labels: Labels, window: Window, src: int, dst: int) -> bool:
    node, other, ways, positions = dst, src, RECEIVED, _positions(histories, dst, window)
    # Either list holds the answer, and one of them may be a hub's.
    if len(positions) > _SHORT_LIST and len(_positions(histories, src, window)) < len(positions):
        node, other, ways, positions = src, dst, SENT, _positions(histories, src, window)
    if labels.ways & RECEIVED:
        ways = SENT | RECEIVED
    for position in positions:
        entry = entry_at(histories, node, position)
        if entry.neighbour == other and _is_label(labels, entry.link, ways):
            return True
    return False


@njit(cache=True, nogil=True)
def _with_non_edges(
    histories: Histories,
    labels: Labels,
    window: Window,
    edges: tuple[np.ndarray, np.ndarray, np.ndarray],
    nodes: Nodes,
    negatives: int,
    any_source: bool,
    key: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Return int64 src and dst [edges, 1 + negatives], each edge before its negatives."""
    event, own_src, own_dst = edges
    src, dst = np.empty((2, len(event), 1 + negatives), np.int64)
    for edge in range(len(event)):
        src[edge], dst[edge, 0] = own_src[edge], own_dst[edge]
        edge_key = fold(fold(key, event[edge]), own_src[edge])
        pool_key = fold(key, ~(event[edge] // _EVENTS_PER_POOL))
        sources, destinations = _side_of(nodes, own_src[edge]), _side_of(nodes, own_dst[edge])
        for slot in range(1, 1 + negatives):
            for attempt in range(_ATTEMPTS):
                draw = fold(fold(edge_key, slot), attempt)
                if any_source:
                    src[edge, slot] = _drawn(nodes, sources, fold(draw, 0))
                else:
                    draw = fold(pool_key, below(draw, _POOL))
                dst[edge, slot] = _drawn(nodes, destinations, draw)
                if not _is_edge(histories, labels, window, src[edge, slot], dst[edge, slot]):
                    break
    return src, dst


@njit(cache=True, nogil=True)
def _first_recipients(
    histories: Histories, labels: Labels, window: Window, src: int, event: int
) -> list[int]:
    """Return the source's distinct destinations if `event` is its first edge, and else none."""
    recipients = [0 for _ in range(0)]
    for position in _positions(histories, src, window):
        entry = entry_at(histories, src, position)
        if _is_label(labels, entry.link, labels.ways):
            if event_of(entry.link) < event:
                break
            recipients.append(entry.neighbour)
    return sorted(set(recipients))


@njit(cache=True, nogil=True)
def _rankings(
    histories: Histories,
    labels: Labels,
    window: Window,
    edges: tuple[np.ndarray, np.ndarray, np.ndarray],
    nodes: Nodes,
    negatives: int,
    share: float,
    key: int,
) -> np.ndarray:
    """Return int64 [4, P]: event, slot, src and dst. 0 `negatives` means every other node."""
    event, src, _ = edges
    groups, size = [], 0
    for edge in range(len(event)):
        repeated = edge and event[edge] == event[edge - 1] and src[edge] == src[edge - 1]
        source_key = fold(key, src[edge])
        if repeated or uniform(source_key) >= share:
            continue
        own = np.array(_first_recipients(histories, labels, window, src[edge], event[edge]))
        if not len(own):
            continue
        side = _side_of(nodes, own[0])
        others = (len(side) or nodes.total) - len(own)
        rivals = np.arange(negatives if negatives and others else others)
        # The k-th other node lies past each recipient that has at most k others below it.
        gaps = (np.searchsorted(side, own) if len(side) else own) - np.arange(len(own))
        for at in range(len(rivals)):
            rank = below(fold(source_key, at), others) if negatives else at
            rivals[at] = rank + np.searchsorted(gaps, rank, side="right")
        groups.append((edge, own, side[rivals] if len(side) else rivals))
        size += len(own) + len(rivals)

    pairs, start = np.empty((4, size), np.int64), 0
    for edge, own, rivals in groups:
        middle, stop = start + len(own), start + len(own) + len(rivals)
        pairs[0, start:stop], pairs[2, start:stop] = event[edge], src[edge]
        pairs[1, start:middle], pairs[3, start:middle] = POSITIVE, own
        pairs[1, middle:stop], pairs[3, middle:stop] = RANKED, rivals
        start = stop
    return pairs
