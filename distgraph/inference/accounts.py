"""The accounts that a job is about: those of a list, or all with an event before its time."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from distgraph.inference.columns import batches, ids_of
from distgraph.sampling.accounts import event_counts, receives_first
from distgraph.store.listing import UNKNOWN, Listing
from distgraph.store.store import Store


class Accounts(NamedTuple):
    node: np.ndarray  # an id that the store lacks gets a stranger's number
    ids: pa.Array
    known: np.ndarray  # bool: it has an event before the time

    def take(self, which: Any) -> Accounts:
        return Accounts(self.node[which], self.ids.take(which), self.known[which])


def chosen_accounts(
    store: Store, listing: Listing | None, time: int, senders_only: bool = False
) -> tuple[Iterator[Accounts], int]:
    """Return those listed, or else all known ones, and at most how many they are."""
    if listing is None:
        return known_accounts(store, time, senders_only), store.index.node_count
    return listed_accounts(store, listing, "src", time, not senders_only), len(listing.table)


def listed_accounts(
    store: Store, listing: Listing, end: str, time: int, either_side: bool = False
) -> Iterator[Accounts]:
    """`end` is src or dst. Each has its own stranger, or two strangers would be one account."""
    for rows in batches(len(listing.table)):
        part = listing.table[rows]
        node = part[f"{end}_node"].to_numpy()
        if either_side:  # of a bipartite store
            node = np.where(node == UNKNOWN, part["dst_node"].to_numpy(), node)
        stored = node != UNKNOWN
        known = stored.copy()
        known[stored] = event_counts(store.index.histories, node[stored], time) > 0
        stranger = store.index.node_count + (end == "dst")
        yield Accounts(np.where(stored, node, stranger), part[end].combine_chunks(), known)


def known_accounts(store: Store, time: int, senders_only: bool = False) -> Iterator[Accounts]:
    """In a bipartite store, `senders_only` leaves the recipients' side out."""
    index = store.index
    for rows in batches(index.node_count):
        node = np.arange(*rows.indices(index.node_count))
        node = node[event_counts(index.histories, node, time) > 0]
        if senders_only and store.manifest.bipartite:
            node = node[~receives_first(index.histories, node)]
        yield Accounts(node, ids_of(store, node), np.ones(len(node), bool))
