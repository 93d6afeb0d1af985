from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from distgraph.cluster.local import local_engine
from distgraph.evaluation.programme import Exam
from distgraph.evaluation.protocols import draw_up
from distgraph.memory.table import NEVER_UPDATED, RowTable
from distgraph.progress import SILENT
from distgraph.sampling.planners import planner_for
from graphs import Recorder, all_rows, config_of, engine_of, plans_of, random_events, store_of

CPU = torch.device("cpu")
writes = st.lists(st.tuples(st.integers(0, 6), st.sets(st.integers(0, 3))), max_size=20)


@given(writes, st.sampled_from(["host", "disk"]))
def test_a_reader_takes_the_newest_row_older_than_its_step(steps, placement):
    table, log = RowTable(4, {"value": 1}, True, placement, CPU), []
    for number, (time, written) in enumerate(sorted(steps, key=lambda step: step[0]), 1):
        expected = [
            max((n for t, n, rows in log if t < time and row in rows), default=0)
            for row in range(4)
        ]
        assert table.read("value", torch.arange(4), time).flatten().tolist() == expected
        rows = torch.tensor(sorted(written), dtype=torch.long)
        values = torch.full((len(rows), 1), float(number))
        table.write({"value": values}, rows, torch.full_like(rows, time), time)
        log.append((time, number, written))


def test_a_node_that_receives_sends_and_receives_in_one_step_ends_at_its_last_event(tmp_path):
    store = store_of(tmp_path, [("A", "B", 5), ("B", "C", 6), ("A", "B", 7), ("D", "E", 9)])
    with engine_of(store, {"protocol.validation_share": 0.1}) as engine:
        assert len(engine.programme.training.steps) == 1
        engine.replay([Exam(engine.programme.training)], "")
        updated = engine.memory.table.updated(torch.arange(5), 99).tolist()
    assert updated == [7, 7, 6, NEVER_UPDATED, NEVER_UPDATED]


def test_a_step_moves_as_many_rows_in_a_graph_of_a_million_nodes_as_in_one_of_ten_thousand(
    tmp_path,
):
    moved = []
    for nodes in (10_000, 1_000_000):
        later = [(node, node + 1, 1000 + node) for node in range(100, nodes, 2)]
        store = store_of(tmp_path, random_events(600, 100) + later)
        config = config_of({"protocol.validation_from": 1000})
        programme = draw_up(store, config)
        third_step = programme.training._replace(steps=range(2, 3), epoch=1)
        (plan,) = planner_for(programme.course, 1).chunk(third_step)[0].plans
        routes = [*plan.exchange.reads.values(), plan.exchange.write]
        moved.append([len(route.rows) for route in routes])
        assert programme.course.index.node_count == nodes
    assert moved[0] == moved[1]
    assert 0 < max(moved[0]) <= 100


def test_training_recomputes_the_state_that_was_stored(tmp_path, variant):
    """The pending row and its gathered events must give back exactly the current row."""
    store = store_of(tmp_path, random_events(120, 10, instants=15), amount=range(120))
    with engine_of(store, variant | {"train.batch_size": 9}) as engine:
        model, recomputed = engine.model, 0
        for plan in plans_of(engine, engine.programme.training._replace(epoch=1)):
            rows = engine.memory.pull(plan.exchange)
            stored = engine.memory.table.read(
                "current", plan.exchange.reads["pending"].rows, plan.exchange.time
            )
            torch.testing.assert_close(model.update(rows["pending"], plan.pending), stored)
            engine.memory.push(plan.exchange, model(plan, rows).rows)
            recomputed += len(stored)
    assert recomputed > 50


@pytest.mark.parametrize("placement", ["host", "disk"])
def test_forgetting_leaves_memory_as_it_began(tmp_path, placement):
    store = store_of(tmp_path, random_events(50, 6))
    with engine_of(store, {"memory.placement": placement}) as engine:
        engine.replay([Exam(engine.programme.training)], "")
        assert all_rows(engine.memory.table, "current").any()
        engine.forget()
        assert not any(all_rows(engine.memory.table, name).any() for name in ("current", "pending"))
        assert np.all(engine.memory.table.updated(torch.arange(6), 99).numpy() == NEVER_UPDATED)


def test_a_step_with_many_pairs_is_scored_in_bounded_turns_to_the_same_scores(tmp_path, variant):
    store = store_of(tmp_path, random_events(300, 20, instants=100))
    config = config_of(variant | {"train.batch_size": 10, "eval.ranked_negatives": 12})
    programme, scores, sizes = draw_up(store, config), [], []
    for most_pairs in (40, 9999):
        course, recorder = replace(programme.course, most_pairs=most_pairs), Recorder()
        with local_engine(config, replace(programme, course=course), SILENT) as engine:
            engine.replay([Exam(programme.closing[0][-1].part, lambda board=recorder: board)], "")
        scores.append(np.concatenate([scored.logits for scored in recorder.scored]))
        sizes.append(max(len(scored.logits) for scored in recorder.scored))
    assert sizes[0] <= 40 + 15 < sizes[1]
    np.testing.assert_allclose(*scores, atol=1e-5)
