from itertools import pairwise

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from distgraph.sampling.steps import cut_steps

times = st.lists(st.integers(-5, 12), min_size=1, max_size=60).map(sorted)


def plain_bounds(time, batch_size, window=None):
    bounds, room, last_window = [], 0, None
    for instant in sorted(set(time)):
        start, size = time.index(instant), time.count(instant)
        if size > room or (window and instant // window != last_window):
            bounds += range(start, start + size, batch_size)
            room = batch_size
        room, last_window = max(0, room - size), window and instant // window
    return [*bounds, len(time)]


@given(times, st.integers(1, 9), st.none() | st.integers(1, 5))
def test_steps_match_a_plain_packing_of_instants(time, batch_size, window):
    steps = cut_steps(np.array(time), batch_size, window=window)
    assert steps.bounds.tolist() == plain_bounds(time, batch_size, window)


@given(times, st.integers(1, 9))
def test_a_step_holds_whole_instants_or_part_of_one(time, batch_size):
    for start, stop in pairwise(cut_steps(np.array(time), batch_size).bounds):
        held = time[start:stop]
        assert 0 < len(held) <= batch_size
        assert len(set(held)) == 1 or all(held.count(t) == time.count(t) for t in held)


@given(times, st.integers(1, 9))
def test_later_events_move_no_earlier_start(time, batch_size):
    before = cut_steps(np.array(time), batch_size).bounds[:-1].tolist()
    after = cut_steps(np.array([*time, 20, 20, 21]), batch_size).bounds.tolist()
    assert after[: len(before)] == before


def test_no_step_crosses_a_split():
    steps = cut_steps(np.arange(10), 4, cuts=(5, 5))
    assert steps.bounds.tolist() == [0, 4, 5, 9, 10]
    assert steps.between(5, 10) == range(2, 4)
    assert not steps.between(5, 5)
