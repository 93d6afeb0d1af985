"""`embed` and `predict`."""

import csv
import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
import yaml

import distgraph
from distgraph.inference import outlook
from distgraph.inference.destination import Destination
from graphs import SMALL, file_of, random_events
from inference_runs import FIRST, LATER, assert_same_embeddings, columns, options_of, vectors

ACCOUNTS = [f"a{number}" for number in range(30)]


def test_as_of_a_time_only_earlier_events_count(copy_of, family, tmp_path):
    time = LATER[110][2]
    earlier = [event for event in LATER if event[2] < time]
    whole, cut = copy_of(family, "whole"), copy_of(family, "cut")
    whole.update(file_of(tmp_path, LATER, **columns(LATER)))
    cut.update(file_of(tmp_path, earlier, **columns(earlier)))
    assert_same_embeddings(whole.embed(at=time), cut.embed(at=time))
    assert not whole.embed(at=time + 1).equals(cut.embed(at=time + 1))
    tops = [one.predict(ACCOUNTS[:5], top_k=3, at=time) for one in (whole, cut)]
    assert tops[0].drop_columns("score").equals(tops[1].drop_columns("score"))
    np.testing.assert_allclose(*(top["score"] for top in tops), atol=1e-4)


def test_the_callers_default_tensors_change_nothing_and_come_back(copy_of, tmp_path):
    usual = copy_of("nef_tgn").predict(["a7"], top_k=3)
    options = options_of("nef_tgn") | {"data.path": file_of(tmp_path, FIRST, **columns(FIRST))}
    torch.set_default_dtype(torch.float64)
    try:
        with torch.device("meta"):
            distgraph.train(options, out=tmp_path / "other", quiet=True)
            assert distgraph.Run(tmp_path / "other").predict(["a7"], top_k=3).equals(usual)
            assert (torch.ones(1).dtype, torch.ones(1).is_meta) == (torch.float64, True)
    finally:
        torch.set_default_dtype(torch.float32)


def test_five_likeliest_recipients_use_original_ids_and_repeat(run):
    top = run.predict(["a7"], top_k=5, at=900)
    assert top.equals(run.predict(["a7"], top_k=5, at=900))
    assert run.embed(["a7"], at=900).equals(run.embed(["a7"], at=900))
    rows = top.to_pylist()
    assert [(row["src"], row["rank"]) for row in rows] == [("a7", rank) for rank in range(1, 6)]
    assert {row["dst"] for row in rows[:2]} == {"a8", "a9"}
    scores = [row["score"] for row in rows]
    assert scores == sorted(scores, reverse=True)
    pairs = run.score([("a7", row["dst"]) for row in rows], at=900)
    np.testing.assert_allclose(pairs["score"], scores, atol=1e-5)


@pytest.mark.parametrize("new_only", [False, True])
def test_the_top_equals_that_of_scoring_every_account(run, new_only):
    paid = {event[:2] for event in FIRST}
    pairs = [(src, dst) for src in ACCOUNTS for dst in ACCOUNTS if src != dst]
    pairs = [pair for pair in pairs if not (new_only and pair in paid)]
    scored = sorted(zip(run.score(pairs)["score"].to_pylist(), pairs, strict=True), reverse=True)
    top = run.predict(top_k=3, new_only=new_only).to_pylist()
    assert len(top) == 90
    for src in ACCOUNTS:
        expected = [score for score, pair in scored if pair[0] == src][:3]
        assert [row["score"] for row in top if row["src"] == src] == pytest.approx(
            expected, abs=1e-5
        )
    assert any(row["past_payments"] for row in top) != new_only


def test_the_evidence_matches_a_plain_count(run):
    past = [event for event in FIRST if event[2] < 700]

    def partners(node):
        return {other for *ends, _ in past if node in ends for other in ends} - {node}

    pairs = [("a4", "a5"), ("a5", "a4"), ("a4", "a7"), ("a4", "a20")]
    for (src, dst), row in zip(pairs, run.score(pairs, at=700).to_pylist(), strict=True):
        times = [time for *ends, time in past if ends == [src, dst]]
        assert (row["past_payments"], row["last_payment"]) == (len(times), max(times, default=None))
        assert row["payments_back"] == sum(event[:2] == (dst, src) for event in past)
        assert set(row["shared_examples"]) == partners(src) & partners(dst)
        assert row["shared_counterparties"] == len(partners(src) & partners(dst))


def test_an_id_never_seen_is_scored_as_one_without_history_and_flagged(run, tmp_path):
    run.update(file_of(tmp_path, LATER, **columns(LATER)))
    pairs = [("nobody", "a1"), ("a35", "a1"), ("a1", "nobody"), ("nobody", "other")]
    rows = run.score(pairs, at=1000).to_pylist()  # a35 opens later
    assert [(row["src"], row["dst"]) for row in rows] == pairs
    assert [(row["src_known"], row["dst_known"]) for row in rows] == [
        *[(False, True)] * 2,
        (True, False),
        (False, False),
    ]
    assert all(0 < row["score"] < 1 for row in rows)
    assert rows[0]["score"] == pytest.approx(rows[1]["score"], abs=1e-6)
    assert run.score([("a35", "a36")])["src_known"].to_pylist() == [True]
    assert len(run.predict(["nobody"], top_k=4)) == 4
    assert run.embed(["a1", "nobody", "a1"])["known"].to_pylist() == [True, False, True]


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("a2\na1\n", {}),
        ("node\na2\n\na1\n", {}),
        ("\ufeffName;Account\r\nx; a2\r\ny;a1\r\n", {}),
        ("who,else\na2,x\na1,y\n", {"node": "who"}),
        ("x,a2\ny,a1\n", {"node": 1}),
    ],
)
def test_a_list_of_accounts_is_read_as_people_save_it(copy_of, tmp_path, text, options):
    run, out = copy_of("nef_tgn"), tmp_path / "out.parquet"
    (tmp_path / "list.csv").write_text(text)
    distgraph.embed(run=run.path, nodes=tmp_path / "list.csv", out=out, **options)
    assert pq.read_table(out)["node"].to_pylist() == ["a2", "a1"]
    found, everyone = vectors(pq.read_table(out)), vectors(run.embed())
    np.testing.assert_allclose(found["a2"], everyone["a2"], atol=1e-5)


def test_ids_stay_themselves_in_parquet_and_text_in_a_spreadsheet(tmp_path):
    ids = [
        "7",
        "007",
        "1000000000000000",
        "801885E60",
        "=1+1",
        "-2+3",
        "@x",
        'a,"b',
        "0xAb",
        "DE89",
    ]
    events = [(ids[n % 10], ids[(n + 1) % 10], f"2024-03-{1 + n // 4:02}") for n in range(100)]
    run, options = tmp_path / "run", SMALL | {"train.epochs": 1}
    distgraph.train(options, data={"path": file_of(tmp_path, events)}, out=run, quiet=True)
    assert distgraph.Run(run).embed()["node"].to_pylist() == ids
    last = distgraph.Run(run).score([("7", "007")])["last_payment"][0].as_py()
    assert last.isoformat() == "2024-03-23T00:00:00+00:00"
    for job, column in ((distgraph.embed, "node"), (distgraph.predict, "src")):
        facts = job(run=run, out=tmp_path / f"{column}.csv", quiet=True)
        with (tmp_path / f"{column}.csv").open() as file:
            rows = list(csv.DictReader(file))
        written = list(dict.fromkeys(row[column] for row in rows))
        assert written == ["7", *(f"'{one}" for one in ids[1:7]), *ids[7:]]
        assert not any(cell[:1] in ("=", "@") for row in rows for cell in row.values())
        assert json.loads((tmp_path / f"{column}.csv.json").read_text())["as_of"] == facts["as_of"]
    assert distgraph.Run(run).score(tmp_path / "src.csv")["src_known"].to_numpy().all()


def test_a_bipartite_run_keeps_its_sides_apart(tmp_path):
    events = [(n % 7, n % 5, n) for n in range(200)]
    data = {"path": file_of(tmp_path, events), "bipartite": True}
    distgraph.train(SMALL | {"train.epochs": 1}, data=data, out=tmp_path / "run", quiet=True)
    run = distgraph.Run(tmp_path / "run")
    sides = run.embed().group_by("side").aggregate([("node", "count")])
    assert dict(zip(*sides.to_pydict().values(), strict=True)) == {"src": 7, "dst": 5}
    top = run.predict()
    assert (len(top), min(top["past_payments"].to_pylist())) == (35, 5)


def test_every_output_records_where_it_came_from(run, tmp_path):
    recorded = json.loads(run.embed(["a1"], at=500).schema.metadata[b"distgraph"])
    version = json.loads((run.path / "versions/1/version.json").read_text())
    assert (recorded["version"], recorded["as_of"]) == (1, "500")
    assert recorded["weights_fingerprint"] == version["weights"]["fingerprint"]
    assert recorded["store_fingerprint"] == version["store_fingerprint"]
    assert len(recorded["nodes_fingerprint"]) == 64


def test_an_earlier_output_is_not_taken_for_one_written_elsewhere(copy_of, tmp_path, monkeypatch):
    run, out, opened = copy_of("nef_tgn").path, tmp_path / "out.parquet", Destination.opened
    distgraph.embed(run=run, out=out)
    elsewhere = Destination.at(str(tmp_path / "elsewhere.parquet"), {})
    monkeypatch.setattr(Destination, "opened", lambda _, *leads: opened(elsewhere, *leads))
    with pytest.raises(distgraph.DistgraphError, match="cannot be seen from here"):
        distgraph.embed(run=run, out=out)


def test_an_output_replaces_an_earlier_one_and_never_a_users_file(copy_of, tmp_path):
    run, mine = copy_of("nef_tgn"), file_of(tmp_path, FIRST)
    for _ in range(2):
        assert distgraph.embed(run=run.path, out=tmp_path / "out.parquet")["rows"] == 30
    with pytest.raises(distgraph.DistgraphError, match="not as distgraph wrote it"):
        distgraph.predict(run=run.path, out=mine)
    assert len(pq.read_table(mine)) == len(FIRST)


def test_a_run_needs_no_model_options_and_refuses_another_store(run, tmp_path):
    assert len(run.embed()["embedding"][0]) == SMALL["model.width"] + 16
    distgraph.ingest(data={"path": file_of(tmp_path, LATER)}, store=tmp_path / "other", quiet=True)
    with pytest.raises(distgraph.DistgraphError, match="other holds other events or ids"):
        run.embed(store=tmp_path / "other")


def test_a_run_cannot_choose_code_to_import_and_altered_weights_are_named(copy_of):
    run = copy_of("nef_tgn")
    weights, config = run.path / "versions/1/weights.safetensors", run.path / "config.yaml"
    weights.write_bytes(weights.read_bytes()[:-1] + b"\x01")
    with pytest.raises(distgraph.DistgraphError, match="is damaged or missing"):
        run.embed()
    options = yaml.safe_load(config.read_text())
    options["model"]["factory"] = "this.Model"
    config.write_text(yaml.safe_dump(options))
    with pytest.raises(distgraph.DistgraphError, match="trust_code=true"):
        run.embed()


def test_edgebank_predicts_and_has_no_embeddings(tmp_path):
    data = {"path": file_of(tmp_path, FIRST)}
    distgraph.train(model="edgebank", data=data, out=tmp_path / "run", quiet=True)
    run = distgraph.Run(tmp_path / "run").update(file_of(tmp_path, LATER), finetune=True)
    assert run.predict(["a3"], top_k=2)["dst"].to_pylist() in (["a4", "a5"], ["a5", "a4"])
    with pytest.raises(distgraph.DistgraphError, match="no embeddings"):
        run.embed()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"at": 0}, "not after the first event"),
        ({"at": "yesterday"}, "at is 'yesterday'"),
        ({"pairs": "x.csv", "new_only": True}, "pairs cannot go with"),
        ({"nodes": "absent.csv"}, "Check nodes"),
        ({"run": "absent"}, "is no run"),
        ({"topk": 3}, "Did you mean top_k"),
    ],
)
def test_a_mistake_is_named(trained_once, tmp_path, options, message):
    given = {"run": trained_once("nef_tgn"), "out": tmp_path / "out.parquet"}
    with pytest.raises(distgraph.DistgraphError, match=message):
        distgraph.predict(given | options)
    assert not list(tmp_path.iterdir())


def test_one_seed_of_several_is_a_run(tmp_path):
    options = options_of("nef_tgn") | {"seeds": 2, "train.epochs": 1}
    distgraph.train(
        options, data={"path": file_of(tmp_path, FIRST)}, out=tmp_path / "a", quiet=True
    )
    moved = (tmp_path / "a").rename(tmp_path / "b")
    assert len(distgraph.Run(moved / "seed-1").embed()) == 30
    with pytest.raises(distgraph.DistgraphError, match="seed-N"):
        distgraph.Run(moved).embed()


def test_a_csv_that_was_edited_and_a_file_in_the_place_of_its_record_are_kept(copy_of, tmp_path):
    run, out = copy_of("nef_tgn"), tmp_path / "leads.csv"
    for _ in range(2):
        distgraph.predict(run=run.path, out=out, quiet=True)
    out.write_text(out.read_text() + "my notes")
    (tmp_path / "other.csv.json").write_text("{}")
    for name in ("leads.csv", "other.csv"):
        with pytest.raises(distgraph.DistgraphError, match="not as distgraph wrote it"):
            distgraph.predict(run=run.path, out=tmp_path / name)


def test_lists_may_be_tables_and_ids_may_span_columns(tmp_path):
    events = [(n % 5, (n + 1) % 5, n) for n in range(50)]
    data = {
        "path": file_of(tmp_path, events, bank=["0/1"] * 50),
        "src": "bank,src",
        "dst": "bank,dst",
    }
    distgraph.train(SMALL | {"train.epochs": 1}, data=data, out=tmp_path / "run", quiet=True)
    run = distgraph.Run(tmp_path / "run")
    listed = run.embed([("0/1", 3)])
    assert listed["known"].to_pylist() == [True]
    assert run.embed(listed.select(["node"]).to_pandas()).equals(listed)
    assert run.score(run.predict(top_k=1).to_pandas()[["src", "dst"]])["dst_known"].to_numpy().all()


def test_ids_may_be_tensors(tmp_path):
    events = {"src": [7, 8, 9] * 9, "dst": [8, 9, 7] * 9, "time": range(27)}
    distgraph.train(model="edgebank", data=pa.table(events), out=tmp_path, quiet=True)
    run = distgraph.Run(tmp_path)
    assert run.score(torch.tensor([[7, 8]])) == run.score([(7, 8)])
    assert run.predict(torch.tensor([[7], [8]])) == run.predict([7, 8])


def test_the_horizon_ranks_by_what_senders_went_on_to_pay_and_never_looks_ahead(
    tmp_path, monkeypatch
):
    """Each account pays the next two, which a link model of one step has not learnt."""
    generator = np.random.default_rng(0)
    senders = generator.integers(100, size=6000).tolist()
    events = [(src, (src + 1 + (at // 3) % 2) % 100, at) for at, src in enumerate(senders)]
    data = {"path": file_of(tmp_path, events[:5000])}
    distgraph.train(SMALL | {"train.max_steps": 1}, data=data, out=tmp_path / "run", quiet=True)
    run = distgraph.Run(tmp_path / "run")
    top, alone = run.predict(top_k=2, at=5000), run.predict(top_k=2, at=5000, horizon=None)
    assert {(int(r["dst"]) - int(r["src"])) % 100 for r in top.to_pylist()} == {1, 2}
    assert alone["score"].equals(alone["next_event_score"])
    assert not top["score"].equals(top["next_event_score"])

    fits, fit = [], outlook.fit_trees
    monkeypatch.setattr(outlook, "fit_trees", lambda *a, **k: fits.append(1) or fit(*a, **k))
    assert run.predict(top_k=2, at=5000).equals(top)
    assert not fits
    assert run.update(file_of(tmp_path, events[5000:])).predict(top_k=2, at=5000).equals(top)
    assert not run.predict(top_k=2, at=5000, horizon="20%").equals(top)
    assert len(fits) == 2


def test_of_two_jobs_with_one_out_the_later_wins_whole(tmp_path):
    out = tmp_path / "out[1].csv"

    def overtaken():
        with Destination.at(str(out), {"job": "first"}).opened() as write:
            write({"job": ["first"] * 9999})
            with Destination.at(str(out), {"job": "second"}).opened() as write_too:
                write_too({"job": ["second"]})
            write({"job": ["first"] * 9999})

    with pytest.raises(distgraph.DistgraphError, match="by a later job"):
        overtaken()
    assert '"job": "second"' in out.with_suffix(".csv.json").read_text()
    assert out.read_text().split() == ['"job"', '"second"']
    assert not list(tmp_path.glob("*.partial"))


def test_lists_and_labels_of_recipients_stay_on_their_side(tmp_path):
    customers, shops, times = zip(*random_events(900, 60), strict=True)
    shops = [shop % 20 for shop in shops]
    amounts = [10 ** (2 * (shop % 2)) for shop in shops]
    events = pa.table({"customer": customers, "shop": shops, "time": times, "amount": amounts})
    data = {"path": events, "src": "customer", "dst": "shop", "bipartite": True}
    distgraph.train(SMALL | {"train.max_steps": 2}, data=data, out=tmp_path / "run", quiet=True)
    run, listed = distgraph.Run(tmp_path / "run"), pa.table({"shop": [5, 6, 40]})

    by_name, by_option = run.embed(listed, node="shop"), run.embed([5, 6, 40], side="dst")
    assert by_name.equals(by_option)
    assert by_name["known"].to_pylist() == [True, True, False]
    every_shop = vectors(run.embed(side="dst"))
    assert len(every_shop) == 20
    np.testing.assert_allclose(vectors(by_name)["5"], every_shop["5"], atol=1e-5)
    assert set(by_name["side"].to_pylist()) == {"dst"}
    assert run.embed(pa.table({"recipient": [5, 6, 40]})).equals(by_name)
    assert run.embed([5])["side"].to_pylist() == ["src"]
    with pytest.raises(distgraph.DistgraphError, match="lists recipients"):
        run.predict(listed, node="shop")

    labels = pa.table({"shop": range(20), "dear": [shop % 2 for shop in range(20)]})
    metrics = run.classify(labels, label="dear", node="shop", out=tmp_path / "out", folds=2)
    assert metrics["aggregates"]["auc"] > 0.9
    assert pq.read_metadata(tmp_path / "out/scores.parquet").num_rows == 20


def test_a_quiet_job_still_warns_of_look_ahead(copy_of, caplog, capsys):
    run = copy_of("nef_tgn")
    run.embed(["a7"])
    assert not caplog.text
    run.embed(["a7"], at=100)
    assert "Warning: the weights learnt from events until" in caplog.text
    assert not capsys.readouterr().out
