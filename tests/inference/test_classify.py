import shutil

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from scipy.stats import ks_2samp

import distgraph
from distgraph.evaluation.downstream import calibration, folds_of, kolmogorov_smirnov
from distgraph.inference.oracle import Oracle
from distgraph.sampling.accounts import aggregates
from graphs import SMALL, file_of, index_of, random_events
from inference_runs import LATER, columns

ACCOUNTS = 200


@pytest.fixture(scope="module", params=["nef_tgn", "roland"])
def run(request, tmp_path_factory):
    """An account's class is its number modulo 3, and it pays ten times more for each."""
    folder, events = tmp_path_factory.mktemp("bank"), random_events(3000, ACCOUNTS, instants=300)
    path = file_of(folder, events, amount=[10 ** (src % 3) for src, _, _ in events])
    options = SMALL | {"model": request.param, "protocol": "holdout", "train.epochs": 1}
    options |= {"protocol.validation_from": 200, "eval.ranked_events": 0, "train.batch_size": 64}
    distgraph.train(options, data={"path": path}, out=folder / "run", quiet=True)
    return distgraph.Run(folder / "run")


def labels(classes, count=ACCOUNTS, **more):
    return pa.table(
        {"account": range(count), "class": [classes[n % 3] for n in range(count)], **more}
    )


def spy_on_descriptions(monkeypatch):
    calls, describe = [], Oracle.described

    def spy(oracle, nodes, times=None):
        inputs = describe(oracle, nodes, times)
        if times is not None:  # or else `embed` asks
            calls.append((oracle.trained.store.account_ids(nodes), times, inputs))
        return inputs

    monkeypatch.setattr(Oracle, "described", spy)
    return calls


def assert_as_embedded(run, calls):
    """Return the times at which accounts were described."""
    ids, times, found = map(np.concatenate, zip(*calls, strict=True))
    for time in np.unique(times):
        expected = run.embed(ids[times == time], at=int(time))["embedding"].to_pylist()
        np.testing.assert_allclose(found[times == time], expected, atol=1e-4)
    return np.unique(times)


def test_undated_labels_are_marked_and_unlabelled_accounts_are_scored(run, tmp_path, request):
    metrics = run.classify(labels(["no", "no", "yes"], 150), label="class", out=tmp_path)
    assert not metrics["point_in_time"]
    assert metrics["auc"] == metrics["embeddings"]["auc"] < 1
    # One epoch leaves ROLAND's embedding little of the amounts.
    assert metrics["auc"] > {"nef_tgn": 0.65, "roland": 0.55}[request.node.callspec.params["run"]]
    assert metrics["both"]["auc"] == metrics["aggregates"]["auc"] == 1
    assert metrics["labels"]["classes"] == {"no": 100, "yes": 50}
    rows = pq.read_table(tmp_path / "scores.parquet").to_pylist()
    unlabelled = [row for row in rows if row["label"] is None]
    assert sorted(int(row["node"]) for row in unlabelled) == list(range(150, ACCOUNTS))
    assert all((row["score"] > 0.5) == (int(row["node"]) % 3 == 2) for row in rows)


def test_labels_that_mean_nothing_score_as_chance_does(run, tmp_path):
    noise = np.random.default_rng(0).integers(2, size=ACCOUNTS)
    metrics = run.classify(labels("abc", noise=noise), label="noise", out=tmp_path)
    assert metrics["both"]["auc"] == pytest.approx(0.5, abs=0.13)
    scores = pq.read_table(tmp_path / "scores.parquet").to_pydict()
    hits = (np.array(scores["score"]) > 0.5) == (np.array(scores["label"]) == "1")
    assert hits.mean() < 0.65  # a labelled account's score comes from the other folds


def test_dated_classes_get_an_out_of_time_test_and_each_dates_own_embedding(
    run, tmp_path, monkeypatch
):
    calls = spy_on_descriptions(monkeypatch)
    dates = [(203, 204, 230, 290)[n % 4] for n in range(ACCOUNTS)]
    metrics = run.classify(labels("abc", on=dates), label="class", date="on", out=tmp_path)
    later = metrics["out_of_time"]
    assert (metrics["point_in_time"], later["from"], later["labels"]) == (True, "290", 50)
    assert later["both"]["gini"] == 2 * later["both"]["auc"] - 1 > 0.95
    assert later["both"]["ks"] > 0.9
    assert sum(group["labels"] for group in later["both"]["calibration"]) == 50
    assert "score_c" in pq.read_schema(tmp_path / "scores.parquet").names
    assert len(assert_as_embedded(run, calls)) == 5


def test_labels_with_a_time_each_share_questions_and_get_the_same_embeddings(
    copy_of, family, tmp_path, monkeypatch
):
    run, calls = copy_of(family), spy_on_descriptions(monkeypatch)
    later = [(src, dst, 2000 + at // 2) for at, (src, dst, _) in enumerate(LATER[:24])]
    run = run.update(file_of(tmp_path, later, **columns(later)))
    rows = [(src, at + wait) for src, _, at in later for wait in (0, 1) if at % 4 < 2]
    accounts, dates = zip(*sorted(set(rows)), strict=True)
    table = pa.table({"account": accounts, "on": dates, "class": [at % 2 for at in dates]})
    run.classify(table, label="class", date="on", out=tmp_path / "out", folds=2)
    times = assert_as_embedded(run, calls)
    assert len(times) == 10
    assert len(calls) <= 3 or family == "roland_paper"


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (labels("aab", on=[199] * ACCOUNTS), {"date": "on"}, "test_from=199"),
        (labels("aab", on=["soon", *["250"] * 199]), {"date": "on"}, "'on' is 'soon'"),
        (labels("aaa"), {}, "has 1 classes"),
        (labels("aab", 9), {}, "'b' has 3 label"),
        (pa.concat_tables([labels("aab"), labels("b", 1)]), {}, "gives '0' both 'a' and 'b'"),
        (pa.table({"account": ["x"], "class": [1]}), {}, "No id in labels.path"),
        (labels("aab"), {"node": "client"}, "Set labels.node"),
    ],
)
def test_unusable_labels_are_refused_by_name(run, tmp_path, table, options, message):
    with pytest.raises(distgraph.DistgraphError, match=message):
        run.classify(table, label="class", out=tmp_path, **options)


def test_the_aggregates_count_only_earlier_events():
    events = [(0, 1, 1), (0, 1, 2), (2, 0, 3), (0, 3, 4), (0, 4, 6)]
    index = index_of(events, numbers=[10, 20, -5, 60, 999])
    found = aggregates(index.histories, index.numbers, np.array([0, 4]), np.array([6, 6]))
    np.testing.assert_allclose(found[0], [3, 90, 30, 2, 2, 1, -5, -5, 3, 1], rtol=1e-5)
    np.testing.assert_array_equal(found[1], [0, 0, np.nan, np.nan, 0] * 2)


def test_an_account_asked_for_at_many_times_has_the_aggregates_of_a_scan():
    events, generator = random_events(300, 6, instants=90), np.random.default_rng(0)
    index = index_of(events, numbers=range(len(events)))
    nodes, times = generator.integers(6, size=80), generator.integers(100, size=80)
    found = aggregates(index.histories, index.numbers, nodes, times).reshape(-1, 2, 5)
    for at, side in np.ndindex(len(nodes), 2):
        own = [
            (amount, event[1 - side], times[at] - event[2])
            for amount, event in enumerate(events)
            if event[side] == nodes[at] and event[2] < times[at]
        ]
        amounts, partners, ages = np.reshape(own, (-1, 3)).T
        mean, age = (amounts.mean(), ages.min()) if own else (np.nan, np.nan)
        expected = [len(own), amounts.sum(), mean, age, len(set(partners))]
        np.testing.assert_allclose(found[at, side], expected, rtol=1e-5)


def test_folds_share_out_each_class_and_keep_an_account_together():
    nodes = np.arange(50).repeat(2)
    folds = folds_of(nodes, (nodes < 10).astype(int), 5, seed=0)
    assert (folds[::2] == folds[1::2]).all()
    assert np.bincount(folds[nodes < 10]).tolist() == [4] * 5


def test_ks_and_calibration():
    generator = np.random.default_rng(0)
    scores = generator.random(20_000).round(2)
    happened = generator.random(20_000) < scores
    expected = ks_2samp(scores[happened], scores[~happened]).statistic
    assert kolmogorov_smirnov(scores, happened) == pytest.approx(expected)
    for group in calibration(scores, happened):
        assert group["observed"] == pytest.approx(group["predicted"], abs=0.04)


@pytest.mark.parametrize(
    ("spellings", "options", "positive"),
    [
        (["repaid", "repaid", "default"], {}, "default"),
        (["repaid", "repaid", "default"], {"labels.positive": "repaid"}, "repaid"),
        (["1", "1.0", "0"], {}, "1"),
        (["True", "NaN", "false"], {}, "true"),
    ],
)
def test_the_scored_class_is_the_one_that_people_mean(run, tmp_path, spellings, options, positive):
    metrics = run.classify(labels(spellings), label="class", out=tmp_path, folds=2, **options)
    assert (metrics["positive"], len(metrics["labels"]["classes"])) == (positive, 2)
    rows = pq.read_table(tmp_path / "scores.parquet").to_pylist()
    assert all((row["score"] > 0.5) == (row["label"] == positive) for row in rows if row["label"])


def test_labels_dated_after_a_version_see_the_events_since(run, tmp_path):
    run = distgraph.Run(shutil.copytree(run.path, tmp_path / "run"))
    later = [
        (src, dst, 300 + at) for src, dst, at in random_events(600, ACCOUNTS + 20, instants=50)
    ]
    run.update(file_of(tmp_path, later, amount=[5] * len(later)))
    table, scores = labels("aab", ACCOUNTS + 20, on=[350] * (ACCOUNTS + 20)), []
    for version in (1, 2):
        out = tmp_path / str(version)
        distgraph.Run(run.path, version=version).classify(table, label="class", date="on", out=out)
        scores.append(pq.read_table(out / "scores.parquet")["score"].to_numpy())
    assert len(scores[0]) > ACCOUNTS
    np.testing.assert_allclose(*scores, atol=0.01)
