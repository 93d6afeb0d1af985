"""Writes accounts' embeddings as of one time."""

from time import perf_counter

import numpy as np

from distgraph.evaluation.metrics import Metrics
from distgraph.inference.accounts import chosen_accounts
from distgraph.inference.columns import vectors_of
from distgraph.inference.destination import Destination
from distgraph.inference.oracle import Oracle
from distgraph.sampling.accounts import receives_first
from distgraph.store.listing import Listing
from distgraph.store.options import Side


def write_embeddings(
    oracle: Oracle, time: int, listing: Listing | None, out: Destination, side: Side | None
) -> Metrics:
    store, engine = oracle.trained.store, oracle.engine
    oracle.advance_to(time)
    side = "dst" if side is None and listing and listing.of_recipients else side
    parts, total = chosen_accounts(store, listing, time, side)
    rows, unknown, started = 0, 0, perf_counter()
    with out.opened(engine.group.leads) as write:
        for accounts in parts:
            engine.progress.advance("Embedding", rows, total)
            columns = {
                "node": accounts.ids,
                "embedding": vectors_of(oracle.described(accounts.node)),
            }
            if listing is not None:
                columns["known"] = accounts.known
            if store.manifest.bipartite:
                receives = receives_first(oracle.index.histories, accounts.node)
                columns["side"] = np.where(receives | (side == "dst"), "dst", "src")
            write(columns)
            rows, unknown = rows + len(accounts.node), unknown + int((~accounts.known).sum())
    engine.progress.advance("Embedding", total, total)
    return {"rows": rows, "unknown": unknown, "nodes_per_second": rows / (perf_counter() - started)}
