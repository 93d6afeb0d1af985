"""Learns accounts' labels from their embeddings and plain aggregates, and scores every account."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from distgraph.config.use import ClassifyConfig
from distgraph.evaluation.downstream import Classifier, cross_validate, folds_of, out_of_time
from distgraph.evaluation.metrics import Metrics
from distgraph.inference.accounts import known_accounts
from distgraph.inference.destination import Destination
from distgraph.inference.oracle import Oracle
from distgraph.memory.group import Group
from distgraph.sampling.accounts import AGGREGATES, aggregates
from distgraph.store.options import Side

_INPUTS = {
    "embeddings": slice(len(AGGREGATES), None),
    "aggregates": slice(len(AGGREGATES)),
    "both": slice(None),
}


@dataclass(frozen=True)
class AccountLabels:
    """n labels, in order of their dates."""

    node: np.ndarray  # int64 [n]
    label: np.ndarray  # int64 [n]: into the classes
    time: np.ndarray  # int64 [n]: its account is described by the events before this
    classes: list[str]
    dated: bool
    side: Side  # of a bipartite store

    def latest_of(self, nodes: np.ndarray) -> np.ndarray:
        """Return each node's latest label, as a place among the n, or -1 if it has none."""
        order, ascending = self._by_node
        at = np.searchsorted(ascending, nodes, side="right") - 1
        return np.where(ascending[at] == nodes, order[at], -1)

    @cached_property
    def _by_node(self) -> tuple[np.ndarray, np.ndarray]:
        order = np.argsort(self.node, kind="stable")
        return order, self.node[order]


def classify(
    oracle: Oracle, labels: AccountLabels, now: int, out: Destination, config: ClassifyConfig
) -> Metrics:
    parts = []
    for rows in oracle.trained.timeline.sittings(labels.time):
        oracle.engine.progress.advance("Embedding", rows.start, len(labels.node))
        oracle.advance_to(int(labels.time[rows.start]))
        parts.append(oracle.described(labels.node[rows], labels.time[rows]))
    inputs = _inputs(oracle, labels.node, labels.time, np.concatenate(parts))
    group = oracle.engine.group

    oracle.engine.progress.say(f"Fitting LightGBM on {len(inputs):,} labels")
    metrics, unseen = _compare(inputs, labels, config, group)
    classifier = None
    if group.leads:
        classifier = Classifier(inputs, labels.label, len(labels.classes), config.seed)

    oracle.advance_to(now)
    with out.opened(group.leads) as write:
        for accounts in known_accounts(oracle.trained.store, now, labels.side):
            nodes, times = accounts.node, np.full_like(accounts.node, now)
            embeddings = oracle.described(nodes, times)
            if classifier is not None:
                scores = classifier.probabilities(_inputs(oracle, nodes, times, embeddings))
                write({"node": accounts.ids} | _score_columns(nodes, scores, labels, unseen))
    return metrics


def _inputs(
    oracle: Oracle, nodes: np.ndarray, times: np.ndarray, embeddings: np.ndarray
) -> np.ndarray:
    index = oracle.index
    plain = aggregates(index.histories, index.numbers, nodes, times)
    # Trees see only order, and a logarithm keeps a sum of wei within float32.
    plain = (np.sign(plain) * np.log1p(np.abs(plain))).astype(np.float32)
    return np.hstack([plain, embeddings])


def _compare(
    inputs: np.ndarray, labels: AccountLabels, config: ClassifyConfig, group: Group
) -> tuple[Metrics, np.ndarray]:
    """Also returns the cross-validated probabilities from all inputs."""
    folds = folds_of(labels.node, labels.label, config.folds, config.seed)
    classes, metrics = len(labels.classes), {}
    for name, columns in _INPUTS.items():
        metrics[name], unseen = cross_validate(
            inputs[:, columns], labels.label, classes, folds, config.seed, group.share, group.total
        )
    if labels.dated:
        metrics["out_of_time"] = _out_of_time(inputs, labels, config)
    return metrics, unseen


def _out_of_time(inputs: np.ndarray, labels: AccountLabels, config: ClassifyConfig) -> Metrics:
    dates = np.unique(labels.time)
    if len(dates) < 2:
        return {"undefined": "all labels have one date"}
    first = max(dates[1], labels.time[int((1 - config.test_share) * len(labels.time))])
    later = labels.time >= first
    return {"from": int(first), "labels": int(later.sum())} | {
        name: out_of_time(inputs[:, columns], labels.label, len(labels.classes), later, config.seed)
        for name, columns in _INPUTS.items()
    }


def _score_columns(
    nodes: np.ndarray, scores: np.ndarray, labels: AccountLabels, unseen: np.ndarray
) -> dict[str, Any]:
    latest = labels.latest_of(nodes)
    labelled = latest >= 0
    if not labels.dated:  # the classifier has seen these very inputs with their answers
        scores[labelled] = unseen[latest[labelled]]
    names = pa.array(labels.classes)
    columns = {"label": names.take(pa.array(labels.label[latest], mask=~labelled))}
    if len(labels.classes) == 2:
        return {"score": scores[:, 1]} | columns
    columns = {"predicted": names.take(scores.argmax(1)), "score": scores.max(1)} | columns
    return columns | {f"score_{name}": scores[:, at] for at, name in enumerate(labels.classes)}
