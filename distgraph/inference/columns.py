"""Turns nodes, ticks and logits into the columns that users see, a batch of rows at a time."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from distgraph.sampling.meetings import NEVER
from distgraph.store.store import Store

ROWS_PER_BATCH = 1 << 17  # ids are looked up a batch at a time


def batches(count: int, size: int = ROWS_PER_BATCH) -> Iterator[slice]:
    """At least one, so that an empty result still has its columns."""
    return (slice(start, start + size) for start in range(0, max(1, count), size))


def ids_of(store: Store, nodes: np.ndarray) -> pa.Array:
    return pa.array(store.account_ids(nodes), pa.string())


def times_of(store: Store, ticks: np.ndarray) -> pa.Array:
    """NEVER becomes null."""
    scale, never = store.manifest.time, ticks == NEVER
    if scale.ticks_per_second:
        return pa.array(ticks, pa.timestamp(scale.unit, "UTC"), mask=never)
    return pa.array(ticks / 10**scale.decimals if scale.decimals else ticks, mask=never)


def vectors_of(embeddings: np.ndarray) -> pa.Array:
    return pa.FixedSizeListArray.from_arrays(embeddings.ravel(), embeddings.shape[1])


def probability(logits: np.ndarray) -> np.ndarray:
    """In double precision, where high scores stay apart."""
    with np.errstate(invalid="ignore"):  # NaN stands for a negative that could not be drawn
        return np.exp(-np.logaddexp(0, -logits.astype(np.float64)))
