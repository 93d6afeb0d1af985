import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from distgraph.sampling.distinct import distinct
from distgraph.sampling.routes import distinct_by_owner, routes

ids = st.lists(st.integers(0, 20) | st.integers(2**33, 2**33 + 5), max_size=30)


@given(st.lists(st.tuples(st.integers(-3, 3), st.integers(0, 3)), max_size=50))
def test_distinct_matches_a_dictionary(items):
    first, place = distinct(*np.array(items, np.int64).reshape(-1, 2).T.copy())
    expected = list(dict.fromkeys(items))
    assert first.tolist() == [items.index(item) for item in expected]
    assert place.tolist() == [expected.index(item) for item in items]


@given(st.lists(ids, min_size=1, max_size=4))
def test_a_simulated_all_to_all_brings_each_trainer_the_rows_it_asked_for(asked):
    trainers = len(asked)
    wanted, places = zip(
        *(distinct_by_owner(np.array(own, np.int64), trainers) for own in asked), strict=True
    )
    planned = routes(wanted)
    sent = [
        np.split(route.rows * trainers + owner, np.cumsum(route.served)[:-1])
        for owner, route in enumerate(planned)
    ]
    for rank, route in enumerate(planned):
        assert [len(parts[rank]) for parts in sent] == route.wanted
        arrived = np.concatenate([parts[rank] for parts in sent])
        assert len(arrived) == len(set(asked[rank]))
        assert arrived[places[rank]].tolist() == asked[rank]
