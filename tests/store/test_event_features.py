from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from distgraph.errors import DistgraphError


def csv_of(*amounts, separator=","):
    rows = [["src", "dst", "time", "amount"], *(["a", "b", "1", f'"{x}"'] for x in amounts)]
    return "".join(separator.join(row) + "\n" for row in rows)


def amounts(desk, *written, **options):
    return [event[3] for event in desk.events(desk.load(csv_of(*written), **options))]


def test_no_amount_overflows(desk):
    store = desk.load(csv_of(0, "-12.50", 10**24, 58 * 10**75))
    assert [event[3] for event in desk.events(store)] == [0, -12.5, 1e24, 5.8e76]
    expected = [0, -np.log(13.5), np.log(1e24), np.log(5.8e76)]
    assert store.index.numbers[:, 0].tolist() == pytest.approx(expected)


@pytest.mark.parametrize(
    ("written", "values"),
    [
        (["1,000,000", "2,500", "0.5"], [1e6, 2500, 0.5]),
        (["1.234,56", "2,500", "1.000"], [1234.56, 2.5, 1000]),
        (["0,125", "3"], [0.125, 3]),
        (["1.234", "2.500"], [1.234, 2.5]),
        (["1 234,5", "1\u00a0000"], [1234.5, 1000]),
        (["1'234.50", "12,34,567.00"], [1234.5, 1234567]),
        (["$5.00", "-€2", "(3.5)", "4-", "\u22125", "1e3"], [5, -2, -3.5, -4, -5, 1000]),
        (["", "n/a", "1"], [None, None, 1]),
    ],
)
def test_amounts_are_read_as_people_write_them(desk, written, values):
    assert amounts(desk, *written) == values


@pytest.mark.parametrize("marks", [",.", ".,", " ,", "'."])
def test_random_amounts_survive_each_spelling(desk, marks):
    random = np.random.default_rng(0)
    values = (random.lognormal(5, 4, 300) * random.choice([-1, 1], 300)).round(2).tolist()
    written = [f"{value:,.2f}".translate(str.maketrans(",.", marks)) for value in values]
    assert amounts(desk, *written) == values


def test_a_doubtful_mark_is_refused_until_it_is_named(desk):
    assert "row 3: 'amount' is '1,250'" in desk.refusal(csv_of(7, "1,250"))
    assert "data.decimal" in desk.refusal(csv_of("1.250", separator=";"))
    assert amounts(desk, "1,250", decimal=".") == [1250]
    assert amounts(desk, "1,250", decimal=",") == [1.25]


@pytest.mark.parametrize("bad", ["about 5", "inf", "1e999", "1,5", "1_000", "0x10", "(-5)", "5%"])
def test_an_unreadable_amount_names_file_row_and_column(desk, bad):
    assert f"payments.csv, row 4: 'amount' is '{bad}'" in desk.refusal(csv_of(1.5, 2.5, bad))


def test_blank_features_are_marked_in_the_index(desk):
    index = desk.load("src,dst,time,amount,type\na,b,1,,\na,b,2,0,card\n").index
    assert np.isnan(index.numbers[:, 0]).tolist() == [True, False]
    assert index.codes[:, 0].tolist() == [-1, 0]


def test_labels_and_row_numbers_never_become_features_by_themselves(desk):
    text = ",From,TO,Time,Value,Amount,Type,Currency,isFraud,label\n0,a,b,1,9,5,2,EUR,1,1\n"
    manifest = desk.load(text).manifest
    assert (manifest.numbers, manifest.categories) == (["Amount"], ["Type", "Currency"])
    assert "Unused: column0, Value, isFraud, label" in desk.said


def test_named_features_are_numbers_or_categories_by_their_values(desk):
    text = "src,dst,time,fee,channel,mcc,amount\na,b,1,0.5,web,0742,9\n"
    store = desk.load(text, features="fee,channel", categories="mcc")
    assert store.manifest.numbers == ["fee"]
    assert store.manifest.category_values == {"channel": ["web"], "mcc": ["0742"]}
    assert desk.load(text, features=[]).manifest.numbers == []


def test_features_may_have_any_name(desk):
    names = ["payer", "payee", "day", "time", "position", "feature0", "a\"b'; --", "x, y"]
    values = [["a", "a", "a"], ["b", "b", None], [2, 1, 3], *[[9, 8, 7]] * 5]
    store = desk.load(pa.table(values, names), time="day", features=names[3:])
    assert store.manifest.numbers == ["time_", *names[4:]]
    assert desk.events(store) == [("a", "b", 1, *[8] * 5), ("a", "b", 2, *[9] * 5)]
    assert desk.load(pa.table(values, names), time=2, features="x, y").manifest.numbers == ["x, y"]


@pytest.mark.parametrize("appended", [False, True])
def test_a_csvs_decimal_comma_leaves_parquet_numbers_alone(desk, appended):
    written = desk.write("src;dst;time;amount\na;b;1;12,50\n", "in/1.csv")
    amount = pa.array([Decimal("12.125")], pa.decimal128(10, 3))
    store = desk.ingest(written) if appended else desk.folder / "store"
    desk.write(pa.table({"src": ["a"], "dst": ["b"], "time": [2], "amount": amount}), "in/2.pq")
    assert [event[-1] for event in desk.events(desk.append(store, written.parent))] == [
        12.5,
        12.125,
    ]


@pytest.mark.parametrize(
    "first",
    [
        "src,dst,time,amount\na,b,1,12\n",
        pa.table({"src": ["a"], "dst": ["b"], "time": [1], "amount": [12.5]}),
    ],
)
def test_a_point_in_a_file_with_semicolons_is_in_doubt_behind_another_file(desk, first):
    desk.write(first, "in/1")
    folder = desk.write("src;dst;time;amount\na;b;2;1.250\n", "in/2").parent
    with pytest.raises(DistgraphError, match="decimals or thousands"):
        desk.ingest(folder)


def test_a_category_saved_as_a_float_is_the_same_value(desk):
    store = desk.load("src,dst,time,type\na,b,1,5411\na,b,2,5411.0\na,b,3,1.5\na,b,4,5411.00\n")
    assert store.manifest.category_values == {"type": ["5411", "1.5"]}


def test_nan_in_parquet_is_missing(desk):
    values = {"amount": [1.5, np.nan, 2], "type": [1, np.nan, 2]}
    store = desk.load(pa.table({"src": ["a"] * 3, "dst": ["b"] * 3, "time": [1, 2, 3]} | values))
    assert desk.events(store)[1] == ("a", "b", 2, None, None)


def with_amounts(amounts, name="amount", **columns):
    count = len(amounts)
    ends = {"src": ["a"] * count, "dst": ["b"] * count, "time": list(range(count))}
    return pa.table(ends | columns | {name: amounts})


@pytest.mark.parametrize(
    ("texts", "kind"),
    [
        (["0.1", "1234.56", "-7"], pa.float32()),
        (["0.1", "1e-300", "-7"], pa.float64()),
        (["0.1", "9007199254740993.000000001", "-7"], pa.decimal128(38, 9)),
        (["0", "9007199254740993", "18446744073709551615"], pa.uint64()),
    ],
)
def test_a_parquet_number_is_the_one_that_its_text_is(desk, texts, kind):
    written = pa.array([*texts, None])
    typed = desk.load(with_amounts(written.cast(kind)))
    assert typed.manifest.fingerprint == desk.load(with_amounts(written)).manifest.fingerprint


def test_among_equal_parquet_numbers_nan_is_still_missing_and_infinity_refused(desk):
    store = desk.load(with_amounts([1.5, np.nan, 1.5]))
    assert [event[3] for event in desk.events(store)] == [1.5, None, 1.5]
    assert "row 2: 'amount' is '-inf'" in desk.refusal(with_amounts([1.5, -np.inf, 1.5]))


@pytest.mark.parametrize("amount", [7.0, Decimal(1234567890123456789012)])
def test_a_skipped_row_keeps_its_parquet_number(desk, amount):
    blank = {"src": ["a", None, None], "dst": ["b", None, None], "time": [1, None, None]}
    store = desk.load(with_amounts([amount, amount, None], **blank))
    assert pq.read_table(store.paths("skipped.parquet"))["amount"].to_pylist() == [f"{amount:.0f}"]


def test_a_category_may_be_a_number_in_a_later_parquet_file(desk):
    desk.write("src,dst,time,branch\n" + "a,b,0,north\n" * 5 + "a,b,0,7\n", "in/1.csv")
    desk.write(with_amounts([7.0], "branch"), "in/2.parquet")
    desk.write(with_amounts([2**62 + 1], "branch"), "in/3.parquet")
    store = desk.ingest(desk.folder / "in", features="branch")
    assert store.manifest.category_values == {"branch": ["north", "7", str(2**62 + 1)]}


def test_a_later_files_parquet_numbers_count_in_telling_a_number_from_a_category(desk):
    desk.write("src,dst,time,x\na,b,0,?\n", "in/1.csv")
    desk.write(with_amounts([1.5, 2.5], "x"), "in/2.parquet")
    assert desk.ingest(desk.folder / "in", features="x", bad_rows="skip").manifest.numbers == ["x"]


def test_nan_among_equal_parquet_numbers_is_no_class_or_value(desk):
    table = with_amounts([1.0, np.nan, 1.0], "type", flag=[1.0, 1.0, np.nan])
    manifest = desk.load(table, label="flag").manifest
    assert (manifest.classes, manifest.category_values) == (["1"], {"type": ["1"]})
