"""Plans the steps of a snapshot model: scoring from the previous snapshot, and committing it."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise

import numpy as np

from distgraph.sampling.blocks import Window, last_events, neighbourhood
from distgraph.sampling.candidates import POSITIVE, Candidates, positives
from distgraph.sampling.course import ALL, Pass, Question
from distgraph.sampling.neighbours import Links
from distgraph.sampling.plan import Edges, Exchange, Pairs
from distgraph.sampling.planner import Planner
from distgraph.sampling.routes import distinct_by_owner, firsts_by_owner, routes
from distgraph.sampling.sampler import Asked
from distgraph.sampling.snapshot_plan import Block, SnapshotPlan
from distgraph.store.index import TemporalIndex, event_of

type _Plans = list[SnapshotPlan[np.ndarray]]
# A plan but for its exchange, and the rows to read.
type _Share = tuple[Callable[..., SnapshotPlan[np.ndarray]], dict[str, np.ndarray]]

_EVERY_EVENT = 2**62
_LARGEST_RAW_VALUE = 1e9  # its square must fit batch norm's float32


class SnapshotPlanner(Planner):
    def turns(self, part: Pass, step: int) -> Iterator[_Plans]:
        steps = self.course.streams[part.stream].steps
        assert steps.committed is not None
        now = int(steps.first_time[step])
        previous = Window(steps.start_before(now), now)
        events = range(*steps.bounds[step : step + 2])
        due = range(*steps.committed[step : step + 2])
        if due:
            window = Window(steps.start_before(previous.since), previous.since)
            yield self._commit(part, window, due)
        elif part.source is not None:
            for some, candidates in self.candidate_turns(part, events):
                yield self._score(part, previous, some, candidates)

    def answer(self, question: Question) -> Iterator[_Plans]:
        """The snapshot that is open at the question's times supplies the messages."""
        steps, index = self.course.streams[ALL].steps, self.samplers[ALL].index
        latest = index.time[max(0, int(np.searchsorted(index.time, question.earliest)) - 1)]
        since, part = steps.start_before(latest + 1), Pass(ALL, range(0))
        shares = [self._share(part, since, *share) for share in self.question_shares(question)]
        yield self._joined(shares, since, 0, 0)

    def _score(self, part: Pass, window: Window, events: range, candidates: Candidates) -> _Plans:
        shares = []
        for first, end in self._divided(events):
            own = candidates.of_events(first, end)
            asked = _at_the_end(window, own, self._bystanders(part, window, own))
            shares.append(self._share(part, window.since, own, asked))
        return self._joined(shares, window.since, len(events), len(candidates.event))

    def _commit(self, part: Pass, window: Window, events: range) -> _Plans:
        """A node is written once, in the step that holds its last event of the snapshot."""
        index = self.samplers[part.stream].index
        context = self.samplers[part.context or part.stream].index
        none, shares = positives(index, np.arange(0)), []
        for first, end in self._divided(events):
            node, _ = distinct_by_owner(np.append(index.src[first:end], index.dst[first:end]), 1)
            if self.course.model.roland.updates_all:
                node = np.arange(index.node_count if len(node) else 0)
            else:
                since, until = window.since, np.full_like(node, window.until)
                due = last_events(index.histories, node, since, until) < end
                node = node[due][last_events(context.histories, node[due], since, until[due]) >= 0]
            asked = _at_the_end(window, none, node)
            shares.append(self._share(part, window.since, none, asked, scored=False))
        # In training, the events were counted when they were scored.
        plans = self._joined(shares, window.since, len(events) * (part.source is None), 0)
        return [
            plan._replace(
                exchange=plan.exchange._replace(
                    write=plan.exchange.reads["current"],
                    write_times=np.full(len(plan.exchange.reads["current"].rows), window.until - 1),
                )
            )
            for plan in plans
        ]

    def _divided(self, events: range) -> Iterator[tuple[int, int]]:
        if self.course.model.roland.divisible:
            return self.shares_of(events)
        return pairwise([events.start] + [events.stop] * self.trainers)

    def _joined(self, shares: list[_Share], since: int, events: int, pairs: int) -> _Plans:
        reads = {field: routes([nodes[field] for _, nodes in shares]) for field in shares[0][1]}
        return [
            finish(
                exchange=Exchange(since, {key: own[rank] for key, own in reads.items()}),
                step_events=events,
                step_pairs=pairs,
            )
            for rank, (finish, _) in enumerate(shares)
        ]

    def _share(
        self, part: Pass, since: int, candidates: Candidates, asked: Asked, scored: bool = True
    ) -> _Share:
        """Each query's messages are the events from `since` to its time. Queries may repeat."""
        model = self.course.model
        context = self.samplers[part.context or part.stream]
        latest = self.samplers[part.latest or part.context or part.stream].index

        node, time, ends = asked
        first, place = firsts_by_owner(node, time, self.trainers)
        node, time, ends = node[first], time[first], place[ends]

        active = np.arange(len(node))
        if scored and not model.roland.updates_all:
            active = np.flatnonzero(last_events(latest.histories, node, since, time) >= 0)
        block, updated = self._block(latest, node[active], since, time[active])

        described = context.pasts(node, time) if scored else context.pasts(node[:0], time[:0])
        of_queries = of_pairs = None
        if scored and model.statistics:
            of_queries, of_pairs = context.statistics(described, ends)
        label = (candidates.slot == POSITIVE).astype(np.float32)
        finish = partial(
            SnapshotPlan,
            scored=scored,
            candidates=candidates,
            pairs=Pairs(ends, label, candidates.banked, of_pairs, None),
            active=active,
            idle=context.idle(described),
            statistics=of_queries,
            node_features=self.features.nodes(described.node),
            block=block,
        )
        return finish, {"current": node, "inner": updated}

    def _bystanders(self, part: Pass, window: Window, pairs: Candidates) -> np.ndarray:
        """Where every node is updated, batch norm must learn from every edge, or every node."""
        index = self.samplers[part.context or part.stream].index
        roland = self.course.model.roland
        if not (part.epoch and len(pairs.event) and roland.updates_all):
            return np.arange(0)
        if roland.norm == "batch":
            return np.arange(index.node_count)
        first, end = np.searchsorted(index.time, window)
        return np.append(index.src[first:end], index.dst[first:end])

    def _block(
        self, index: TemporalIndex, node: np.ndarray, since: int, until: np.ndarray
    ) -> tuple[Block[np.ndarray], np.ndarray]:
        """Also returns the nodes whose states it needs, grouped by owner."""
        model = self.course.model
        fan_out = _EVERY_EVENT if model.roland.updates_all else model.neighbours
        around = neighbourhood(
            index.histories, node, since, until, model.block_hops, fan_out, model.roland.both_ways
        )
        count = around.within[model.layers - 1]
        updated, row = distinct_by_owner(around.node[:count], self.trainers)
        block = Block(
            within=around.within,
            messages_within=around.offsets[around.within[:-1]].tolist(),
            node_features=self.features.nodes(around.node),
            row=row,
            sent=around.sent[:count].astype(np.float32),
            offsets=around.offsets,
            sender=around.sender.astype(np.int64),
            receiver=np.arange(len(around.sent)).repeat(np.diff(around.offsets)),
            edges=self._edges(index, around.links),
        )
        return block, updated

    def _edges(self, index: TemporalIndex, links: Links) -> Edges[np.ndarray]:
        edges = self.features.edges(index, links)
        if not self.course.model.roland.raw_edges:
            return edges
        event = event_of(links.link)
        elapsed = self.features.seconds(index.time[event] - self.store.index.time[0])
        logs = np.nan_to_num(index.numbers[event])
        raw = np.sign(logs) * np.expm1(np.abs(logs).clip(max=np.log1p(_LARGEST_RAW_VALUE)))
        values = np.column_stack([2 * elapsed / self.course.scales.longest_age, raw])
        return edges._replace(values=values.astype(np.float32))


def _at_the_end(window: Window, pairs: Candidates, more: np.ndarray) -> Asked:
    """Ask for the pairs' nodes and `more`, as of the window's end."""
    node = np.append(np.column_stack([pairs.src, pairs.dst]), more)
    ends = np.arange(2 * len(pairs.src)).reshape(-1, 2)
    return Asked(node, np.full_like(node, window.until), ends)
