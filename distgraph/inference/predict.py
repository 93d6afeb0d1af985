"""Scores given pairs, or each source's likeliest next counterparties, with the evidence."""

from collections.abc import Iterator
from typing import Any, get_args

import numpy as np

from distgraph.config.use import PredictConfig
from distgraph.evaluation.metrics import Metrics
from distgraph.inference.accounts import Accounts, chosen_accounts, listed_accounts
from distgraph.inference.columns import batches, ids_of, probability
from distgraph.inference.destination import Destination
from distgraph.inference.evidence import evidence
from distgraph.inference.oracle import Oracle
from distgraph.inference.outlook import Outlook
from distgraph.inference.shortlist import Shortlist
from distgraph.store.listing import Listing
from distgraph.store.options import Side

_PAIRS_AT_ONCE = 1 << 18


def score_pairs(
    oracle: Oracle, time: int, listing: Listing, out: Destination, config: PredictConfig
) -> Metrics:
    store, engine = oracle.trained.store, oracle.engine
    oracle.advance_to(time)
    outlook = _outlook(oracle, config.horizon)
    rows = unknown = 0
    ends = (listed_accounts(store, listing, end, time) for end in get_args(Side))
    with out.opened(engine.group.leads) as write:
        for src, dst in zip(*ends, strict=True):
            engine.progress.advance("Scoring", rows, len(listing.table))
            logits = _logits(oracle, outlook, src.node, dst.node)
            if engine.group.leads:
                write(_results(oracle, src, dst, logits))
            rows, unknown = rows + len(logits), unknown + int((~(src.known & dst.known)).sum())
    engine.progress.advance("Scoring", rows, rows)
    return {"rows": rows, "unknown": unknown}


def top_counterparties(
    oracle: Oracle, time: int, listing: Listing | None, out: Destination, config: PredictConfig
) -> Metrics:
    store, engine = oracle.trained.store, oracle.engine
    oracle.advance_to(time)
    outlook = _outlook(oracle, config.horizon)
    size = max(config.candidates, 2 * config.top_k)
    shortlist = Shortlist(oracle, size, config.searched_nodes, config.new_only)
    parts, total = chosen_accounts(store, listing, time, "src")
    done = rows = unknown = 0
    with out.opened(engine.group.leads) as write:
        for sources in _in_groups(parts, max(1, _PAIRS_AT_ONCE // size)):
            engine.progress.advance("Predicting", done, total)
            place, dst = shortlist.of(sources.node)
            logits = _logits(oracle, outlook, sources.node[place], dst)
            best, rank = _best(place, dst, logits[:, 0], config.top_k)
            if engine.group.leads:
                found = Accounts(dst[best], ids_of(store, dst[best]), np.ones(len(best), bool))
                write(_results(oracle, sources.take(place[best]), found, logits[best], rank=rank))
            done, rows = done + len(sources.node), rows + len(best)
            unknown += int((~sources.known).sum())
    engine.progress.advance("Predicting", total, total)
    return {"rows": rows, "unknown": unknown}


def _outlook(oracle: Oracle, horizon: str | None) -> Outlook:
    outlook = Outlook(oracle.engine.programme.course, oracle.time, horizon)
    if horizon and not outlook.is_fitted:
        oracle.engine.progress.warn(
            f"earlier periods of horizon={horizon} hold too few payments to learn from, so score "
            "is next_event_score. Another horizon may do."
        )
    return outlook


def _logits(oracle: Oracle, outlook: Outlook, src: np.ndarray, dst: np.ndarray) -> np.ndarray:
    """Return [P, 2]: for the horizon, and for the next event."""
    next_event, group = oracle.logits(src, dst), oracle.engine.group
    own = group.share(len(src))
    within_horizon = group.gather(outlook.logits(src[own], dst[own], next_event[own]))
    return np.column_stack([within_horizon, next_event])


def _in_groups(parts: Iterator[Accounts], size: int) -> Iterator[Accounts]:
    for part in parts:
        for rows in batches(len(part.node), size):
            yield part.take(np.arange(*rows.indices(len(part.node))))


def _best(
    place: np.ndarray, dst: np.ndarray, logits: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the pairs of each source's top `count`, and their ranks. `place` ascends."""
    order = np.lexsort((dst, -logits, place))
    rank = 1 + np.arange(len(order)) - np.searchsorted(place, place)
    return order[rank <= count], rank[rank <= count]


def _results(
    oracle: Oracle, src: Accounts, dst: Accounts, logits: np.ndarray, **more: np.ndarray
) -> dict[str, Any]:
    return {
        "src": src.ids,
        "dst": dst.ids,
        "score": probability(logits[:, 0]),
        **more,
        "next_event_score": probability(logits[:, 1]),
        **evidence(oracle, src, dst),
    }
