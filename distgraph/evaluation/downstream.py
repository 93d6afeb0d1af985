"""LightGBM on what is known of labelled accounts (section 8 of the NEF-TGN paper)."""

from collections.abc import Callable
from typing import Any

import numpy as np

from distgraph.evaluation.boards import Total
from distgraph.evaluation.metrics import Metrics
from distgraph.evaluation.node_labels import class_metrics
from distgraph.evaluation.trees import fit_trees

_TREES = 200
_CALIBRATION_GROUPS = 10


class Classifier:
    def __init__(self, inputs: np.ndarray, labels: np.ndarray, classes: int, seed: int) -> None:
        kind: dict[str, Any] = {"objective": "multiclass", "num_class": classes}
        self._booster = fit_trees(
            inputs,
            labels,
            _TREES,
            learning_rate=0.05,
            # The default of 20 accounts to a leaf would let a small set grow no tree at all.
            min_data_in_leaf=min(20, max(1, len(labels) // 20)),
            seed=seed,
            **(kind if classes > 2 else {}),
        )
        self._classes = classes

    def probabilities(self, inputs: np.ndarray) -> np.ndarray:
        """Return float64 [n, classes]."""
        if not len(inputs):
            return np.empty((0, self._classes))
        found = self._booster.predict(inputs)
        return np.column_stack([1 - found, found]) if found.ndim == 1 else found


def folds_of(nodes: np.ndarray, labels: np.ndarray, count: int, seed: int) -> np.ndarray:
    """Deal accounts out class by class. An account with several labels stays in one fold."""
    accounts, place = np.unique(nodes, return_inverse=True)
    highest = np.zeros(len(accounts), np.int64)
    np.maximum.at(highest, place, labels)
    order = np.lexsort((np.random.default_rng(seed).random(len(accounts)), highest))
    return (np.argsort(order) % count)[place]


def cross_validate(
    inputs: np.ndarray,
    labels: np.ndarray,
    classes: int,
    folds: np.ndarray,
    seed: int,
    share: Callable[[int], slice],
    total: Total,
) -> tuple[Metrics, np.ndarray]:
    """Also returns each row's probabilities, from the classifier that did not see it.

    The trainers share the folds, so none waits longer than one fit and is taken for hung.
    """
    unseen, parts = np.zeros((len(labels), classes)), [folds == fold for fold in np.unique(folds)]
    for held in parts[share(len(parts))]:
        classifier = Classifier(inputs[~held], labels[~held], classes, seed)
        unseen[held] = classifier.probabilities(inputs[held])
    unseen = total(unseen)
    aucs = [class_metrics(unseen[held], labels[held])["auc"] for held in parts]
    aucs = [auc for auc in aucs if auc is not None]
    if len(aucs) < 2:
        return {"auc": None, "undefined": "too few folds hold two classes"}, unseen
    return {
        "auc": float(np.mean(aucs)),
        "auc_deviation": float(np.std(aucs, ddof=1)),
        "accuracy": float((unseen.argmax(1) == labels).mean()),
    }, unseen


def out_of_time(
    inputs: np.ndarray, labels: np.ndarray, classes: int, later: np.ndarray, seed: int
) -> Metrics:
    """Learn from the earlier labels, and score the `later` ones."""
    classifier = Classifier(inputs[~later], labels[~later], classes, seed)
    found, labels = classifier.probabilities(inputs[later]), labels[later]
    metrics = class_metrics(found, labels)
    del metrics["events"]
    if metrics["auc"] is None:
        return metrics
    present = np.unique(labels)[classes == 2 :]  # of two, the second is the one that matters
    return metrics | {
        "gini": 2 * metrics["auc"] - 1,
        "ks": float(np.mean([kolmogorov_smirnov(found[:, c], labels == c) for c in present])),
        "brier": float(np.mean([(found[:, c] - (labels == c)) ** 2 for c in present])),
        "calibration": (
            calibration(found[:, 1], labels == 1)
            if classes == 2
            else calibration(found.max(1), found.argmax(1) == labels)
        ),
    }


def kolmogorov_smirnov(scores: np.ndarray, positive: np.ndarray) -> float:
    """The widest gap between the two classes' distributions of scores."""
    shares = [
        np.searchsorted(np.sort(scores[own]), scores, side="right") / own.sum()
        for own in (positive, ~positive)
    ]
    return float(np.abs(shares[0] - shares[1]).max())


def calibration(scores: np.ndarray, happened: np.ndarray) -> list[Metrics]:
    """Compare predicted and observed rates in each tenth of the scores, lowest first."""
    groups = np.array_split(np.argsort(scores, kind="stable"), _CALIBRATION_GROUPS)
    return [
        {
            "predicted": float(scores[group].mean()),
            "observed": float(happened[group].mean()),
            "labels": len(group),
        }
        for group in groups
        if len(group)
    ]
