"""Scores given pairs, or each source's likeliest next counterparties, with the evidence."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from distgraph.config.use import PredictConfig
from distgraph.evaluation.metrics import Metrics
from distgraph.inference.accounts import Accounts, known_accounts, listed_accounts
from distgraph.inference.oracle import Oracle
from distgraph.inference.outlook import Outlook
from distgraph.inference.outputs import Destination, batches, ids_of, probability, times_of
from distgraph.inference.shortlist import Shortlist
from distgraph.sampling.accounts import payments, shared_partners
from distgraph.sampling.neighbours import NO_NODE
from distgraph.sampling.overlap import circles
from distgraph.sampling.sampler import distinct_queries
from distgraph.store.listing import Listing

_PAIRS_AT_ONCE = 1 << 18
_EVIDENCE_EVENTS, _EXAMPLES, _EVIDENCE_AT_ONCE = 256, 3, 4096


def score_pairs(
    oracle: Oracle, time: int, listing: Listing, out: Destination, config: PredictConfig
) -> Metrics:
    store, engine = oracle.trained.store, oracle.engine
    oracle.advance_to(time)
    outlook = _outlook(oracle, config.horizon)
    rows = unknown = 0
    ends = (listed_accounts(store, listing, end, time) for end in ("src", "dst"))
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
    total = store.index.node_count if listing is None else len(listing.table)
    done = rows = unknown = 0
    with out.opened(engine.group.leads) as write:
        for sources in _sources(oracle, listing, max(1, _PAIRS_AT_ONCE // size)):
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
    course, given = oracle.engine.programme.course, horizon
    if horizon and not horizon.endswith("%"):
        seconds = float(horizon.removesuffix("d")) * (86_400 if horizon.endswith("d") else 1)
        horizon = str(round(seconds / course.scales.seconds_per_tick))
    outlook = Outlook(course, oracle.time, horizon)
    if given and not outlook.is_fitted:
        oracle.engine.progress.say(
            f"Too little history to learn horizon={given} from, so score is next_event_score."
        )
    return outlook


def _logits(oracle: Oracle, outlook: Outlook, src: np.ndarray, dst: np.ndarray) -> np.ndarray:
    """Return [P, 2]: for the horizon, and for the next event."""
    next_event, group = oracle.logits(src, dst), oracle.engine.group
    own = group.share(len(src))
    within_horizon = group.gather(outlook.logits(src[own], dst[own], next_event[own]))
    return np.column_stack([within_horizon, next_event])


def _sources(oracle: Oracle, listing: Listing | None, size: int) -> Iterator[Accounts]:
    store, time = oracle.trained.store, oracle.time
    parts = (
        known_accounts(store, time, senders_only=True)
        if listing is None
        else listed_accounts(store, listing, "src", time)
    )
    for part in parts:
        for rows in batches(len(part.node), size):
            yield part.take(np.arange(len(part.node))[rows])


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
    store, histories = oracle.trained.store, oracle.engine.programme.course.index.histories
    paid, paid_back, last = payments(histories, src.node, dst.node, oracle.time).T
    shared = []
    for rows in batches(len(logits), _EVIDENCE_AT_ONCE):
        now = np.full_like(src.node[rows], oracle.time)
        node, now, ends = distinct_queries(src.node[rows], dst.node[rows], now)
        around = circles(histories, node, now, _EVIDENCE_EVENTS, 0, 0)
        shared.append(shared_partners(around, ends, _EXAMPLES))
    counts, examples = map(np.concatenate, zip(*shared, strict=True))
    offsets = np.append(0, counts.clip(max=_EXAMPLES).cumsum()).astype(np.int32)
    return {
        "src": src.ids,
        "dst": dst.ids,
        "score": probability(logits[:, 0]),
        **more,
        "next_event_score": probability(logits[:, 1]),
        "src_known": src.known,
        "dst_known": dst.known,
        "past_payments": paid,
        "last_payment": times_of(store, last),
        "payments_back": paid_back,
        "shared_counterparties": counts,
        "shared_examples": pa.ListArray.from_arrays(
            offsets, ids_of(store, examples[examples != NO_NODE])
        ),
    }
