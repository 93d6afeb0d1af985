"""Finds the few hundred accounts that are worth scoring as a source's next counterparty."""

import numpy as np
import torch

from distgraph.extras import optional_module
from distgraph.inference.columns import batches
from distgraph.inference.oracle import Oracle
from distgraph.sampling.distinct import distinct
from distgraph.sampling.suggestions import Suggestions


class Shortlist:
    """Joins the graph's suggestions to a search of the embeddings of the latest recipients."""

    def __init__(self, oracle: Oracle, size: int, searched: int, new_only: bool) -> None:
        self._oracle, self._size, self._new_only = oracle, size, new_only
        course = oracle.engine.programme.course
        self._suggestions = Suggestions(course, oracle.time, size)
        paid = course.index.dst[: np.searchsorted(course.index.time, oracle.time)]
        self._searched, self._search = _latest_distinct(paid, searched), None
        self._retrieval = getattr(oracle.engine.model, "retrieval", None)
        if self._retrieval is not None and self._retrieval.weight and len(self._searched):
            self._search = optional_module("faiss").IndexFlatIP(course.model.width)
            for rows in batches(len(self._searched)):
                self._search.add(oracle.embeddings(self._searched[rows]))

    def of(self, sources: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each candidate's source, as an ascending place in `sources`, and itself."""
        group = self._oracle.engine.group
        own = group.share(len(sources))
        place, dst = self._suggestions.of(sources[own], self._nearest(sources, own), self._new_only)
        return group.gather(own.start + place), group.gather(dst)

    def _nearest(self, sources: np.ndarray, own: slice) -> np.ndarray | None:
        if self._search is None or self._retrieval is None:
            return None
        embeddings = torch.from_numpy(self._oracle.embeddings(sources)[own])
        with torch.no_grad():
            queries = self._retrieval.query(embeddings.to(self._oracle.engine.group.device))
        count = min(self._size, len(self._searched))
        return self._searched[self._search.search(queries.cpu().numpy(), count)[1]]


def _latest_distinct(nodes: np.ndarray, most: int) -> np.ndarray:
    found = nodes[:0]
    for rows in batches(len(nodes), max(most, 1 << 20)):
        found = np.concatenate([found, nodes[::-1][rows]])
        found = found[distinct(found, found)[0]]
        if len(found) >= most:
            break
    return found[:most]
