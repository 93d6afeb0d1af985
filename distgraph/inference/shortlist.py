"""Finds the few hundred accounts that are worth scoring as a source's next counterparty."""

import numpy as np
import torch

from distgraph.extras import optional_module
from distgraph.inference.oracle import Oracle
from distgraph.inference.outputs import batches
from distgraph.sampling.accounts import receives_first
from distgraph.sampling.distinct import distinct
from distgraph.sampling.meetings import NEVER, last_payments
from distgraph.sampling.neighbours import NO_NODE
from distgraph.sampling.overlap import circles
from distgraph.sampling.random import Purpose, root_key
from distgraph.sampling.walks import BY_RANK, backward_walks

_HISTORY_EVENTS, _HOPS = 256, 3
_LATEST_SHARE, _FEWEST_LATEST = 0.01, 1000  # of the events, in which popularity is counted


class Shortlist:
    """Joins a source's partners, its walks, popular recipients and a search of embeddings."""

    def __init__(self, oracle: Oracle, size: int, searched: int, new_only: bool) -> None:
        """`size` is the most from each of the four; `searched`, the latest recipients to index."""
        self._oracle, self._size, self._new_only = oracle, size, new_only
        course = oracle.engine.programme.course
        self._index, self._bipartite = course.index, course.store.manifest.bipartite
        self._key = root_key(course.seed, Purpose.WALKS, 0)

        paid = self._index.dst[: np.searchsorted(self._index.time, oracle.time)]
        latest = paid[-max(_FEWEST_LATEST, int(_LATEST_SHARE * len(paid))) :]
        nodes, counts = np.unique(latest, return_counts=True)
        self._popular = nodes[np.argsort(-counts, kind="stable")[:size]]

        self._searched, self._search = _latest_distinct(paid, searched), None
        self._retrieval = getattr(oracle.engine.model, "retrieval", None)
        if self._retrieval is not None and self._retrieval.weight and len(self._searched):
            self._search = optional_module("faiss", "faiss-cpu").IndexFlatIP(course.model.width)
            for rows in batches(len(self._searched)):
                self._search.add(oracle.embeddings(self._searched[rows]))

    def of(self, sources: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the distinct candidates, each with its source's place, in the order of those."""
        group = self._oracle.engine.group
        own = np.array_split(np.arange(len(sources)), group.size)[group.rank]
        nearest = self._nearest(sources, own)
        found = np.hstack([*self._around(sources[own]), nearest])
        row, column = np.nonzero(found != NO_NODE)
        place, dst = own[row], found[row, column]
        first, _ = distinct(place, dst)
        place, dst = place[first], dst[first]
        wanted = self._wanted(sources[place], dst)
        return group.gather(place[wanted]), group.gather(dst[wanted])

    def _around(self, src: np.ndarray) -> list[np.ndarray]:
        histories, time = self._index.histories, np.full_like(src, self._oracle.time)
        around = circles(histories, src, time, max(_HISTORY_EVENTS, self._size), 0, 0)
        filled = np.arange(self._size) < around.partners[:, None]
        walks = backward_walks(histories, BY_RANK, src, time, self._key, self._size // 2, _HOPS)
        return [
            src[:, None],
            np.where(filled, around.partner[:, : self._size], NO_NODE),
            walks.neighbour.reshape(len(src), self._size // 2 * _HOPS),
            np.broadcast_to(self._popular, (len(src), len(self._popular))),
        ]

    def _nearest(self, sources: np.ndarray, own: np.ndarray) -> np.ndarray:
        if self._search is None or self._retrieval is None:
            return np.empty((len(own), 0), np.int64)
        embeddings = torch.from_numpy(self._oracle.embeddings(sources)[own])
        with torch.no_grad():
            queries = self._retrieval.query(embeddings.to(self._oracle.engine.group.device))
        count = min(self._size, len(self._searched))
        return self._searched[self._search.search(queries.cpu().numpy(), count)[1]]

    def _wanted(self, src: np.ndarray, dst: np.ndarray) -> np.ndarray:
        histories = self._index.histories
        paid = last_payments(histories, src, dst, np.full_like(src, self._oracle.time)) != NEVER
        wanted = paid | (src != dst)  # a source itself, only if it has paid itself before
        if self._bipartite:
            wanted &= receives_first(histories, dst)
        return wanted & ~paid if self._new_only else wanted


def _latest_distinct(nodes: np.ndarray, most: int) -> np.ndarray:
    found = nodes[:0]
    for rows in batches(len(nodes), max(most, 1 << 20)):
        found = np.concatenate([found, nodes[::-1][rows]])
        found = found[distinct(found, found)[0]]
        if len(found) >= most:
            break
    return found[:most]
