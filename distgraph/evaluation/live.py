"""ROLAND's protocols: each snapshot is scored, and only then learnt from.

`live` splits every snapshot's edges 80/10/10. `fixed` splits none, and scores the last snapshots.
"""

from functools import partial

import numpy as np

from distgraph.config.run import RunConfig
from distgraph.errors import DistgraphError
from distgraph.evaluation.programme import Exam, Programme, Round, most_pairs
from distgraph.evaluation.rank_boards import LossBoard, SourceRankBoard
from distgraph.sampling.candidates import CandidateSource
from distgraph.sampling.course import Course, Pass, Stream
from distgraph.sampling.scales import VALUES_PER_CATEGORY, Scales, currency_of, fit_scales
from distgraph.sampling.snapshot_candidates import Labels, SnapshotEdges, SnapshotRanking
from distgraph.sampling.snapshots import Snapshots, cut_snapshots, settled, snapshot_steps
from distgraph.store.index import RECEIVED, SENT, TemporalIndex
from distgraph.store.store import Store

_TRAIN, _VALIDATION, _TEST, _DROPPED = range(4)
_LEAST_EVENTS = {"live": 10, "fixed": 2}
_RANKED_PAIRS_PER_STEP = 1 << 16
# Ages are coded from this share of a snapshot's length, up to this many lengths.
_SHORTEST_AGE, _LONGEST_AGE = 1 / 64, 128


def live(store: Store, config: RunConfig) -> Programme:
    index, protocol, seed = store.index, config.protocol, config.seed
    split = protocol.name == "live"
    snapshot = settled(config.model.snapshot or "", index.time, store.manifest.time, True)
    every = cut_snapshots(snapshot, index.time, store.manifest.time)
    snapshots, spans = _large_enough(every, index.time, protocol.name, snapshot)
    roles = _roles(index.event_count, spans, np.random.default_rng(seed) if split else None)
    starts = np.append(snapshots.start, index.time[-1] + 1)

    ways = SENT | RECEIVED * protocol.both_ways
    role_of = {"train": _TRAIN, "validation": _VALIDATION * split, "test": _TEST * split}
    labels = {name: Labels(roles, role, ways) for name, role in role_of.items()}
    rivals = config.eval.ranked_negatives if split else None
    sources_in = np.array([_source_count(index, labels["test"], *span) for span in spans])
    shares = np.minimum(1, config.eval.ranked_events / sources_in.clip(1))
    ranked = ["validation", "test"] if protocol.rank_validation else ["test"]
    sources: dict[str, CandidateSource] = {
        name: SnapshotEdges(
            labels[name], starts, seed, config.train.negatives, config.train.any_source
        )
        for name in ("train", "validation")
    }
    sources |= {
        f"ranked {name}": SnapshotRanking(labels[name], starts, seed, rivals, shares)
        for name in ranked
    }

    cut = partial(snapshot_steps, index.time)
    ranked_pairs = (sources_in * shares * (rivals or index.node_count)).clip(1)
    ranked_events = np.ceil(np.diff(spans)[:, 0] * _RANKED_PAIRS_PER_STEP / ranked_pairs)
    steps = cut(snapshots.start, config.events_per_step)
    streams = {
        "all": Stream(cut(every.start, config.events_per_step)),
        "labels": Stream(steps),
        "ranked": Stream(cut(snapshots.start, ranked_events)),
        # These two only supply messages and counts. No test edge is ever among them.
        "train": Stream(steps, _unless_all(roles == _TRAIN)),
        "known": Stream(steps, _unless_all(roles <= _VALIDATION)),
    }

    def exam(name: str, start: int) -> Exam:
        own = streams["ranked"].steps.of_snapshot(start)[1]
        part = Pass("ranked", own, f"ranked {name}", context="train")
        board = partial(SourceRankBoard, name, best_only=split)
        return Exam(part._replace(latest="known") if name == "test" else part, board)

    first_scored = 0 if split else protocol.first_test_step
    if first_scored is None:
        first_scored = int((1 - protocol.test_share) * (len(spans) - 1))
    if first_scored >= len(spans) - 1:
        raise DistgraphError(
            f"There are {len(spans) - 1} steps between snapshots, so none would be scored. Lower "
            "protocol.first_test_step, or raise protocol.test_share."
        )
    rounds = [
        Round(
            int(number),
            store.format_time(start),
            *steps.of_snapshot(start),
            [exam(name, start) for name in ranked if step >= first_scored],
        )
        for step, (start, number) in enumerate(zip(starts[1:-1], snapshots.number[1:], strict=True))
    ]

    counts = np.bincount(roles, minlength=_DROPPED + 1).tolist()
    scored = int(np.diff(spans[1 + first_scored :]).sum())
    facts = {
        "name": protocol.name,
        "train": counts[_TRAIN],
        "validation": counts[_VALIDATION],
        "test": counts[_TEST] if split else scored,
        "negatives": f"{rivals:,} random nodes a source" if rivals else "all nodes",
        "snapshot": snapshot,
        "snapshots": len(spans),
        "dropped_events": counts[_DROPPED],
        "sampled_snapshots": int((shares < 1).sum()),
    }
    scales = _scales(store, config, starts, spans)
    staged = steps.staged or streams["all"].steps.staged
    course = Course(store, config.model, scales, seed, most_pairs(config), streams, sources, staged)
    training = Pass("labels", range(len(steps.first_time)), "train", context="train")
    return Programme(
        course,
        training,
        Exam(training._replace(source="validation"), LossBoard),
        "mrr",
        [[Exam(Pass("all", range(len(streams["all"].steps.first_time))))]],
        {"protocol": facts},
        rounds,
    )


def _large_enough(
    snapshots: Snapshots, time: np.ndarray, protocol: str, snapshot: str
) -> tuple[Snapshots, np.ndarray]:
    """Also returns their first events and their ends, int64 [S, 2]."""
    first = np.searchsorted(time, snapshots.start)
    spans = np.column_stack([first, np.append(first[1:], len(time))])
    kept = np.diff(spans)[:, 0] >= _LEAST_EVENTS[protocol]
    if kept.sum() < 2:
        raise DistgraphError(
            f"protocol={protocol} needs two snapshots of {_LEAST_EVENTS[protocol]} events or more, "
            f"and model.snapshot={snapshot} gives {kept.sum()} among {len(kept)}. Choose another "
            "model.snapshot, or protocol=holdout."
        )
    return Snapshots(snapshots.start[kept], snapshots.number[kept]), spans[kept]


def _roles(events: int, spans: np.ndarray, generator: np.random.Generator | None) -> np.ndarray:
    roles = np.full(events, _DROPPED, np.int8)
    for first, end in spans:
        own = roles[first:end]
        own[:] = _TRAIN
        if generator is not None:
            train, validation = len(own) * 8 // 10, len(own) // 10
            own[train : train + validation], own[train + validation :] = _VALIDATION, _TEST
            generator.shuffle(own)
    return roles


def _unless_all(kept: np.ndarray) -> np.ndarray | None:
    return None if kept.all() else kept


def _source_count(index: TemporalIndex, labels: Labels, first: int, end: int) -> int:
    own = labels.roles[first:end] == labels.role
    ends = (index.src, index.dst) if labels.ways & RECEIVED else (index.src,)
    return len(np.unique([column[first:end][own] for column in ends]))


def _scales(store: Store, config: RunConfig, starts: np.ndarray, spans: np.ndarray) -> Scales:
    """Fit on the first snapshot, the only one that no score is about."""
    index, tick = store.index, store.manifest.time.seconds_per_tick
    scales = fit_scales(
        index, int(spans[0, 1]), store.node_features, tick, currency_of(store.manifest)
    )
    length = int(starts[1] - starts[0]) * tick
    longest = length * _LONGEST_AGE
    if config.model.roland.raw_edges:  # the reference scales time by the whole data set
        longest = int(index.time[-1] - index.time[0]) * tick
    # Codes go by first appearance, so values that come later can be given their columns now.
    vocabularies = [list(range(VALUES_PER_CATEGORY)) for _ in scales.vocabularies]
    return scales.model_copy(
        update={
            "vocabularies": vocabularies,
            "shortest_age": length * _SHORTEST_AGE,
            "longest_age": longest,
        }
    )
