"""DyGLib's protocol (Yu et al., 2023): random and historical negatives, and new nodes."""

import random

import numpy as np

from distgraph.evaluation.draft import Draft
from distgraph.evaluation.programme import Exam, Programme
from distgraph.evaluation.published import (
    batched_exam,
    best_bank_quantile,
    historical_negatives,
    listing,
    random_negatives,
    recency_scores,
    rule_metrics,
)
from distgraph.sampling.candidates import HISTORICAL, NEGATIVE, Candidates
from distgraph.sampling.course import ALL
from distgraph.store.store import Store

_HOLD_OUT_SEED, _HELD_OUT_SHARE = 2020, 0.1
# Of the negatives. The new-node set of a split takes the next number.
_SEEDS = {"validation": 0, "test": 2}


def dyglib(draft: Draft) -> Programme:
    whole, (train_end, validation_end) = draft.store.index, draft.cuts
    by_id, number = _nodes_by_id(draft.store), np.arange(whole.event_count)

    active_later = _in_order(by_id, whole.src[train_end:], whole.dst[train_end:]).tolist()
    count = min(int(_HELD_OUT_SHARE * whole.node_count), len(active_later))
    held_out = random.Random(_HOLD_OUT_SEED).sample(active_later, count)
    training = (number < train_end) & ~np.isin(whole.src, held_out) & ~np.isin(whole.dst, held_out)
    seen = np.union1d(whole.src[training], whole.dst[training])
    has_new_node = ~np.isin(whole.src, seen) | ~np.isin(whole.dst, seen)

    # Memory takes in a stream's own events, while neighbours and walks see all earlier ones.
    draft.add_stream(ALL)
    main = draft.add_stream("main", training | (number >= train_end))
    testing = number >= validation_end
    validating = (number >= train_end) & ~testing
    draft.add_stream("new validation", training | (validating & has_new_node))
    draft.add_stream("new test", training | validating | (testing & has_new_node))

    def negatives(stream: str, split: str) -> Candidates:
        index, events = draft.index(stream), np.array(draft.events(stream, split), np.int64)
        own = stream != "main"
        src, dst = (index.src[events], index.dst[events]) if own else (whole.src, whole.dst)
        pool = _in_order(by_id, dst)
        return random_negatives(index, events, len(np.unique(src)), pool, _SEEDS[split] + own)

    bank_quantile = best_bank_quantile(
        main, draft.events("main", "validation"), negatives("main", "validation")
    )

    def pairs(stream: str, split: str, historical: bool = False) -> Candidates:
        drawn = [negatives(stream, split)]
        if historical:
            drawn.append(historical_negatives(main, drawn[0].event, whole, _SEEDS[split]))
        return listing(draft.index(stream), draft.events(stream, split), drawn, bank_quantile)

    def new_node_exams(split: str) -> list[Exam]:
        stream = f"new {split}"
        exams = draft.replay(stream, context=ALL)[: draft.SPLITS.index(split)]
        return [
            *exams,
            batched_exam(draft, stream, split, pairs(stream, split), "_new_nodes", ALL),
        ]

    listed = {split: pairs("main", split, historical=True) for split in _SEEDS}
    main_exams = [batched_exam(draft, "main", split, listed[split], "", ALL) for split in _SEEDS]
    closing = [
        [Exam(draft.part("main", "train")), *main_exams],
        *map(new_node_exams, _SEEDS),
        draft.replay(ALL),
    ]
    recency = recency_scores(main, listed["test"], whole)
    facts = {
        "protocol": {
            "negatives": "DyGLib's, averaged over batches of 200",
            "held_out_nodes": count,
            "new_node_validation": len(draft.events("new validation", "validation")),
            "new_node_test": len(draft.events("new test", "test")),
            "edgebank_quantile": bank_quantile,
        },
        "recency": rule_metrics(listed["test"], recency, NEGATIVE),
        "recency_historical": rule_metrics(listed["test"], recency, HISTORICAL),
    }
    validation = batched_exam(draft, "main", "validation", pairs("main", "validation"), "", ALL)
    return draft.finish("main", validation, closing, facts)


def _nodes_by_id(store: Store) -> np.ndarray:
    """DyGLib's draws follow the file's ids: numbers in their order, and users before items."""
    nodes = np.arange(store.index.node_count)
    is_item = np.isin(nodes, store.index.destinations) & store.manifest.bipartite
    ids = store.account_ids(nodes)
    return np.array(sorted(nodes, key=lambda node: (is_item[node], len(ids[node]), ids[node])))


def _in_order(by_id: np.ndarray, *nodes: np.ndarray) -> np.ndarray:
    return by_id[np.isin(by_id, np.concatenate(nodes))]
