import numpy as np
import pytest
import torch

from distgraph.cluster.local import torch_threads
from distgraph.models.attention import Attention, attend
from distgraph.models.attention_in_place import AttendInPlace
from distgraph.models.codes import NarrowedCode
from distgraph.models.layers import Lookup
from distgraph.models.nef import NefGenerator
from distgraph.training.learner import Learner
from graphs import (
    VARIANTS,
    engine_of,
    losses_and_rows,
    plans_of,
    random_events,
    scores_of,
    store_of,
)

READS_NEIGHBOURS = ["tgn", "nef_tgn", "nef_tgn_paper", "mean_lstm_two_hops", "sum_with_features"]
# A has two neighbours when it pays the newcomer N. X and Y are connected to nobody else.
EVENTS = [("A", "B", 1), ("C", "A", 2), ("X", "Y", 3), ("A", "N", 4), ("X", "Y", 5)]
A, B, C, X, Y, N = range(6)


@pytest.fixture(params=READS_NEIGHBOURS)
def last_step(request, tmp_path):
    """The model, the plan of the step that holds the last two events, and the nodes it reads."""
    options = VARIANTS[request.param] | {"protocol.validation_from": 4, "protocol.test_from": 9}
    with engine_of(store_of(tmp_path, EVENTS), options) as engine:
        (plan,) = plans_of(engine, engine.programme.validation.part)
        yield engine.model.eval(), plan, plan.exchange.reads["current"].rows


def embeddings(model, plan, rows):
    """Of A and N."""
    return model(plan, {"current": rows}).embeddings[plan.pairs.ends[0]]


def test_an_embedding_follows_a_neighbours_state_and_not_a_strangers(last_step):
    model, plan, nodes = last_step
    rows = torch.linspace(-1, 1, len(nodes) * model.row_widths["current"]).view(len(nodes), -1)
    before = embeddings(model, plan, rows)[0]
    assert X in nodes
    assert torch.equal(embeddings(model, plan, rows + (nodes == X)[:, None])[0], before)
    assert not torch.allclose(embeddings(model, plan, rows + (nodes == B)[:, None])[0], before)


def test_padding_does_not_reach_an_embedding(last_step):
    model, plan, nodes = last_step
    rows = torch.linspace(-1, 1, len(nodes) * model.row_widths["current"]).view(len(nodes), -1)
    before = embeddings(model, plan, rows)
    assert plan.queries.neighbours[0].edges.real[plan.pairs.ends[0]].sum(1).tolist() == [2, 0]
    for hop in plan.queries.neighbours:
        padding = ~hop.edges.real
        hop.row[padding], hop.edges.age[padding], hop.edges.values[padding] = 3, 77.0, 50.0
    assert before.isfinite().all()
    torch.testing.assert_close(embeddings(model, plan, rows), before)


def test_every_weight_gets_a_gradient_within_three_steps(tmp_path, variant):
    store = store_of(tmp_path, random_events(200, 12), amount=range(200), type=["a", "b"] * 100)
    with engine_of(store, variant | {"train.batch_size": 30}) as engine:
        learner = Learner(engine.model, engine.config.train, engine.group)
        part = engine.programme.training._replace(steps=range(3), epoch=1)
        assert len(list(engine.train(part, learner, ""))) == 3
    sizes = learner.state()["exp_avg_sq"]
    assert sizes.isfinite().all()
    named = dict(engine.model.named_parameters())
    for name, own in zip(named, sizes.split([w.numel() for w in named.values()]), strict=True):
        assert own.max() > 0, name


def test_the_model_sees_a_gap_of_one_second_in_unix_times(tmp_path, variant):
    start = 1_700_000_000
    scores = [
        scores_of(
            store_of(tmp_path, [(0, 1, start + t) for t in (-9, -8, 0, gap, 5)]),
            variant | {"train.batch_size": 1},
            fit_on=3,
        )
        for gap in (1, 2)
    ]
    assert np.abs(scores[0][3:] - scores[1][3:]).max() > 1e-5


def test_the_default_model_is_the_same_in_any_unit_of_time(tmp_path):
    events = random_events(80, 8, instants=500)
    no_walks = {"model.nef.in_decoder": False, "model.nef.in_messages": False}  # keyed by time
    in_days, in_hours = (
        scores_of(store_of(tmp_path, [(u, v, t * unit) for u, v, t in events]), no_walks, 40)
        for unit in (1, 24)
    )
    np.testing.assert_allclose(in_days, in_hours, atol=1e-3)


def test_folded_attention_equals_the_textbook_form():
    torch.manual_seed(0)
    attention, own, keys = Attention(8, 5, heads=2), torch.randn(3, 8), torch.randn(3, 4, 5)
    real = torch.tensor([[1, 1, 1, 1], [1, 0, 1, 0], [1, 0, 0, 0]]).bool()
    expected = torch.nn.functional.scaled_dot_product_attention(
        attention.query(own).view(3, 2, 1, 4),
        torch.einsum("nkd,hed->nhke", keys, attention.key),
        torch.einsum("nkd,hde->nhke", keys, attention.value),
        real[:, None, None],
    )
    torch.testing.assert_close(
        attention(Lookup(own), list(map(Lookup, keys.split([2, 3], -1))), real), expected.flatten(1)
    )


@pytest.mark.parametrize(("nodes", "threads"), [(0, 1), (7, 1), (2500, 2)])
@pytest.mark.parametrize(("count", "width", "queries"), [(4, 19, None), (18, 32, 300)])
@pytest.mark.parametrize("learning", [[], [0], [0, 1]])
def test_attention_in_place_equals_the_tensor_form_and_its_gradient(
    nodes, threads, count, width, queries, learning
):
    torch.manual_seed(0)
    query = torch.randn(3, queries or nodes, width + 2, requires_grad=True)
    own = torch.randint(queries, [nodes], dtype=torch.int32) if queries else None
    real = torch.rand(nodes, count) < 0.5
    row = torch.randint(9, real.shape, dtype=torch.int32)
    keys = [Lookup(torch.randn(9, width), row), Lookup(torch.randn(nodes, count, 2))]
    inputs = [query, *(keys[part].table.requires_grad_() for part in learning)]
    joined = torch.cat([part.values() for part in keys], -1)
    expected = attend(query[:, own] if queries else query, joined, real)
    with torch_threads(threads):
        pooled, pull = AttendInPlace.of(query, own, keys, real), torch.randn_like(expected)
        gradients = [torch.autograd.grad(result, inputs, pull) for result in (pooled, expected)]
    torch.testing.assert_close(pooled, expected)
    torch.testing.assert_close(*(found[0] for found in gradients), atol=1e-4, rtol=1e-4)
    # A row of the small table sums thousands of terms.
    torch.testing.assert_close(*(found[1:] for found in gradients), atol=2e-3, rtol=1e-4)


def test_attention_in_place_takes_any_size_of_score_and_spreads_a_nan():
    query = torch.zeros(3, 4, 21)
    query[:, :, 0] = torch.tensor([1e30, -1e30, 1e-30, torch.nan])
    keys = [Lookup(torch.randn(4, 4, 19)), Lookup(torch.randn(4, 4, 2))]
    real = torch.tensor([True, False, True, True]).expand(4, 4)
    expected = attend(query, torch.cat([part.table for part in keys], -1), real)
    assert expected[:, :3].isfinite().all()
    torch.testing.assert_close(AttendInPlace.of(query, None, keys, real), expected, equal_nan=True)


def test_queries_of_one_node_share_its_projections_without_a_change(tmp_path, variant, monkeypatch):
    store = store_of(tmp_path, random_events(200, 12))

    def losses():
        with engine_of(store, variant | {"train.batch_size": 50}) as engine:
            learner = Learner(engine.model, engine.config.train, engine.group)
            part = engine.programme.training._replace(steps=range(3), epoch=1)
            return [loss for loss, _ in engine.train(part, learner, "")]

    shared = losses()
    monkeypatch.setattr(Lookup, "shortest", lambda self: Lookup(self.values()))
    torch.testing.assert_close(shared, losses(), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("time_width", [49, 100, 500])
@pytest.mark.parametrize("name", ["tgn", "mean_lstm_two_hops"])
def test_a_narrowed_time_code_scores_and_learns_as_the_whole_one(
    tmp_path, monkeypatch, name, time_width
):
    store = store_of(tmp_path, random_events(200, 12), amount=range(200))
    options = VARIANTS[name] | {"model.time_width": time_width, "model.time_code": "thresholds"}
    options |= {"train.batch_size": 50, "train.optimizer": "sgd", "train.learning_rate": 0.1}

    def results():
        with engine_of(store, options) as engine:
            columns = engine.model.embedder.time_code.table.shape[1]
        return columns, (losses_and_rows(store, options), scores_of(store, options, fit_on=99))

    columns, narrowed = results()
    monkeypatch.setattr(NarrowedCode, "WIDTH", time_width)
    all_columns, whole = results()
    assert (columns, all_columns) == (48, time_width)
    torch.testing.assert_close(narrowed, whole, atol=1e-5, rtol=0)


@pytest.mark.parametrize(
    ("kind", "pooling"), [("lstm", "mean"), ("mean", "mean"), ("mean", "attention")]
)
def test_the_papers_nef_equals_its_equations_walk_by_walk(tmp_path, kind, pooling):
    options = VARIANTS["nef_tgn_paper"] | {"model.nef.in_decoder": True, "model.nef.hops": 2}
    options |= {"model.nef.encoder": kind, "model.nef.pooling": pooling}
    store = store_of(tmp_path, random_events(12, 6), amount=range(12))
    with engine_of(store, options) as engine:
        (plan,) = plans_of(engine, engine.programme.training)
    walks, generator = (
        plan.pairs.walks,
        NefGenerator(engine.config.model, engine.programme.course.scales),
    )
    encoder = generator.encoder

    def encode(pair, side, walk):
        hops = [field[walks.ends[pair, side], walk] for field in walks.hops]
        real, age, values, _ = (torch.cat([torch.zeros_like(hop[:1]), hop]) for hop in hops)
        anonymous = encoder.of_counts(walks.counts[pair, side, walk] / 4).sum(1)
        positions = torch.cat([anonymous, encoder.time_code(age), values], 1)[: 1 + real.sum()]
        if kind == "mean":
            return encoder.over_positions(positions.mean(0))
        return encoder.over_positions(positions)[1][0].flatten()

    def pool(codes):
        return (generator.attention(codes, codes, codes)[0] if generator.attention else codes).mean(
            0
        )

    assert len(walks.hops.real.sum(-1).unique()) == 3  # walks of every length
    expected = [
        pool(torch.stack([encode(pair, *which) for which in np.ndindex(2, 4)]))
        for pair in range(len(walks.ends))
    ]
    torch.testing.assert_close(generator(walks), torch.stack(expected))
