"""ROLAND's protocols: each snapshot is scored, and only then learnt from.

`live` splits every snapshot's edges 80/10/10. `fixed` splits none, and scores the last snapshots.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from distgraph.config.run import ProtocolOptions, RunConfig
from distgraph.errors import DistgraphError
from distgraph.evaluation.metrics import Metrics
from distgraph.evaluation.programme import Exam, Programme, Round, most_pairs
from distgraph.evaluation.rank_boards import LossBoard, SourceRankBoard
from distgraph.evaluation.snapshot_scales import snapshot_scales
from distgraph.evaluation.snapshot_splits import (
    DROPPED,
    TEST,
    TRAIN,
    VALIDATION,
    SnapshotSplits,
    split_snapshots,
)
from distgraph.sampling.candidates import CandidateSource
from distgraph.sampling.course import ALL, Course, Pass, Stream
from distgraph.sampling.snapshot_candidates import Labels, Nodes, SnapshotEdges, SnapshotRanking
from distgraph.sampling.snapshots import snapshot_steps
from distgraph.sampling.steps import Steps
from distgraph.store.index import RECEIVED, SENT, TemporalIndex
from distgraph.store.store import Store

_ROLES = {"train": TRAIN, "validation": VALIDATION, "test": TEST}
_MESSAGES = {"validation": "train", "test": "known"}  # the stream that each split is scored from
_RANKED_PAIRS_PER_STEP = 1 << 16


def live(store: Store, config: RunConfig, wide_scales: bool) -> Programme:
    splits = split_snapshots(store, config)
    ranking = _ranking(store.index, config, splits)
    streams = _streams(store.index.time, config, splits, ranking)
    course = Course(
        store,
        config.model,
        snapshot_scales(store, config, splits, wide_scales),
        config.seed,
        most_pairs(config),
        streams,
        _sources(Nodes.of(store.index, store.manifest.bipartite), config, splits, ranking),
        staged=streams["labels"].steps.staged or streams[ALL].steps.staged,
    )
    first_scored = _first_scored(config.protocol, splits)
    rounds = [
        Round(
            int(number),
            store.format_time(start),
            *streams["labels"].steps.of_snapshot(start),
            _exams(config.protocol, streams["ranked"].steps, start) if at >= first_scored else [],
        )
        for at, (start, number) in enumerate(zip(*splits.used, strict=True))
        if at  # the first has no snapshot before it to be scored from
    ]
    training = Pass("labels", streams["labels"].steps.all, "train", context="train")
    return Programme(
        course,
        training,
        Exam(training._replace(source="validation"), LossBoard),
        criterion="mrr",
        closing=[[Exam(Pass(ALL, streams[ALL].steps.all))]],
        facts={"protocol": _facts(store, config.protocol, splits, ranking, first_scored)},
        rounds=rounds,
    )


class _Ranking(NamedTuple):
    rivals: int | None  # for each source; None is every node
    shares: np.ndarray  # float64 [S]: of each snapshot's sources that are ranked
    events_per_step: np.ndarray  # [S]: so many bring a step's worth of pairs


def _ranking(index: TemporalIndex, config: RunConfig, splits: SnapshotSplits) -> _Ranking:
    rivals = config.eval.ranked_negatives if config.protocol.name == "live" else None
    tested = _labels("test", config.protocol, splits)
    sources = np.array([_source_count(index, tested, *span) for span in splits.spans])
    shares = np.minimum(1, config.eval.ranked_events / sources.clip(1))
    pairs = (sources * shares * (rivals or index.node_count)).clip(1)
    return _Ranking(rivals, shares, np.ceil(splits.sizes * _RANKED_PAIRS_PER_STEP / pairs))


def _streams(
    time: np.ndarray, config: RunConfig, splits: SnapshotSplits, ranking: _Ranking
) -> dict[str, Stream]:
    steps = snapshot_steps(time, splits.used.start, config.events_per_step)
    return {
        ALL: Stream(snapshot_steps(time, splits.every.start, config.events_per_step)),
        "labels": Stream(steps),
        "ranked": Stream(snapshot_steps(time, splits.used.start, ranking.events_per_step)),
        # These two only supply messages and counts. No test edge is ever among them.
        "train": Stream(steps, _unless_all(splits.roles == TRAIN)),
        "known": Stream(steps, _unless_all(splits.roles <= VALIDATION)),
    }


def _sources(
    nodes: Nodes, config: RunConfig, splits: SnapshotSplits, ranking: _Ranking
) -> dict[str, CandidateSource]:
    train, starts, seed = config.train, splits.starts, config.seed
    sources: dict[str, CandidateSource] = {}
    for name in ("train", "validation"):
        labels = _labels(name, config.protocol, splits)
        sources[name] = SnapshotEdges(
            nodes, labels, starts, seed, train.negatives, train.any_source
        )
    for name in _ranked_splits(config.protocol):
        labels = _labels(name, config.protocol, splits)
        sources[f"ranked {name}"] = SnapshotRanking(
            nodes, labels, starts, seed, ranking.rivals, ranking.shares
        )
    return sources


def _exams(protocol: ProtocolOptions, steps: Steps, start: int) -> list[Exam]:
    own = steps.of_snapshot(start)[1]
    return [
        Exam(
            Pass("ranked", own, f"ranked {name}", context="train", latest=_MESSAGES[name]),
            partial(SourceRankBoard, name, best_only=protocol.name == "live"),
        )
        for name in _ranked_splits(protocol)
    ]


def _labels(split: str, protocol: ProtocolOptions, splits: SnapshotSplits) -> Labels:
    """Under `fixed` every edge is in every split."""
    role = _ROLES[split] if protocol.name == "live" else TRAIN
    return Labels(splits.roles, role, SENT | RECEIVED if protocol.both_ways else SENT)


def _ranked_splits(protocol: ProtocolOptions) -> list[str]:
    return ["validation", "test"] if protocol.rank_validation else ["test"]


def _first_scored(protocol: ProtocolOptions, splits: SnapshotSplits) -> int:
    """Return the first snapshot to score, from 0. A step leads from one snapshot to the next."""
    steps = len(splits.spans) - 1
    first_step = 0 if protocol.name == "live" else protocol.first_test_step
    if first_step is None:
        first_step = int((1 - protocol.test_share) * steps)
    if first_step >= steps:
        raise DistgraphError(
            f"There are {steps} steps between snapshots, so none would be scored. Lower "
            "protocol.first_test_step, or raise protocol.test_share."
        )
    return first_step + 1


def _facts(
    store: Store,
    protocol: ProtocolOptions,
    splits: SnapshotSplits,
    ranking: _Ranking,
    first_scored: int,
) -> Metrics:
    counts = np.bincount(splits.roles, minlength=DROPPED + 1).tolist()
    kind = "recipients" if store.manifest.bipartite else "nodes"
    return {
        "name": protocol.name,
        "train": counts[TRAIN],
        "validation": counts[VALIDATION],
        "test": counts[TEST] if protocol.name == "live" else int(splits.sizes[first_scored:].sum()),
        "negatives": f"{ranking.rivals:,} random {kind} a source"
        if ranking.rivals
        else f"all {kind}",
        "snapshot": splits.rule,
        "snapshots": len(splits.spans),
        "dropped_events": counts[DROPPED],
        "sampled_snapshots": int((ranking.shares < 1).sum()),
    }


def _unless_all(kept: np.ndarray) -> np.ndarray | None:
    return None if kept.all() else kept


def _source_count(index: TemporalIndex, labels: Labels, first: int, end: int) -> int:
    own = labels.roles[first:end] == labels.role
    ends = (index.src, index.dst) if labels.ways & RECEIVED else (index.src,)
    return len(np.unique([column[first:end][own] for column in ends]))
