"""Runs the kernels that a model's options call for, and shapes their output for a plan."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from distgraph.sampling.anonymise import position_counts
from distgraph.sampling.course import Course
from distgraph.sampling.distinct import distinct
from distgraph.sampling.features import Features
from distgraph.sampling.messages import latest_messages
from distgraph.sampling.neighbours import NO_LINK, Links, latest_neighbours
from distgraph.sampling.overlap import circles, overlap, sizes
from distgraph.sampling.plan import Messages, SlotWalks, Statistics, Walks
from distgraph.sampling.random import Purpose, root_key
from distgraph.sampling.search import Pasts, pasts_of
from distgraph.sampling.statistics import node_statistics, pair_statistics
from distgraph.sampling.steps import Steps
from distgraph.sampling.walks import BY_RANK, backward_walks, decay_table
from distgraph.store.index import TemporalIndex, event_of


class Asked(NamedTuple):
    """The Q queries of P pairs."""

    node: np.ndarray  # int64 [Q]
    time: np.ndarray  # int64 [Q]
    ends: np.ndarray  # [P, 2]: into the queries


class Sampler:
    """Samples from one index, from which all `Pasts` must come."""

    def __init__(self, course: Course, index: TemporalIndex, features: Features) -> None:
        self.index = index
        self._course, self._model, self._features = course, course.model, features
        self._decay_table = self._new_decay_table()  # now, so that forked samplers share it

    def pasts(self, node: np.ndarray, time: np.ndarray) -> Pasts:
        return pasts_of(self.index.histories, node, time)

    def neighbours(self, pasts: Pasts, hops: int) -> list[Links]:
        """Return each hop's latest neighbours, all as of the query's time (equation 2)."""
        found: list[Links] = []
        count = self._model.neighbours
        for _ in range(hops):
            if found:
                pasts = self.pasts(found[-1].neighbour.ravel(), pasts.time.repeat(count))
            found.append(latest_neighbours(self.index.histories, pasts, count))
        return found

    def idle(self, pasts: Pasts, hops: Sequence[Links] = ()) -> np.ndarray:
        """`hops` are the nodes' `neighbours`, if any were sampled."""
        latest = hops[0] if hops else latest_neighbours(self.index.histories, pasts, 1)
        return self._features.seconds(latest.age[:, 0])

    def statistics(
        self, pasts: Pasts, ends: np.ndarray
    ) -> tuple[Statistics[np.ndarray], Statistics[np.ndarray] | None]:
        """Describe the queries, and the pairs whose `ends` point into them."""
        histories, model, window = self.index.histories, self._model, self._model.statistics_window
        around = circles(histories, pasts, window, model.path_partners, model.path_events)
        counts, ages = node_statistics(histories, pasts, window)
        of_nodes = self._coded(np.hstack([counts, sizes(around)]), ages)
        if not model.roland.pair_statistics:
            return of_nodes, None
        direct = pair_statistics(histories, pasts, ends, window)
        of_pairs = map(np.hstack, zip(direct, overlap(around, pasts.node, ends), strict=True))
        return of_nodes, self._coded(*of_pairs)

    def message_links(self, node: np.ndarray, steps: Steps, stop: np.ndarray) -> Links:
        count = self._model.events_per_message
        return latest_messages(self.index.histories, steps.first_time, node, stop, count)

    def messages(
        self, node: np.ndarray, links: Links, epoch: int, context: Sampler
    ) -> Messages[np.ndarray]:
        """The `links` are of this index, and their walks go through that of `context`."""
        walks = None
        if self._model.nef.sampled_for_messages:
            walks = context.slot_walks(node, links, self.index.time[event_of(links.link)], epoch)
        return Messages(self._features.edges(self.index, links), walks)

    def slot_walks(
        self, node: np.ndarray, links: Links, time: np.ndarray, epoch: int
    ) -> SlotWalks[np.ndarray]:
        """Pair each node [n] with each of its links [n, K]; `time` broadcasts to the links."""
        real = links.link != NO_LINK
        own, time = (np.broadcast_to(slots, real.shape)[real] for slots in (node[:, None], time))
        root, root_time, ends = distinct_queries(own, links.neighbour[real], time)
        first, place = distinct(ends[:, 0].astype(np.int64), ends[:, 1].astype(np.int64))
        pair = np.zeros(real.shape, np.int32)
        pair[real] = place + 1
        return SlotWalks(pair, self.walks(self.pasts(root, root_time), ends[first], epoch))

    def walks(self, roots: Pasts, ends: np.ndarray, epoch: int) -> Walks[np.ndarray]:
        nef, key = self._model.nef, root_key(self._course.seed, Purpose.WALKS, epoch)
        hops = backward_walks(
            self.index.histories, self._decay_table, roots, key, nef.walks, nef.hops
        )
        visited = np.empty((len(roots.node), nef.walks, nef.hops + 1), np.int64)
        visited[..., 0], visited[..., 1:] = roots.node[:, None], hops.neighbour
        return Walks(
            ends=ends,
            hops=self._features.edges(self.index, hops, bare=not nef.features),
            node_features=self._features.nodes(visited, bare=not nef.features),
            counts=position_counts(visited, ends),
        )

    def _coded(self, counts: np.ndarray, ages: np.ndarray) -> Statistics[np.ndarray]:
        return Statistics(np.log1p(counts.astype(np.float32)), self._features.seconds(ages))

    def _new_decay_table(self) -> np.ndarray:
        nef, scales = self._model.nef, self._course.scales
        if nef.bias == "rank" or not nef.used:
            return BY_RANK
        per_second = 1 / scales.mean_gap if nef.decay is None else nef.decay
        return decay_table(self.index.histories, per_second * scales.seconds_per_tick)


def distinct_queries(src: np.ndarray, dst: np.ndarray, time: np.ndarray) -> Asked:
    node, time = np.column_stack([src, dst]).ravel(), time.repeat(2)
    first, place = distinct(node, time)
    return Asked(node[first], time[first], place.reshape(-1, 2))
