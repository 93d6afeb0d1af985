"""Dynamic node classification: an MLP on the frozen embedding of each event's source."""

import copy

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from distgraph.evaluation.boards import Scored, Total
from distgraph.evaluation.metrics import Metrics, of_scores
from distgraph.seeding import seeded

_BATCH, _LEARNING_RATE, _DROPOUT, _MOST_EPOCHS, _PATIENCE = 200, 5e-4, 0.1, 100, 5
_MOST_EVENTS = 1_000_000


class LabelBoard:
    """Keeps the embeddings of the labelled events, or of a seeded sample of a million."""

    def __init__(
        self, labels: np.ndarray, new_source: np.ndarray, cuts: tuple[int, int], seed: int
    ) -> None:
        """labels: int [E], -1 if blank. new_source: bool [E], for sources absent from training."""
        self._events = np.flatnonzero(labels >= 0)
        if len(self._events) > _MOST_EVENTS:
            sample = np.random.default_rng(seed).choice(self._events, _MOST_EVENTS, replace=False)
            self._events = np.sort(sample)
        self._labels, self._new_source = labels[self._events], new_source[self._events]
        self._cuts, self._seed = np.searchsorted(self._events, cuts).tolist(), seed
        self._embeddings = np.empty((0, 0), np.float32)

    def add(self, scored: Scored) -> None:
        embeddings, event = scored.src_embeddings(), scored.pairs.event
        if len(self._embeddings) != len(self._events):
            self._embeddings = np.zeros((len(self._events), embeddings.shape[1]), np.float32)
        if len(self._events):
            row = np.searchsorted(self._events, event).clip(max=len(self._events) - 1)
            labelled = self._events[row] == event
            self._embeddings[row[labelled]] = embeddings[labelled]

    def summary(self, total: Total) -> dict[str, Metrics]:
        train_end, validation_end = self._cuts
        if len(np.unique(self._labels[:train_end])) < 2:
            return _undefined("the training events have fewer than two classes")
        if not self._embeddings.size:
            return _undefined("the model has no embeddings")
        inputs = torch.from_numpy(total(self._embeddings))
        known = inputs[:train_end]
        inputs = (inputs - known.mean(0)) / known.std(0).clamp(min=1e-6)
        with seeded(self._seed):
            odds = _fit(inputs, self._labels, train_end, validation_end)

        test = np.arange(len(odds)) >= validation_end
        sets = {
            "validation_labels": slice(train_end, validation_end),
            "test_labels": test,
            "test_labels_new_nodes": test & self._new_source,
        }
        return {key: class_metrics(odds[rows], self._labels[rows]) for key, rows in sets.items()}


def _undefined(reason: str) -> dict[str, Metrics]:
    return {"test_labels": {"auc": None, "events": 0, "undefined": reason}}


def class_metrics(log_odds: np.ndarray, labels: np.ndarray) -> Metrics:
    """AUC is the mean over the classes present, each against the rest."""
    present = np.unique(labels)
    if len(present) < 2:
        reason = "this set has fewer than two classes"
        return {"auc": None, "accuracy": None, "events": len(labels), "undefined": reason}
    aucs = [of_scores(log_odds[labels != c, c], log_odds[labels == c, c])["auc"] for c in present]
    accuracy = float((log_odds.argmax(1) == labels).mean())
    return {"auc": float(np.mean(aucs)), "accuracy": accuracy, "events": len(labels)}


def _fit(inputs: Tensor, labels: np.ndarray, train_end: int, validation_end: int) -> np.ndarray:
    """Return every event's log odds of each class, from the epoch that validates best."""
    targets, validation = torch.tensor(labels, dtype=torch.long), slice(train_end, validation_end)
    shares = (1 + torch.bincount(targets[:train_end], minlength=int(labels.max()) + 1)) / train_end
    output = nn.Linear(10, len(shares))
    # Otherwise, with a rare class, the first epochs spend the hidden units on learning its rarity.
    output.bias.data = shares.log()
    classifier = nn.Sequential(
        *(nn.Linear(inputs.shape[1], 80), nn.ReLU(), nn.Dropout(_DROPOUT)),
        *(nn.Linear(80, 10), nn.ReLU(), nn.Dropout(_DROPOUT)),
        output,
    )
    adam = torch.optim.Adam(classifier.parameters(), _LEARNING_RATE, fused=True)
    best, best_auc, best_epoch = classifier, -1.0, 0
    for epoch in range(_MOST_EPOCHS):
        classifier.train()
        for batch in torch.randperm(train_end).split(_BATCH):
            adam.zero_grad()
            F.cross_entropy(classifier(inputs[batch]), targets[batch]).backward()
            adam.step()
        auc = class_metrics(_log_odds(classifier, inputs[validation]), labels[validation])["auc"]
        if auc is None:
            continue  # nothing to choose by, so the last epoch stands
        if auc > best_auc:
            best, best_auc, best_epoch = copy.deepcopy(classifier), auc, epoch
        elif epoch - best_epoch >= _PATIENCE:
            break
    return _log_odds(best, inputs)


@torch.no_grad()
def _log_odds(classifier: nn.Module, inputs: Tensor) -> np.ndarray:
    # Double precision keeps rare classes apart where the common one's probability rounds to 1.
    return classifier.eval()(inputs).double().softmax(1).logit(1e-15).numpy()
