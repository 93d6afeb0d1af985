import math

import numpy as np
import pyarrow as pa
import pytest

from distgraph.sampling.features import Features
from distgraph.sampling.scales import fit_scales
from distgraph.store import node_table

EVENTS = "src,dst,time\n7,007,1\n007,c,2\nc,d,3\n"
HEADER = "account,is_fraud,balance,kind\n"
ROWS = ["c,1,,shop\n", "stranger,0,9,bank\n", "007,0,-3,person\n", '7,0,"1,000.5",shop\n']
TABLE = HEADER + "".join(ROWS)


def options(desk, table=TABLE, features="balance", **more):
    return {"node_table": desk.write(table, "accounts"), "node_features": features, **more}


def test_features_join_by_id_and_an_absent_account_is_counted(desk):
    store = desk.load(EVENTS, **options(desk, features="balance,kind"))
    nan = math.nan
    expected = [[math.log(1001.5), 1, 0], [-math.log(4), 0, 1], [nan, 1, 0], [nan, nan, nan]]
    np.testing.assert_allclose(store.node_features, expected, rtol=1e-6)
    assert store.node_features.dtype == np.float32
    assert store.manifest.node_table.features == ["balance", "kind=shop", "kind=person"]
    assert store.manifest.node_table.absent == 1
    assert "1 of 4 accounts are absent" in desk.said


@pytest.mark.parametrize("title", ["Balances\n\n", "# saved on Monday, at noon\n"])
def test_a_title_above_two_columns_changes_nothing(desk, title):
    table = "account,balance\n7,1\nc,2\nd,3\n"
    plain, titled = (desk.load(EVENTS, **options(desk, top + table)) for top in ("", title))
    assert titled.manifest.fingerprint == plain.manifest.fingerprint


@pytest.mark.parametrize("header", [",kind", "account,"])
def test_a_header_of_two_columns_may_have_a_blank(desk, header):
    table = options(desk, f"{header}\n7,shop\nc,bank\nd,shop\n", features=1, node_id=0)
    assert desk.load(EVENTS, **table).manifest.node_table.absent == 1


def test_accounts_first_seen_after_training_change_no_scaler_or_input(desk, monkeypatch):
    monkeypatch.setattr(node_table, "MAX_NODE_CATEGORY_VALUES", 3)
    fitted = []
    for late in ("c,m,x\nd,n,y\n", "c,a,a\nd,b,z\n"):
        table = options(desk, "id,kind,branch\n7,m,x\n007,n,y\n" + late, "kind,branch")
        store = desk.load(EVENTS, **table)
        scales = fit_scales(store.index, 1, store.node_features, 1.0)
        inputs = Features(scales, store.node_features).nodes(np.arange(4))
        fitted.append((scales, inputs[:2].tolist()))
    assert fitted[0] == fitted[1]
    assert store.node_features.shape[1] == 6
    assert inputs[2:].tolist() == [[-1] * 4] * 2  # none of the known values


def test_the_model_sees_the_training_mean_for_an_absent_account(desk):
    store = desk.load(EVENTS, **options(desk))
    scales = fit_scales(store.index, 3, store.node_features, 1.0)
    inputs = Features(scales, store.node_features).nodes(np.arange(4))
    assert inputs[:, 0].tolist() == pytest.approx([1, -1, 0, 0])


def test_without_a_table_nodes_have_no_features(desk):
    assert desk.load(EVENTS).node_features.shape == (4, 0)


def test_the_fingerprint_follows_the_values_but_not_their_order(desk):
    def fingerprint(rows):
        table = options(desk, HEADER + "".join(rows), "balance,kind")
        return desk.load(EVENTS, **table).manifest.fingerprint

    assert fingerprint(ROWS) == fingerprint(ROWS[::-1])
    assert fingerprint(ROWS) != fingerprint([row.replace("-3", "-4") for row in ROWS])


def test_a_parquet_table_may_name_its_id_and_hold_categories_of_digits(desk, bucket):
    table = pa.table({"who": ["d", "c"], "branch": [12, 11]})
    given = options(desk, table, [], node_id="who", node_categories="branch")
    store = desk.load(EVENTS, store=f"{bucket}/store", **given)
    assert store.node_features[2:].tolist() == [[1, 0], [0, 1]]


@pytest.mark.parametrize(
    ("column", "more", "described"),
    [
        ("id", {"node_side": "src"}, [2]),
        ("id", {"node_side": "dst"}, [1, 3]),
        ("payer", {"node_id": "payer"}, [2]),
        ("Shop", {"node_id": "shop"}, [1, 3]),
    ],
)
def test_in_a_bipartite_store_a_table_describes_one_side(desk, column, more, described):
    given = options(desk, f"{column},balance\n0,0\n1,0\n", bipartite=True, dst="shop", **more)
    store = desk.load("payer,shop,time\n5,0,1\n0,1,2\n", **given)
    assert np.flatnonzero(store.node_features[:, 0] == 0).tolist() == described


def test_a_table_of_no_side_describes_both_unless_they_share_an_id(desk):
    given = options(desk, "id,balance\n0,0\n1,0\n", bipartite=True)
    assert "Set data.node_side" in desk.refusal("src,dst,time\n5,0,1\n0,1,2\n", **given)
    store = desk.load("src,dst,time\n0,1,1\n", **given)
    assert store.node_features.tolist() == [[0], [0]]
    store = desk.append(store, "src,dst,time\n1,0,2\n", **given)
    assert np.isnan(store.node_features[:, 0]).tolist() == [False, False, False, True]


@pytest.mark.parametrize(("user", "described"), [("0", [1]), ("1", [0, 1])])
def test_the_events_own_name_for_a_side_comes_before_a_usual_one(desk, user, described):
    given = options(desk, "user_id,balance\n0,0\n1,0\n", bipartite=True, src="shop", dst="user_id")
    store = desk.load(f"shop,user_id,time\n0,{user},1\n", **given)
    assert np.flatnonzero(store.node_features[:, 0] == 0).tolist() == described


@pytest.mark.parametrize(
    ("table", "features", "said"),
    [
        (TABLE, [], "Set data.node_features"),
        (TABLE, "age", "no column 'age'. Set data.node_features"),
        ("id,balance\nc,1\nd,2\nc,1\n", "balance", "row 4: 'id' is 'c'; an earlier row"),
        ("id,balance\nc,1\n7,2\nd,lots\n", "balance", "row 4: 'balance' is 'lots'"),
        ("id,balance\nx,1\n", "balance", "ids look like '7'"),
        ("who,balance\nc,1\n", "balance", "Set data.node_id"),
    ],
)
def test_mistakes_in_the_table_are_named(desk, table, features, said):
    assert said in desk.refusal(EVENTS, **options(desk, table, features))


def test_a_store_is_reused_only_while_its_table_is_unchanged(desk):
    store = desk.load(EVENTS, **options(desk))
    assert desk.load(EVENTS, store=store.url, **options(desk)) == store
    changed = options(desk, HEADER + ROWS[0])
    assert "accounts has changed" in desk.refusal(EVENTS, store=store.url, **changed)


def test_a_later_table_may_have_lost_a_categorys_value_or_respelt_its_header(desk):
    table = options(desk, "id,kind,age\n7,vip,0\nc,12,0\n", "age", node_categories="kind")
    store = desk.load(EVENTS, **table)
    later = desk.write("id,Kind,AGE\n7,12.0,0\ne,12.0,0\nf,new,0\n", "later.csv")
    store = desk.append(store, "src,dst,time\ne,f,4\n", node_table=later)
    assert store.manifest.node_table.features == ["age", "kind=vip", "kind=12"]
    assert store.node_features[[0, 4, 5]].tolist() == [[0, 1, 0], [0, 0, 1], [0, 0, 0]]
    assert store.manifest.node_table.absent == np.isnan(store.node_features[:, 0]).sum() == 2


def test_the_decimal_mark_of_the_events_leaves_a_parquet_tables_numbers_alone(desk):
    table = pa.table({"id": ["7"], "balance": [1.125]})
    store = desk.load(EVENTS, decimal=",", **options(desk, table))
    assert store.node_features[0] == pytest.approx(math.log1p(1.125))


def test_an_append_can_be_repeated_after_the_table_has_moved_on(desk):
    store, day = desk.load(EVENTS, **options(desk)), desk.write("src,dst,time\nc,d,4\n", "day.csv")
    store = desk.append(store, day, **options(desk))
    assert desk.append(store, day, **options(desk, HEADER + ROWS[0])) == store
