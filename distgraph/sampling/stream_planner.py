"""Plans the steps of a stream model, each of which scores its events and writes their rows."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from distgraph.sampling.candidates import POSITIVE, Candidates, positives
from distgraph.sampling.course import ALL, Pass, Question
from distgraph.sampling.distinct import distinct
from distgraph.sampling.midstep import redirected
from distgraph.sampling.neighbours import NO_LINK, NO_NODE, Links
from distgraph.sampling.plan import Exchange, Messages, Neighbours, Pairs, Plan, Queries, Writes
from distgraph.sampling.planner import Planner
from distgraph.sampling.routes import at_owners, distinct_by_owner, owner_order, routes
from distgraph.sampling.sampler import Asked, distinct_queries
from distgraph.store.index import TemporalIndex


class _Updates(NamedTuple):
    """The nodes that a step touches, each with its last event of the step."""

    node: np.ndarray
    event: np.ndarray
    side: np.ndarray  # 0 if it is that event's source, 1 if its destination

    def take(self, which: np.ndarray | slice) -> _Updates:
        return _Updates(*(column[which] for column in self))


class _Share(NamedTuple):
    """One trainer's plan, but for the exchange, which takes every trainer's needs."""

    finish: Callable[..., Plan[np.ndarray]]
    reads: dict[str, np.ndarray]  # nodes, by row field
    written: _Updates


class StreamPlanner(Planner):
    def turns(self, part: Pass, step: int) -> Iterator[list[Plan[np.ndarray]]]:
        """If scoring takes several turns, they write nothing, so that no score changes."""
        index, steps = self.samplers[part.stream].index, self.course.streams[part.stream].steps
        events = range(*steps.bounds[step : step + 2])
        updates = _last_events(index, events)
        turns = [] if part.source is None else self.candidate_turns(part, events)
        if len(turns) == 1:
            yield self._plans(part, step, *turns[0], updates)
            return
        for some, candidates in turns:
            plans = self._plans(part, step, some, candidates, updates.take(slice(0)))
            yield [plan._replace(step_events=0) for plan in plans]
        writers = positives(index, np.unique(updates.event))
        yield self._plans(part._replace(source=None), step, events, writers, updates)

    def answer(self, question: Question) -> Iterator[list[Plan[np.ndarray]]]:
        """Within a step, a first turn makes the rows that its earlier events would write."""
        index, steps = self.samplers[ALL].index, self.course.streams[ALL].steps
        none, part = np.arange(0), Pass(ALL, range(0), source="question")
        pairs, asked = zip(*self.question_shares(question), strict=True)
        shares = [
            self._share(part, 0, own, _Updates(none, none, none), queries)
            for own, queries in zip(pairs, asked, strict=True)
        ]
        plans = _unwritten(shares, question)

        cut = int(np.searchsorted(index.time, question.time.max(initial=question.earliest)))
        if steps.bounds[step := steps.holding(cut)] < cut:
            first_turn, since = [], int(steps.first_time[step])
            for rank, (share, queries) in enumerate(zip(shares, asked, strict=True)):
                read = share.reads["current"]
                plans[rank], node, event = redirected(
                    plans[rank], index.histories, read, since, queries.time, self.trainers
                )
                updates = _Updates(node, event, (index.dst[event] == node).astype(np.int64))
                writers = positives(index, np.unique(event))
                first_turn.append(self._share(part._replace(source=None), step, writers, updates))
            if any(len(share.written.node) for share in first_turn):
                yield _unwritten(first_turn, question)
        yield plans

    def _plans(
        self, part: Pass, step: int, events: range, candidates: Candidates, updates: _Updates
    ) -> list[Plan[np.ndarray]]:
        index, steps = self.samplers[part.stream].index, self.course.streams[part.stream].steps
        shares = [
            self._share(
                part,
                step,
                candidates.of_events(first, end),
                updates.take((first <= updates.event) & (updates.event < end)),
            )
            for first, end in self.shares_of(events)
        ]

        reads = {
            field: routes([share.reads[field] for share in shares]) for field in shares[0].reads
        }
        written = [share.written.node for share in shares]
        writes = routes(written)
        write_times = at_owners(written, [index.time[share.written.event] for share in shares])
        return [
            share.finish(
                exchange=Exchange(
                    time=int(steps.first_time[step]),
                    reads={field: by_rank[rank] for field, by_rank in reads.items()},
                    write=writes[rank],
                    write_times=write_times[rank],
                ),
                step_events=len(events),
                step_pairs=len(candidates.event),
            )
            for rank, share in enumerate(shares)
        ]

    def _share(
        self,
        part: Pass,
        step: int,
        candidates: Candidates,
        updates: _Updates,
        queries: Asked | None = None,
    ) -> _Share:
        model, steps = self.course.model, self.course.streams[part.stream].steps
        stream, context = self.samplers[part.stream], self.samplers[part.context or part.stream]
        scored = part.source is not None
        embedded = scored or model.message_peer == "embedding"

        node, time, ends = queries or distinct_queries(
            candidates.src, candidates.dst, stream.index.time[candidates.event]
        )
        pasts = context.pasts(node, time)
        hops = context.neighbours(pasts, model.neighbour_hops if embedded else 0)
        updates = updates.take(owner_order(updates.node, self.trainers))
        written = stream.message_links(updates.node, steps, updates.event + 1)
        read, (row, peers, *hop_rows) = self._rows_of(
            node, written.neighbour, *(hop.neighbour for hop in hops)
        )
        reads, pending, pending_row = {"current": read}, None, None
        if part.epoch:
            reads["pending"], pending, pending_row = self._pending(part, step, node)

        neighbours = [
            Neighbours(rows, self.features.edges(context.index, links), None)
            for rows, links in zip(hop_rows, hops, strict=True)
        ]
        if hops and model.nef.in_embedding:
            walks = context.slot_walks(node, hops[0], time[:, None], part.epoch)
            neighbours[0] = neighbours[0]._replace(walks=walks)

        of_queries = of_pairs = pair_walks = None
        if embedded and model.statistics:
            of_queries, of_pairs = context.statistics(pasts, ends)
        if model.nef.in_decoder:
            # Nodes that are only embedded need no walks.
            roots = pasts if len(ends) else context.pasts(node[:0], time[:0])
            pair_walks = context.walks(roots, ends, part.epoch)

        label = (candidates.slot == POSITIVE).astype(np.float32)
        positive = np.flatnonzero(label)
        pair = positive[np.searchsorted(candidates.event[positive], updates.event)]
        finish = partial(
            Plan,
            scored=scored,
            candidates=candidates,
            pairs=Pairs(ends, label, candidates.banked, of_pairs, pair_walks),
            queries=Queries(
                row=row,
                pending_row=pending_row,
                idle=context.idle(pasts, hops),
                statistics=of_queries,
                neighbours=neighbours,
            ),
            node_features=self.features.nodes(read),
            pending=pending,
            writes=Writes(
                pair=pair.astype(np.int32),
                ends=np.column_stack([ends[pair, updates.side], ends[pair, 1 - updates.side]]),
                peers=peers,
                messages=stream.messages(updates.node, written, part.epoch, context),
            ),
        )
        return _Share(finish, reads, updates)

    def _pending(
        self, part: Pass, step: int, node: np.ndarray
    ) -> tuple[np.ndarray, Messages[np.ndarray], np.ndarray]:
        """Training applies each query's last message again, with gradient, so the updater learns.

        Returns the nodes that have one, their messages, and each query's place among them from 1.
        """
        stream, steps = self.samplers[part.stream], self.course.streams[part.stream].steps
        root, root_of_query = distinct_by_owner(node, self.trainers)
        instant_start = int(np.searchsorted(stream.index.time, steps.first_time[step]))
        links = stream.message_links(root, steps, np.full_like(root, instant_start))
        has_one = links.link[:, 0] != NO_LINK
        root, links = root[has_one], Links(*(column[has_one] for column in links))
        place = has_one.cumsum(dtype=np.int32) * has_one
        return root, stream.messages(root, links, part.epoch, stream), place[root_of_query]

    def _rows_of(self, *groups: np.ndarray) -> tuple[np.ndarray, list[np.ndarray]]:
        """Return the distinct nodes of all groups, and each group as places among them."""
        nodes = np.concatenate([group.ravel() for group in groups])
        # Padding is masked later, so it may point at any row that is read anyway.
        rows, place = distinct_by_owner(np.where(nodes == NO_NODE, nodes[:1], nodes), self.trainers)
        places = np.split(place, np.cumsum([group.size for group in groups[:-1]]))
        return rows, [flat.reshape(group.shape) for flat, group in zip(places, groups, strict=True)]


def _unwritten(shares: list[_Share], question: Question) -> list[Plan[np.ndarray]]:
    reads = routes([share.reads["current"] for share in shares])
    return [
        share.finish(
            exchange=Exchange(question.earliest, {"current": own}), step_events=0, step_pairs=0
        )
        for share, own in zip(shares, reads, strict=True)
    ]


def _last_events(index: TemporalIndex, events: range) -> _Updates:
    src, dst = (column[events.start : events.stop] for column in (index.src, index.dst))
    newest_first = np.column_stack([src, dst]).ravel()[::-1].copy()
    first, _ = distinct(newest_first, newest_first)
    offset, side = np.divmod(len(newest_first) - 1 - first, 2)
    return _Updates(newest_first[first], events.start + offset, side)
