"""The NEF-TGN paper's protocol (section 5.2): node and edge masks, transductive or inductive."""

import numpy as np

from distgraph.config.run import ProtocolOptions
from distgraph.evaluation.draft import Draft
from distgraph.evaluation.programme import Exam, Programme
from distgraph.evaluation.published import (
    batched_exam,
    best_bank_quantile,
    listing,
    random_negatives,
)
from distgraph.sampling.candidates import Candidates
from distgraph.sampling.course import ALL
from distgraph.store.index import TemporalIndex


def paper(draft: Draft) -> Programme:
    protocol, generator = draft.config.protocol, np.random.default_rng(draft.config.seed)
    kept, hidden = masks(draft.store.index, draft.cuts[0], protocol, generator)
    draft.add_stream(ALL)
    stream = draft.add_stream("masked", kept)

    def negatives(split: str) -> Candidates:
        events = np.array(draft.events("masked", split), np.int64)
        src, dst = stream.src, stream.dst
        if protocol.inductive:
            events = events[hidden[src[events]] != hidden[dst[events]]]
            src, dst = src[events], dst[events]
        seed = int(generator.integers(2**31))
        return random_negatives(stream, events, len(np.unique(src)), np.unique(dst), seed)

    drawn = {split: negatives(split) for split in ("validation", "test")}
    quantile = best_bank_quantile(stream, draft.events("masked", "validation"), drawn["validation"])
    validation, test = (
        batched_exam(
            draft, "masked", split, listing(stream, draft.events("masked", split), [own], quantile)
        )
        for split, own in drawn.items()
    )
    closing = [[Exam(draft.part("masked", "train")), validation, test], draft.replay(ALL)]
    facts = {
        "negatives": "one random destination an event, averaged over batches of 200",
        "hidden_nodes": int(hidden.sum()),
        "edgebank_quantile": quantile,
    }
    return draft.finish("masked", validation, closing, {"protocol": facts})


def masks(
    whole: TemporalIndex, train_end: int, protocol: ProtocolOptions, generator: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return which events are kept, and which nodes are hidden from training.

    The authors' code thins only the training events, and hides nodes only in inductive runs.
    """
    by_text, later = protocol.masking == "text", np.arange(whole.event_count) >= train_end
    kept = generator.random(whole.event_count) >= protocol.edge_mask
    if not by_text:
        kept |= later

    hidden = np.zeros(whole.node_count, bool)
    if by_text or protocol.inductive:
        active = np.union1d(whole.src[later], whole.dst[later])
        chosen = generator.choice(active, int(protocol.node_mask * len(active)), replace=False)
        hidden[chosen] = True
    touches_hidden = hidden[whole.src] | hidden[whole.dst]
    return kept & ~(touches_hidden & ~(later & protocol.inductive)), hidden
