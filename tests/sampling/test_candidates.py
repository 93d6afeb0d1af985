import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from distgraph.sampling.candidates import (
    HISTORICAL,
    NEGATIVE,
    POSITIVE,
    RANKED,
    EvaluationCandidates,
    TrainingCandidates,
)
from distgraph.sampling.meetings import NEVER, last_payment
from distgraph.sampling.negatives import RANDOM, draw_negatives
from distgraph.sampling.neighbours import NO_NODE
from distgraph.sampling.random import below, fold
from graphs import index_of, random_events, streams

nodes, times = st.integers(0, 5), st.integers(0, 13)


@given(streams, nodes, nodes, times, times)
def test_last_payment_matches_a_scan(events, src, dst, since, length):
    paid = [t for u, v, t in events if (u, v) == (src, dst) and since <= t < since + length]
    found = last_payment(index_of(events).histories, src, dst, since, since + length)
    assert found == max(paid, default=NEVER)


@given(streams)
def test_random_negatives_match_a_plain_draw(events):
    index, event = index_of(events), np.arange(len(events))
    pool, stream = index.destinations, (index.src, index.dst, index.time)
    slot, kind = np.full_like(event, NEGATIVE), np.full_like(event, RANDOM)
    _, dst = draw_negatives(index.histories, stream, pool, event, slot, kind, 9)
    for number, (src, _, time) in enumerate(events):
        key = fold(fold(9, number), NEGATIVE)
        tries = (pool[below(fold(key, attempt), len(pool))] for attempt in range(32))
        assert dst[number] == next((v for v in tries if (src, v, time) not in events), NO_NODE)


@given(streams)
def test_evaluation_candidates_are_what_their_slots_say(events):
    source = EvaluationCandidates(0, len(events), True, ranked_share=0.5, ranked_negatives=3)
    pairs = source.draw(index_of(events), 0, len(events), 0)
    assert pairs.event[pairs.slot == POSITIVE].tolist() == list(range(len(events)))
    for event, slot, src, dst, banked, met in zip(*pairs, strict=True):
        now = events[event][2]
        past = {(u, v) for u, v, t in events if t < now}
        assert src == events[event][0]
        assert ((src, dst, now) in events) == (slot == POSITIVE)
        assert banked == ((src, dst) in past)
        assert met == ((src, dst) in past or (dst, src) in past)
        assert banked or slot != HISTORICAL


@given(streams)
def test_historical_training_negatives_are_past_pairs_that_do_not_recur_now(events):
    pairs = TrainingCandidates(0, len(events), 1.0).draw(index_of(events), 0, len(events), 1)
    for event, _, src, dst in zip(*pairs.take(pairs.slot == NEGATIVE)[:4], strict=True):
        times = [t for u, v, t in events if (u, v) == (src, dst)]
        assert min(times) < events[event][2]
        assert events[event][2] not in times


def test_a_loyal_payer_gets_its_rare_recipients_as_historical_negatives():
    events = [(0, 2, 0), (0, 3, 1), *((0, 1, t) if t % 2 else (4, 0, t) for t in range(2, 600))]
    pairs = EvaluationCandidates(0, len(events), True).draw(index_of(events), 200, 600, 0)
    historical = pairs.take(pairs.slot == HISTORICAL)
    assert historical.event.tolist() == list(range(201, 600, 2))
    assert np.bincount(historical.dst).tolist() == pytest.approx([0, 0, 100, 100], rel=0.25)


def test_two_recipients_at_one_instant_are_not_each_others_negatives():
    index = index_of([(4, 3, 0), (0, 1, 5), (0, 2, 5)])
    pairs = EvaluationCandidates(0, 3, ranked_share=1, ranked_negatives=50).draw(index, 1, 3, 0)
    assert set(pairs.dst[pairs.slot != POSITIVE]) == {3}
    assert (pairs.slot >= RANKED).sum() == 100


def test_negatives_cover_the_pool_evenly_and_stop_at_its_end():
    events = [(0, 1 + min(n, 3), n) for n in range(4)] + [(0, 0, n) for n in range(4, 6000)]
    pairs = TrainingCandidates(0, 3, 0.0).draw(index_of(events), 4, 6000, 1)
    shares = np.bincount(pairs.dst[pairs.slot == NEGATIVE], minlength=6) / 5996
    np.testing.assert_allclose(shares, [0, 1 / 3, 1 / 3, 1 / 3, 0, 0], atol=0.02)


def test_negatives_follow_the_event_and_epoch_and_not_the_batch():
    index, source = index_of(random_events(100, 50), 50), TrainingCandidates(0, 100, 0.2)
    whole = source.draw(index, 0, 100, 1)
    assert source.draw(index, 30, 60, 1).dst.tolist() == whole.of_events(30, 60).dst.tolist()
    assert source.draw(index, 0, 100, 2).dst.tolist() != whole.dst.tolist()
