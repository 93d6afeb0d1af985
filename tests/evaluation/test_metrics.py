import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score, precision_recall_curve, roc_auc_score

from distgraph.evaluation.boards import PooledBoard, Scored, batch_average
from distgraph.evaluation.metrics import of_scores, precision_recall, reciprocal_ranks
from distgraph.sampling.candidates import HISTORICAL, NEGATIVE, POSITIVE, RANKED, Candidates

tied_scores = st.lists(st.integers(0, 6), min_size=1, max_size=30).map(np.array)


def by_sklearn(negatives, positives):
    labels = np.repeat([0, 1], [len(negatives), len(positives)])
    scores = np.concatenate([negatives, positives])
    return {"ap": average_precision_score(labels, scores), "auc": roc_auc_score(labels, scores)}


def pooled(*steps):
    """Each step is rows of (slot, dst, met, logit). Node 0 pays, and only node 7 is new."""
    board = PooledBoard("test", known=np.arange(10) != 7)
    for rows in steps:
        slot, dst, met, logits = map(np.array, zip(*rows, strict=True))
        event = (slot == POSITIVE).cumsum()
        board.add(Scored(Candidates(event, slot, 0 * dst, dst, met, met), logits, None))
    return board.summary(lambda tally: tally)


@given(tied_scores, tied_scores)
def test_ap_and_auc_match_scikit_learn(negatives, positives):
    expected = by_sklearn(negatives, positives) | {"events": len(positives)}
    assert of_scores(negatives, positives) == pytest.approx(expected)


@given(tied_scores, tied_scores)
def test_a_short_precision_recall_curve_is_whole_so_its_area_is_the_ap(negatives, positives):
    curve = precision_recall(*(np.bincount(part, minlength=7) for part in (negatives, positives)))
    area = np.diff(curve["recall"], prepend=0) @ curve["precision"]
    assert area == pytest.approx(by_sklearn(negatives, positives)["ap"], abs=1e-4)


def test_a_long_precision_recall_curve_keeps_a_hundred_of_scikit_learns_points():
    labels = np.random.default_rng(0).random(5000) < np.linspace(0, 1, 5000)
    curve = precision_recall(1 - labels, 0 + labels)
    precision, recall, _ = precision_recall_curve(labels, np.arange(5000))
    assert curve["recall"] == pytest.approx(np.arange(1, 101) / 100, abs=1e-3)
    assert set(zip(curve["recall"], curve["precision"], strict=True)) <= set(
        zip(recall.round(5), precision.round(5), strict=True)
    )


def test_ranks_one_two_and_four_give_seven_twelfths_singly_or_together():
    events = [
        [(POSITIVE, 1, False, score), *((RANKED + n, 2, False, n + 1.0) for n in range(4))]
        for score in (9.0, 3.5, 1.5)
    ]
    assert pooled(*events)["test"]["mrr"] == pytest.approx(7 / 12)
    assert pooled([row for event in events for row in event])["test"]["mrr"] == pytest.approx(
        7 / 12
    )


def test_a_constant_scorer_takes_the_middle_rank():
    assert reciprocal_ranks(np.zeros(1), np.zeros(9), np.zeros(9, int)) == [1 / 5.5]


def test_all_events_are_pooled_across_steps():
    negatives, positives = np.random.default_rng(0).normal([[0], [1]], 1, (2, 201))
    positives[-1] = -9
    rows = [
        row
        for low, high in zip(negatives, positives, strict=True)
        for row in ((POSITIVE, 1, False, high), (NEGATIVE, 2, False, low))
    ]
    expected = by_sklearn(negatives, positives) | {"events": 201}
    assert pooled(rows[:400], rows[400:])["test"] == pytest.approx(expected, abs=1e-4)
    averaged = (by_sklearn(negatives[:200], positives[:200])["ap"] + 0.5) / 2
    assert batch_average(negatives, positives)["ap"] == pytest.approx(averaged)


def test_each_slice_holds_its_own_events_and_negatives():
    metrics = pooled(
        [(POSITIVE, 1, True, 5.0), (NEGATIVE, 2, False, 0.0), (HISTORICAL, 3, True, 6.0)],
        [(POSITIVE, 7, False, 1.0), (NEGATIVE, 2, False, 2.0)],
        [(POSITIVE, 9, False, 4.0), (NEGATIVE, 1, True, 3.0)],
    )
    assert metrics["test"]["auc"] == pytest.approx(7 / 9)
    for name in ("test_historical", "test_new_nodes", "test_new_pairs"):
        assert (metrics[name]["events"], metrics[name]["auc"]) == (1, 0.0)
    assert metrics["baseline"]["auc"] == 0.5
    assert metrics["precision_recall"] == {
        "test": {"recall": [0.33333, 0.66667, 1], "precision": [1, 1, 0.6]},
        "baseline": {"recall": [0.33333, 1], "precision": [0.5, 0.5]},
    }


def test_a_set_without_positives_is_undefined_with_a_reason():
    metrics = pooled([(POSITIVE, 1, True, 5.0), (NEGATIVE, 2, False, 0.0)])["test_new_nodes"]
    assert metrics == {
        "ap": None,
        "auc": None,
        "events": 0,
        "undefined": "no event falls in this set",
    }
