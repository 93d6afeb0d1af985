"""A score at time t may use only events strictly before t."""

import numpy as np
import pytest

import distgraph
from graphs import SMALL, file_of, random_events, scores_of, store_of

PAST = random_events(60, 8, instants=30)
EVERYONE = [(node, (node + 1) % 8, -1) for node in range(8)]  # so that all stores number alike


def assert_same(left, right):
    np.testing.assert_allclose(left, right, atol=1e-5)


@pytest.mark.parametrize("batch_size", [1, 3])
def test_a_score_ignores_the_rest_of_its_instant(tmp_path, variant, batch_size):
    options = variant | {"train.batch_size": batch_size}
    touching, apart = [(0, 1, 50), (1, 2, 50), (2, 0, 50)] * 2, [(6, 7, 50)] * 6
    scores = [
        scores_of(store_of(tmp_path, [*EVERYONE, *PAST, *tied, (0, 1, 50), (2, 0, 51)]), options, 8)
        for tied in (touching, apart)
    ]
    assert_same(scores[0][-2], scores[1][-2])
    assert abs(scores[0][-1] - scores[1][-1]) > 1e-5  # the next instant does see it


def test_an_instant_in_many_steps_leaves_the_memory_of_one_step(tmp_path, variant):
    events = [(src, dst, at // 20) for at, (src, dst, _) in enumerate(random_events(80, 8))]
    store = store_of(tmp_path, events)
    whole, in_parts = (scores_of(store, variant | {"train.batch_size": n}, 40) for n in (20, 3))
    assert_same(whole, in_parts)


def test_later_events_change_no_earlier_score(tmp_path, variant):
    scores = []
    for seed in (1, 2):
        future = [(src, dst, 30 + time) for src, dst, time in random_events(20, 8, seed, 5)]
        amounts = [*range(68), *np.random.default_rng(seed).integers(999, size=20)]
        store = store_of(tmp_path, EVERYONE + PAST + future, amount=amounts)
        scores.append(scores_of(store, variant | {"train.batch_size": 25}, 8))
    assert_same(scores[0][:68], scores[1][:68])


def test_an_amount_changes_later_scores_and_never_its_own(tmp_path, variant):
    events = [*EVERYONE, (0, 1, 5), (0, 1, 6), (0, 1, 7)]
    small, large = (
        scores_of(
            store_of(tmp_path, events, amount=[0, -12.5, 1e24, 3, 4, 5, 6, 7, amount, 1, 1]),
            variant | {"train.batch_size": 1},
            fit_on=8,
        )
        for amount in (2.0, 1e20)
    )
    assert_same(small[:9], large[:9])
    assert np.isfinite(large).all()
    assert abs(small[9] - large[9]) > 1e-5


def test_a_pair_scores_the_same_as_a_positive_and_as_a_negative(tmp_path, variant):
    scores = []
    for real, other in (((0, 1), (2, 3)), ((2, 3), (0, 1))):
        store = store_of(tmp_path, [*EVERYONE, *PAST, (*real, 40)])
        pairs = [
            (at, 0, *pair)
            for at, pair in enumerate(zip(store.index.src, store.index.dst, strict=True))
        ]
        scores.append(scores_of(store, variant, 8, [*pairs, (68, 1, *other)])[-2:])
    assert_same(scores[0], scores[1][::-1])
    assert abs(scores[0][0] - scores[0][1]) > 1e-5


def test_later_amounts_and_types_change_no_scaler_or_training_loss(tmp_path):
    runs = []
    for factor, late_type in ((1, "a"), (1000, "new")):
        amounts = [(1 + n) * (factor if n >= 80 else 1) for n in range(100)]
        types = ["a", "b"] * 40 + [late_type] * 20
        path = file_of(tmp_path, random_events(100, 8), amount=amounts, type=types)
        runs.append(tmp_path / f"run-{factor}")
        options = {"data.path": path, "train.epochs": 2, "train.batch_size": 10}
        distgraph.train(SMALL | options, out=runs[-1], quiet=True)
    for name in ("losses.csv", "versions/1/scales.json"):
        assert (runs[0] / name).read_text() == (runs[1] / name).read_text()


@pytest.mark.parametrize("protocol", ["holdout", "dyglib"])
@pytest.mark.parametrize("instants", [None, 40])
def test_random_events_cannot_be_predicted(tmp_path, protocol, instants):
    path = file_of(tmp_path, random_events(5000, 300, instants=instants))
    options = {"data.path": path, "protocol": protocol, "train.epochs": 4, "train.batch_size": 100}
    metrics = distgraph.train(options, out=tmp_path / "run", quiet=True)
    assert metrics["test"]["auc"] == pytest.approx(0.5, abs=0.055)  # three standard errors
