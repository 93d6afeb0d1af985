"""The accounts that a job is about: those of a list, or all with an event before its time."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from distgraph.inference.columns import batches, ids_of
from distgraph.sampling.accounts import event_counts, receives_first
from distgraph.store.listing import UNKNOWN, Listing
from distgraph.store.options import Side
from distgraph.store.store import Store


class Accounts(NamedTuple):
    node: np.ndarray  # an id that the store lacks gets a stranger's number
    ids: pa.Array
    known: np.ndarray  # bool: it has an event before the time

    def take(self, which: Any) -> Accounts:
        return Accounts(self.node[which], self.ids.take(which), self.known[which])


def chosen_accounts(
    store: Store, listing: Listing | None, time: int, side: Side | None
) -> tuple[Iterator[Accounts], int]:
    """Return those listed, or else all known ones, and at most how many they are."""
    if listing is None:
        return known_accounts(store, time, side), store.index.node_count
    return listed_accounts(store, listing, side, time), len(listing.table)


def listed_accounts(
    store: Store, listing: Listing, side: Side | None, time: int
) -> Iterator[Accounts]:
    """Each side has its own stranger, or a pair of strangers would be one account."""
    end = side or "src"
    for rows in batches(len(listing.table)):
        part = listing.table[rows]
        node = part[f"{end}_node"].to_numpy()
        if side is None:
            node = np.where(node == UNKNOWN, part["dst_node"].to_numpy(), node)
        stored = node != UNKNOWN
        known = stored.copy()
        known[stored] = event_counts(store.index.histories, node[stored], time) > 0
        stranger = store.index.node_count + (end == "dst")
        yield Accounts(np.where(stored, node, stranger), part[end].combine_chunks(), known)


def known_accounts(store: Store, time: int, side: Side | None) -> Iterator[Accounts]:
    """Only a bipartite store has sides."""
    index = store.index
    for rows in batches(index.node_count):
        node = np.arange(*rows.indices(index.node_count))
        node = node[event_counts(index.histories, node, time) > 0]
        if side and store.manifest.bipartite:
            node = node[receives_first(index.histories, node) == (side == "dst")]
        yield Accounts(node, ids_of(store, node), np.ones(len(node), bool))
