import numpy as np
import pytest
import torch
from torch import nn
from torch_geometric.nn import GCNConv, MessagePassing

import distgraph
from distgraph.evaluation.programme import Exam
from distgraph.models.snapshot_updaters import UPDATERS
from distgraph.sampling.candidates import POSITIVE
from distgraph.training.learner import Learner
from graphs import (
    ROLANDS,
    SMALL,
    Recorder,
    all_rows,
    config_of,
    engine_of,
    file_of,
    habitual_events,
    random_events,
    scores_of,
    store_of,
)

EVERYONE = [(node, (node + 1) % 8, node) for node in range(8)]  # so that all stores number alike
HOLDOUT = {"protocol": "holdout"}


@pytest.fixture(params=ROLANDS)
def roland(request):
    return ROLANDS[request.param] | HOLDOUT


def snapshot(number, seed):
    return [(src, dst, 10 * number + at // 2) for src, dst, at in random_events(20, 8, seed)]


def history(*seeds):
    return EVERYONE + [e for at, seed in enumerate(seeds, 1) for e in snapshot(at, seed)]


def test_a_score_depends_on_earlier_snapshots_and_not_on_its_own_or_later_ones(tmp_path, roland):
    def scores(*seeds):
        events = history(*seeds)
        pairs = [(at, POSITIVE, 0, 1) for at in range(len(events))]
        return scores_of(store_of(tmp_path, events), roland, 8, pairs)

    same, other = scores(1, 2, 3, 4, 5), scores(1, 2, 6, 7, 8)
    np.testing.assert_allclose(same[:68], other[:68], atol=1e-6)
    assert abs(same[68] - other[68]) > 1e-6


def test_one_snapshot_after_two_histories_differs_until_the_states_are_reset(tmp_path, roland):
    def embeddings(first, reset):
        store = store_of(tmp_path, history(first, 2, 3))
        options = roland | {"model.statistics": False, "protocol.validation_from": 8}
        with engine_of(store, options | {"protocol.test_from": 30}) as engine:
            train, validation, test = (exam.part for exam in engine.programme.closing[0])
            commits, own = engine.programme.course.streams["all"].steps.of_snapshot(30)
            recorder = Recorder()
            engine.replay([Exam(train), Exam(validation), Exam(test._replace(steps=commits))], None)
            if reset:
                engine.forget()
            engine.replay([Exam(test._replace(steps=own), lambda: recorder)], None)
        return np.vstack(
            [one.src_embeddings()[one.pairs.slot == POSITIVE] for one in recorder.scored]
        )

    assert np.abs(embeddings(1, False) - embeddings(9, False)).max() > 1e-4
    np.testing.assert_allclose(embeddings(1, True), embeddings(9, True), atol=1e-6)


def test_mini_batches_give_the_scores_of_whole_snapshots(tmp_path, roland):
    store = store_of(tmp_path, random_events(200, 40, instants=50), amount=range(200))
    whole, in_parts = (scores_of(store, roland | {"train.batch_size": n}, 60) for n in (200, 3))
    np.testing.assert_allclose(whole, in_parts, atol=1e-5)


def test_every_parameter_gets_a_gradient(tmp_path, roland):
    with engine_of(store_of(tmp_path, history(1, 2, 3, 4), amount=range(88)), roland) as engine:
        largest = dict.fromkeys(dict(engine.model.named_parameters()), 0.0)
        for name, weight in engine.model.named_parameters():
            weight.register_hook(
                lambda g, name=name: largest.update(
                    {name: max(largest[name], float(g.abs().max()))}
                )
            )
        learner = Learner(engine.model, engine.config.train, engine.group)
        list(engine.train(engine.programme.training._replace(epoch=1), learner, None))
    # Batch norm turns the constant input into its own bias.
    normed = engine.config.model.roland.norm == "batch"
    silent = [name for name, size in largest.items() if not 0 < size < np.inf]
    assert [n for n in silent if not (normed and n.startswith("input"))] == []


@pytest.mark.parametrize(("model", "changed"), [("roland", [0, 1]), ("roland_paper", range(8))])
def test_which_nodes_a_snapshot_writes(tmp_path, model, changed):
    store = store_of(tmp_path, [*EVERYONE, (0, 1, 10), (2, 3, 20), (2, 3, 30)])
    with engine_of(store, ROLANDS[model] | HOLDOUT) as engine:
        steps, part = engine.programme.course.streams["all"].steps, engine.programme.training
        states = []
        for start in (20, 30):
            engine.replay(
                [Exam(part._replace(steps=steps.of_snapshot(start)[0], source=None))], None
            )
            states.append(all_rows(engine.memory.table, "current"))
    assert (states[0] != states[1]).any(1).nonzero()[:, 0].tolist() == list(changed)


@pytest.mark.parametrize("layer", [None, "GCNConv"])
def test_blocks_compute_what_the_layers_give_on_the_whole_snapshot(tmp_path, layer):
    edges = [(src, dst, 0) for src, dst, _ in random_events(40, 25) if src != dst]
    store = store_of(tmp_path, [*edges, (0, 1, 10), (0, 1, 20)])
    options = ROLANDS["roland"] | HOLDOUT | {"model.neighbours": 99, "train.batch_size": 2}
    with engine_of(store, options | {"model.roland.layer": layer}) as engine, torch.no_grad():
        engine.replay(engine.programme.closing[0], None)
        model, index, count = engine.model, store.index, len(edges)
        src, dst = (torch.tensor(ends[:count]) for ends in (index.src, index.dst))
        sender, receiver = torch.cat([src, dst]), torch.cat([dst, src])
        direction = torch.tensor([[0.0, 1.0], [1.0, 0.0]]).repeat_interleave(count, 0)
        codes = torch.cat(
            [direction, model.edge_encoder.age_code(torch.full([2 * count], 10.0))], 1
        )
        nodes = torch.ones(index.node_count, 1)
        if layer:
            summed = torch.zeros(len(nodes), codes.shape[1]).index_add(0, receiver, codes)
            nodes = torch.cat([nodes, summed], 1)
        for conv, finish, update in zip(
            model.convolutions, model.finishes, model.updaters, strict=True
        ):
            if layer:
                assert isinstance(conv.layer, GCNConv)
                new = conv.layer(nodes, torch.stack([sender, receiver])) + conv.skip(nodes)
            else:
                messages = conv.message(torch.cat([nodes[sender], codes], 1))
                new = conv.skip(nodes).index_add(0, receiver, messages)
            nodes = update(finish(new), torch.zeros_like(new), None)
        stored = all_rows(engine.memory.table, "current")
    torch.testing.assert_close(stored[sender], nodes[sender], atol=1e-5, rtol=0)


def run_updater(name, vectors, sent=None, **options):
    torch.manual_seed(0)
    updater = UPDATERS[name](config_of({"model": "roland"} | options).model)
    state, outputs = torch.zeros(vectors.shape[1], updater.state_width), []
    for at, new in enumerate(vectors):
        state = updater(new, state, None if sent is None else torch.tensor([float(sent[at])]))
        outputs.append(state[:, -16:])
    return updater, torch.stack(outputs)


def test_the_averages_weigh_by_edges_sent_and_by_a_fixed_share():
    vectors = torch.tensor([4.0, 8.0, 100.0]).view(3, 1, 1).expand(3, 1, 16)
    assert run_updater("moving_average", vectors, [1, 3, 0])[1][:, 0, 0].tolist() == pytest.approx(
        [4, 7, 7], abs=1e-3
    )
    assert run_updater("ema", vectors)[1][:, 0, 0].tolist() == [2, 5, 52.5]


def test_attention_is_torchs_under_a_causal_mask_and_ignores_later_snapshots():
    vectors = torch.randn(7, 3, 16)
    own, outputs = run_updater("attention", vectors, **{"model.roland.attention_window": 4})
    reference = nn.MultiheadAttention(16, 2)
    reference.in_proj_weight.data = torch.cat([own.query.weight, own.key_value.weight])
    reference.in_proj_bias.data = torch.cat([own.query.bias, own.key_value.bias])
    reference.out_proj = own.output
    hidden = ~torch.ones(7, 7, dtype=torch.bool).tril().triu(-3)
    attended, _ = reference(vectors, vectors, vectors, attn_mask=hidden)
    torch.testing.assert_close(outputs, own.norm(vectors + attended), atol=1e-5, rtol=0)

    vectors[5] += 1
    _, changed = run_updater("attention", vectors, **{"model.roland.attention_window": 4})
    assert torch.equal(changed[:5], outputs[:5])
    assert not torch.allclose(changed[6], outputs[6])


class Strongest(MessagePassing):
    """A user's own layer."""

    def __init__(self, inputs, outputs, edge_dim, aggregation):
        super().__init__(aggregation)
        self.linear = nn.Linear(inputs + edge_dim, outputs)

    def forward(self, x, edge_index, edge_attr):
        return self.propagate(edge_index, x=x, edge_attr=edge_attr)

    def message(self, x_j, edge_attr):
        return self.linear(torch.cat([x_j, edge_attr], 1))


def test_a_users_own_layer_trains(tmp_path, monkeypatch):
    monkeypatch.setattr("graphs.Strongest", Strongest, raising=False)
    roland = {"layer": "graphs.Strongest", "layer_arguments": {"aggregation": "max"}}
    options = SMALL | {"model": "roland", "data.path": file_of(tmp_path, habitual_events(2000))}
    options |= {"model.snapshot": "5%", "eval.ranked_negatives": 20}
    metrics = distgraph.train(options, model={"roland": roland}, out=tmp_path / "run", quiet=True)
    assert metrics["test"]["mrr"] > 0.6


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model.roland.layer": "NoSuchConv"}, "model.roland.layer: cannot import"),
        ({"model.roland.layer": "GATConv", "model.roland.layer_arguments.heads": "2"}, "concat"),
        ({"model.roland.layer": "GCNConv", "model.roland.layer_arguments.x": "2"}, "failed"),
        ({"model.snapshot": "fortnight"}, "model.snapshot=fortnight: expected"),
        ({"model.snapshot": "100%"}, "needs two snapshots"),
        ({"model.snapshot": None, "protocol": "holdout"}, "model=roland"),
        ({"model": "tgn", "protocol": "live"}, "protocol=live needs model=roland"),
        ({"model": "tgn", "model.snapshot": "day"}, "takes? no model.snapshot"),
        ({"model": "tgn", "model.updater": "ema"}, "need model=roland"),
    ],
)
def test_a_mistake_is_named(tmp_path, options, message):
    given = SMALL | {"model": "roland", "data.path": file_of(tmp_path, habitual_events(200))}
    with pytest.raises(distgraph.DistgraphError, match=message):
        distgraph.train(given | options, out=tmp_path / "run", quiet=True)
