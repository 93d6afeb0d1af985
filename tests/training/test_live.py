"""ROLAND's own protocols, and the loop that runs them."""

import numpy as np
import pytest
import torch

import distgraph
from distgraph.config.compose import compose
from distgraph.config.run import RunConfig
from distgraph.evaluation.protocols import draw_up
from distgraph.evaluation.rank_boards import best_reciprocal_rank, mean_reciprocal_rank
from distgraph.models.codes import LogAge
from distgraph.models.roland import Roland
from distgraph.run_folder import RunFolder
from distgraph.sampling.candidates import POSITIVE
from distgraph.sampling.features import Features
from distgraph.training import live
from distgraph.training.learner import Learner
from distgraph.training.session import Session
from graphs import ROLANDS, SMALL, config_of, file_of, habitual_events, random_events, store_of

BASE = SMALL | {"model": "roland", "model.snapshot": 100, "eval.ranked_negatives": 20}


@pytest.fixture
def run(tmp_path):
    def train(name, events=None, **options):
        if options.get("protocol") != "holdout":
            options.setdefault("train.snapshot_steps", 3)
        path = file_of(tmp_path, events or habitual_events(1000))
        return distgraph.train(
            BASE | {"data.path": path} | options, out=tmp_path / name, quiet=True
        )

    return train


def test_the_best_edge_ranks_behind_negatives_that_tie_with_it():
    assert best_reciprocal_rank(np.array([1.0, 3.0, 5.0, 3.0, 2.0]), edges=2) == 1 / 3


def test_under_the_fixed_split_every_edge_ranks_among_all_nodes():
    assert mean_reciprocal_rank(np.array([9.0, 8.0, 5.0, 6.0]), edges=3) == pytest.approx(7 / 12)
    assert mean_reciprocal_rank(np.zeros(2), edges=1) == pytest.approx(3 / 4)


def test_live_drops_small_snapshots_and_splits_the_others(tmp_path):
    sizes = {0: 19, 100: 9, 300: 25}
    events = [(s, d, start) for start, n in sizes.items() for s, d, _ in random_events(n, 9)]
    programme = draw_up(store_of(tmp_path, events), config_of(BASE))
    facts = programme.facts["protocol"]
    assert [facts[key] for key in ("train", "validation", "test")] == [15 + 20, 1 + 2, 3 + 3]
    assert (facts["snapshots"], facts["dropped_events"]) == (2, 9)
    assert [(one.number, one.start) for one in programme.rounds] == [(4, "300")]


@pytest.mark.parametrize("model", ["roland", "roland_paper"])
@pytest.mark.parametrize("protocol", ["live", "fixed"])
def test_snapshot_four_is_scored_by_weights_and_states_of_one_to_three(
    run, monkeypatch, model, protocol
):
    everyone = [(node, (node + 1) % 8, 0) for node in range(8)]
    seen, forward = [], Roland.forward

    def spy(self, plan, rows):
        output = forward(self, plan, rows)
        if plan.candidates.banked is not None:  # a ranking
            pairs = zip(plan.candidates.src, plan.candidates.dst, strict=True)
            seen[-1].append(dict(zip(pairs, output.logits.tolist(), strict=True)))
        return output

    monkeypatch.setattr(Roland, "forward", spy)
    options = ROLANDS[model] | {"protocol": protocol, "eval.ranked_negatives": 200}
    options |= {"protocol.first_test_step": 0} if protocol == "fixed" else {}
    for seed in (1, 2):
        later = [(src, dst, 30 + at // 5) for src, dst, at in random_events(100, 8, seed)]
        seen.append([])
        run(f"run-{seed}", everyone + random_events(150, 8, instants=30) + later, **options)

    def difference(snapshot):
        first, second = (scores[snapshot - 2] for scores in seen)
        return max(abs(first[pair] - second[pair]) for pair in first.keys() & second.keys())

    assert difference(4) < 1e-6
    assert difference(5) > 1e-4


def test_no_test_edge_reaches_training_messages_or_counts(tmp_path, run):
    events = habitual_events(500, nodes=20)
    roles = (
        draw_up(store_of(tmp_path, events), config_of(BASE)).course.sources["train"].labels.roles
    )
    # Past the first snapshot, so that nodes keep their numbers.
    moved = [
        (dst, (src + 7) % 20, time) if role == 2 and time >= 100 else (src, dst, time)
        for (src, dst, time), role in zip(events, roles, strict=True)
    ]
    assert run("a", events)["test"] != run("b", moved)["test"]
    assert RunFolder(f"{tmp_path}/a").losses() == RunFolder(f"{tmp_path}/b").losses()


def test_random_events_rank_as_chance_does(run):
    metrics = run("run", random_events(5000, 300), **{"model.snapshot": 250})
    chance = np.mean(1 / np.arange(1, 22))
    assert metrics["test"]["mrr"] == pytest.approx(chance, abs=0.04)


@pytest.mark.parametrize("optimizer", ["adam", "nadam", "sgd"])
def test_each_optimiser_learns_and_the_score_is_the_mean_over_snapshots(run, optimizer):
    rate = 0.1 if optimizer == "sgd" else 0.02
    metrics = run("run", **{"train.optimizer": optimizer, "train.learning_rate": rate})
    scores = [snapshot["test"]["mrr"] for snapshot in metrics["snapshots"]]
    assert (len(scores), metrics["steps"]) == (9, 27)
    assert metrics["test"]["mrr"] == pytest.approx(np.mean(scores))
    assert scores[-1] > 0.8
    assert metrics["baseline"]["events"] == metrics["test"]["events"]


def test_the_fixed_split_scores_the_last_fifth_and_trains_to_the_end(run):
    metrics = run("run", protocol="fixed")
    assert ["test" in one for one in metrics["snapshots"]] == [False] * 7 + [True] * 2
    assert (metrics["protocol"]["test"], metrics["steps"]) == (200, 27)


def test_reptile_starts_each_snapshot_from_the_meta_weights(run, monkeypatch):
    starts, results, fine_tune = [], [], live._fine_tune

    def spy(session, *rest):
        starts.append(session.learner.weights.clone())
        fine_tune(session, *rest)
        results.append(session.learner.weights.clone())

    monkeypatch.setattr(live, "_fine_tune", spy)
    run("run", **{"train.meta": 0.25, "train.averaging": 0})
    torch.testing.assert_close(starts[1], results[0])
    torch.testing.assert_close(starts[2], 0.75 * results[0] + 0.25 * results[1])
    torch.testing.assert_close(starts[3], 0.75 * starts[2] + 0.25 * results[2])


def test_a_snapshot_ends_when_patience_runs_out_and_keeps_its_best_weights(run, monkeypatch):
    losses, weights = iter([5, 4, 6, 3, 3, 7] + [1, 2, 2] * 8), []

    def scripted(engine, learner, snapshot):
        weights.append(learner.weights.clone())
        return next(losses)

    monkeypatch.setattr(live, "_validation_loss", scripted)
    options = {"train.snapshot_steps": 100, "train.snapshot_patience": 2, "train.averaging": 0}
    assert run("run", **options)["steps"] == 5 + 2 * 8
    assert torch.equal(weights[6], weights[3])
    assert torch.equal(weights[9], weights[3])  # the starting weights are a candidate


@pytest.mark.parametrize(
    "options",
    [{"train.batch_size": 30, "train.optimizer": "nadam"}, ROLANDS["roland_paper_normed"]],
)
def test_an_interrupted_run_resumes_to_the_unbroken_result(tmp_path, run, monkeypatch, options):
    options = options | {"model.snapshot": 100, "checkpoint.every_steps": 5}
    unbroken, step = run("unbroken", **options), Learner.step
    with monkeypatch.context() as patch:
        patch.setattr(
            Learner,
            "step",
            lambda self, found, pairs: step(
                self, found * (np.nan if self.steps > 16 else 1), pairs
            ),
        )
        with pytest.raises(distgraph.DistgraphError, match="nan at step 18"):
            run("broken", **options)
    assert RunFolder(f"{tmp_path}/broken").checkpoints()
    resumed = run("broken", store=tmp_path / "unbroken/store", **options)
    assert resumed["snapshots"] == unbroken["snapshots"]
    assert RunFolder(resumed["out"]).losses() == RunFolder(unbroken["out"]).losses()


@pytest.mark.parametrize("protocol", ["holdout", "paper", "dyglib"])
def test_both_families_face_the_same_candidates(tmp_path, protocol):
    options = SMALL | {"data.path": file_of(tmp_path, habitual_events(3000)), "seeds": 1}
    options |= {"protocol": protocol, "train.epochs": 1}
    stream, roland = (
        distgraph.train(options, model=model, out=tmp_path / model, quiet=True)
        for model in ("edgebank", "roland")
    )
    assert roland["baseline"] == stream["baseline"]
    assert roland["test"]["events"] == stream["test"]["events"]
    assert roland["test"]["auc"] > 0.85


@pytest.mark.parametrize("protocol", ["live", "holdout"])
def test_max_steps_counts_only_steps_that_learn(run, protocol):
    assert run("run", protocol=protocol, **{"train.max_steps": 5})["steps"] == 5


def test_a_snapshot_that_max_steps_cut_short_is_not_resumed_as_whole(run, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(Session, "finish_training", lambda _: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            run("broken", **{"train.max_steps": 4, "checkpoint.every_steps": 1})
    assert run("broken")["snapshots"] == run("unbroken")["snapshots"]


def test_a_run_that_ends_before_its_test_says_so(run):
    test = run("run", protocol="fixed", seeds=2, **{"train.max_steps": 2})["test"]
    assert (test["mrr"], test["events"]) == (None, 0)


def test_a_snapshot_reads_as_many_rows_in_a_large_graph_as_in_a_small_one(run, monkeypatch):
    read, forward = [], Roland.forward

    def spy(self, plan, rows):
        if self.training:
            positives = plan.candidates.take(plan.candidates.slot == POSITIVE)
            read[-1].append((len(rows["inner"]), len(rows["current"]) - 2 * len(positives.src)))
        return forward(self, plan, rows)

    monkeypatch.setattr(Roland, "forward", spy)
    for nodes in (2_000, 50_000):
        read.append([])
        bystanders = [(n, n + 1, 10_000) for n in range(100, nodes, 2)]
        options = {"train.max_steps": 6, "eval.enabled": False, "train.negatives": 1}
        run(f"run-{nodes}", habitual_events(300) + bystanders, **options)
    assert (np.max(read, axis=(0, 1)) <= [60, 80]).all()


def test_a_public_set_brings_its_published_settings():
    def settings(**options):
        config = compose(RunConfig, "train", {"model": "roland_paper"} | options)
        return config.model.layers, config.train.meta, config.protocol.first_test_step

    assert settings() == (2, 0.8, None)
    assert settings(data="bitcoin_otc") == (4, 0.9, None)
    assert settings(data="bitcoin_otc", protocol="fixed") == (4, None, 110)
    own_share = {"protocol": "fixed", "protocol.test_share": 0.1}
    assert settings(data="bitcoin_otc", **own_share) == (4, None, None)


def test_ages_are_coded_by_the_snapshots_length_when_times_are_dates(tmp_path):
    events = [(s, d, f"2024-03-{1 + at // 30:02}") for s, d, at in random_events(750, 9)]
    scales = draw_up(store_of(tmp_path, events), config_of({"model": "roland"})).course.scales
    assert scales.shortest_age < 86_400 < 100 * 86_400 < scales.longest_age


@pytest.mark.parametrize(
    ("snapshot", "start", "odd"),
    [
        ("100events", 1_700_000_000, [0]),  # a stray date
        ("100events", 1_700_000_000, range(1_699_999_900, 1_700_000_000)),  # opening balances
        ("100events", 14_000_000, [0]),  # a counter
        ("day", 1_700_000_000, [0] * 10),
    ],
)
def test_an_odd_first_snapshot_leaves_later_ages_apart(tmp_path, snapshot, start, odd):
    events = [(0, 1, time) for time in odd]
    events += [(s, d, start + 1000 * at) for at, (s, d, _) in enumerate(random_events(500, 9))]
    config = config_of({"model": "roland", "model.snapshot": snapshot})
    code = LogAge(draw_up(store_of(tmp_path, events), config).course.scales)
    hour_day_month = code(torch.tensor([1.0, 24, 720]) * 3600)
    assert hour_day_month.diff().min() > 0.1


def test_a_node_feature_that_the_first_snapshot_lacks_is_still_read(tmp_path):
    events = [(s + at // 100, d, at) for at, (s, d, _) in enumerate(random_events(300, 5))]
    table = tmp_path / "accounts.csv"
    table.write_text("id,age,is_shop\n" + "".join(f"{n},{20 + n},{n // 6}\n" for n in range(7)))
    store = store_of(tmp_path, events, {"node_table": table, "node_features": "age,is_shop"})
    scales = draw_up(store, config_of(BASE)).course.scales
    ages, shops = Features(scales, store.node_features).nodes(np.arange(7)).T
    assert shops.nonzero()[0].tolist() == [store.account_ids(range(7)).index("6")]
    assert ages[:5].mean() == pytest.approx(0, abs=1e-4)


@pytest.mark.parametrize(
    ("model", "key", "warned"),
    [
        ("tgn", "model.nef.walks", True),
        ("tgn", "model.neighbours", False),
        ("jodie", "model.neighbours", True),
        ("roland", "model.roland.layer_arguments.heads", True),
        ("jodie", "model.heads", True),
        ("roland_paper", "train.batch_size", True),
        ("jodie,tgn", "model.neighbours", False),
    ],
)
def test_an_option_that_no_model_reads_gets_a_warning(tmp_path, capsys, model, key, warned):
    options = {"data.path": file_of(tmp_path, habitual_events(300)), "train.max_steps": 1, key: 3}
    options |= {"model": model, "eval.enabled": False}
    distgraph.train(options, multirun="," in model, out=tmp_path / "run")
    assert (f"{key} has no effect without" in capsys.readouterr().out) == warned


@pytest.mark.parametrize(
    ("options", "key"),
    [
        ({"model": "roland"}, "train.epochs"),
        ({"model": "roland", "protocol": "fixed"}, "train.patience"),
        ({"model": "roland", "protocol": "holdout"}, "train.meta"),
        ({"model": "tgn"}, "train.snapshot_steps"),
    ],
)
def test_an_option_that_the_protocol_ignores_is_refused(tmp_path, options, key):
    with pytest.raises(distgraph.DistgraphError, match=f"{key} has no effect under protocol="):
        distgraph.train(options | {key: 1}, out=tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_an_option_may_suit_only_some_runs_of_a_sweep(tmp_path):
    options = SMALL | {"data.path": file_of(tmp_path, habitual_events(300)), "train.epochs": 1}
    swept = distgraph.train(options, model="tgn,roland", multirun=True, out=tmp_path / "runs")
    assert [run["metrics"]["protocol"]["name"] for run in swept["runs"]] == ["holdout", "live"]
