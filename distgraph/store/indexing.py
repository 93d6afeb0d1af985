"""Brings a draft's index up to its events, and keeps as much of the parent's as still holds."""

from pathlib import Path

import numpy as np

from distgraph.progress import Progress
from distgraph.store.draft import GenerationDraft
from distgraph.store.history_builder import build_histories
from distgraph.store.index_builder import list_destinations

# Every machine indexes the tail for itself, so one past this share of the rest joins the base.
MAX_TAIL_SHARE = 0.25


def index_events(
    draft: GenerationDraft, kept: int, nodes: int, scratch: Path, progress: Progress
) -> int:
    """Return how many events the stored histories hold. The first `kept` are the parent's."""
    parent = draft.parent
    src, dst, time = map(draft.read, ("src", "dst", "time"))
    known = dst[:0]
    if parent:
        count = np.searchsorted(parent.array("first_received"), kept)
        known = parent.array("destinations")[:count]
    list_destinations(dst, kept, known, nodes, draft.after(len(known)), scratch)

    # Late events void the histories. The next ones are likely to be no later, so the new
    # histories stop short of these, and need not be built again.
    indexed = min(parent.manifest.indexed_events if parent else 0, kept)
    if len(time) - indexed > MAX_TAIL_SHARE * indexed:
        indexed = len(time)
    elif parent and indexed == parent.manifest.indexed_events:
        _give_new_nodes_empty_histories(draft, parent.array("offsets"), nodes)
        return indexed
    stream = src[:indexed], dst[:indexed], time[:indexed]
    build_histories(*stream, nodes, draft.after(0), scratch, progress)
    return indexed


def _give_new_nodes_empty_histories(
    draft: GenerationDraft, offsets: np.ndarray, nodes: int
) -> None:
    added = draft.after(len(offsets))("offsets", np.int64, (nodes + 1 - len(offsets),))
    added[:] = offsets[-1]
