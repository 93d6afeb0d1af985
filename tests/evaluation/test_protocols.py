import random

import numpy as np
import pytest

import distgraph
from distgraph.evaluation.protocols import draw_up
from distgraph.evaluation.splits import split_cuts
from distgraph.sampling.candidates import HISTORICAL, NEGATIVE
from distgraph.sampling.course import ALL
from distgraph.sampling.planners import planner_for
from graphs import SMALL, config_of, file_of, habitual_events, random_events, store_of

EVENTS = random_events(3000, 120, instants=900)


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return store_of(tmp_path_factory.mktemp("protocols"), EVENTS)


def stream_of(programme, name):
    kept = programme.course.streams[name].kept
    return [event for event, keep in zip(EVENTS, kept, strict=True) if keep]


def listed(store, programme, exam, slot):
    """An exam's pairs in one slot, as (event, src, dst, banked) in the file's own ids."""
    pairs = programme.course.sources[exam.part.source].pairs
    pairs = pairs.take(pairs.slot == slot)
    src, dst = (list(map(int, store.account_ids(nodes))) for nodes in (pairs.src, pairs.dst))
    return list(zip(pairs.event.tolist(), src, dst, pairs.banked.tolist(), strict=True))


def test_an_instant_at_a_split_falls_wholly_on_one_side(tmp_path):
    times = [*range(75), *[75] * 10, *range(76, 91)]
    store = store_of(tmp_path, [(0, 1, time) for time in times])
    assert split_cuts(store, config_of().protocol) == (85, 90)


def test_splits_can_be_given_as_dates(tmp_path):
    store = store_of(tmp_path, [(0, 1, f"2024-03-{day:02}") for day in range(1, 21)])
    dates = {"protocol.validation_from": "2024-03-11", "protocol.test_from": "2024-03-16"}
    assert split_cuts(store, config_of(dates).protocol) == (10, 15)
    with pytest.raises(distgraph.DistgraphError, match="from 2024-03-01"):
        split_cuts(store, config_of({"protocol.validation_from": "2020-01-01"}).protocol)


def test_an_empty_test_is_reported_as_undefined(tmp_path):
    path = file_of(tmp_path, [(n % 5, n % 7, min(n, 10)) for n in range(50)])
    options = {"data.path": path, "train.epochs": 2}
    metrics = distgraph.train(SMALL | options, out=tmp_path / "run", quiet=True)
    assert metrics["test"]["ap"] is None
    assert metrics["test"]["undefined"] == "no event falls in this set"


def test_dyglib_splits_and_draws_as_its_description_says(store):
    programme = draw_up(store, config_of({"protocol": "dyglib"}))
    first, second = np.quantile([time for *_, time in EVENTS], [0.7, 0.85])
    later = sorted({node for *nodes, time in EVENTS if time > first for node in nodes})
    held_out = set(random.Random(2020).sample(later, 12))
    train = [event for event in EVENTS if event[2] <= first and not held_out & set(event[:2])]
    test = [event for event in EVENTS if event[2] > second]
    seen = {node for event in train for node in event[:2]}
    sizes = programme.facts["protocol"]
    assert stream_of(programme, "main")[: sizes["train"]] == train
    assert sizes["test"] == len(test)
    assert sizes["new_node_test"] == sum(not seen >= set(event[:2]) for event in test) > 0

    generator, pool, expected = np.random.RandomState(2), sorted({e[1] for e in EVENTS}), []
    for start in range(0, len(test), 200):
        size = len(test[start : start + 200])
        generator.randint(0, len({e[0] for e in EVENTS}), size)
        expected += [pool[at] for at in generator.randint(0, len(pool), size)]
    assert [
        dst for _, _, dst, _ in listed(store, programme, programme.closing[0][-1], NEGATIVE)
    ] == expected


def test_dyglibs_test_walks_through_every_earlier_event_for_its_messages(store):
    options = {"model": "nef_tgn_paper", "protocol": "dyglib", "model.nef.decay": 0}
    programme = draw_up(store, config_of(options))
    planner, test = planner_for(programme.course, 1), programme.closing[0][-1].part

    def ages(part):
        plan = planner.chunk(part._replace(source=None))[0].plans[0]
        return plan.writes.messages.walks.walks.hops.age

    # Under no mask, the same events of the test have the same walks.
    unmasked = programme.course.streams[ALL].steps.between(programme.cuts[1], len(EVENTS))
    assert np.array_equal(ages(test), ages(test._replace(stream=ALL, steps=unmasked)))


def test_dyglibs_historical_negatives_and_edgebank_go_by_batches(store):
    programme = draw_up(store, config_of({"protocol": "dyglib"}))
    events, quantile = (
        stream_of(programme, "main"),
        programme.facts["protocol"]["edgebank_quantile"],
    )
    negatives = listed(store, programme, programme.closing[0][-1], HISTORICAL)
    assert len(negatives) == programme.facts["protocol"]["test"]
    for start in range(0, len(negatives), 200):
        batch = negatives[start : start + 200]
        first, last = events[batch[0][0]][2], events[batch[-1][0]][2]
        pairs = {(src, dst) for _, src, dst, _ in batch}
        assert len(pairs) == len(batch)
        assert pairs <= {(u, v) for u, v, t in EVENTS if t <= first}
        assert not pairs & {(u, v) for u, v, t in EVENTS if first <= t <= last}
        since = np.quantile([t for *_, t in events if t < first], quantile)
        bank = {(u, v) for u, v, t in events if since <= t < first}
        assert all(banked == ((src, dst) in bank) for _, src, dst, banked in batch)


@pytest.mark.parametrize("inductive", [False, True])
def test_the_papers_masks_hide_nodes_from_training(store, inductive):
    masks = {"protocol.node_mask": 0.5, "protocol.edge_mask": 0.25, "protocol.inductive": inductive}
    programme = draw_up(store, config_of({"protocol": "paper"} | masks))
    events, sizes = stream_of(programme, "masked"), programme.facts["protocol"]
    seen = {node for event in events[: sizes["train"]] for node in event[:2]}
    assert len(seen) == 120 - sizes["hidden_nodes"] == 60
    assert sizes["train"] == pytest.approx(2400 * 0.75 * 0.25, rel=0.15)
    scored = listed(store, programme, programme.closing[0][-1], NEGATIVE)
    assert {len(set(events[event][:2]) - seen) for event, *_ in scored} == {int(inductive)}


def test_the_authors_masking_thins_only_training_and_each_seed_redraws_it(store):
    options = {"protocol": "paper", "protocol.masking": "reference", "protocol.node_mask": 0.75}
    first, second = (draw_up(store, config_of(options | {"seed": seed})) for seed in (0, 1))
    whole, sizes = draw_up(store, config_of()).facts["protocol"], first.facts["protocol"]
    assert (sizes["validation"], sizes["test"]) == (whole["validation"], whole["test"])
    assert sizes["train"] == pytest.approx(whole["train"] / 4, rel=0.15)
    assert stream_of(first, "masked") != stream_of(second, "masked")


def test_on_bipartite_data_every_negative_is_an_item(tmp_path):
    store = store_of(tmp_path, random_events(800, 30), data={"bipartite": True})
    programme = draw_up(store, config_of({"protocol": "paper"}))
    pairs = programme.course.sources[programme.closing[0][-1].part.source].pairs
    assert np.isin(pairs.dst, store.index.dst).all()
    assert not np.isin(pairs.dst, store.index.src).any()


def test_several_seeds_are_reported_as_mean_and_deviation(tmp_path):
    options = {"data.path": file_of(tmp_path, habitual_events(2000)), "train.epochs": 1}
    metrics = distgraph.train(
        SMALL | options, protocol="paper", seeds=3, out=tmp_path / "run", quiet=True
    )
    each = [
        distgraph.train(
            SMALL | options,
            protocol="paper",
            seeds=1,
            seed=seed,
            out=tmp_path / str(seed),
            quiet=True,
        )["test"]["auc"]
        for seed in range(3)
    ]
    assert metrics["test"]["auc"] == pytest.approx(np.mean(each))
    assert metrics["test"]["auc_deviation"] == pytest.approx(np.std(each, ddof=1))
    assert metrics["protocol"]["name"] == "paper"
    assert "±" in (tmp_path / "run/report.html").read_text()


def test_the_edgebank_model_scores_as_the_baseline(tmp_path):
    options = {"data.path": file_of(tmp_path, habitual_events(500)), "model": "edgebank"}
    metrics = distgraph.train(options, out=tmp_path / "run", quiet=True)
    assert metrics["test"] == metrics["baseline"]
    assert metrics["test"]["auc"] > 0.9
