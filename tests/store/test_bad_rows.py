import pyarrow.parquet as pq
import pytest

MESSY = """src,dst,time,amount
a,b,1,5
a,b
a,b,soon,6
a,b,3,7,extra
b,c,4,8
b,c,5,lots
b,,6,9
"""


def skipped(store, *columns):
    table = pq.read_table(f"{store.url}/skipped.parquet")
    return list(zip(*(table[column].to_pylist() for column in columns), strict=True))


def test_a_bad_row_stops_ingest_and_names_the_way_past_it(desk):
    for row in ("a,b", "a,b,soon,6", "a,b,2,lots"):
        message = desk.refusal(f"src,dst,time,amount\na,b,1,5\n{row}\na,b,3,5\n")
        assert "payments.csv, row 3: " in message
        assert "data.bad_rows=skip" in message


def test_on_request_bad_rows_are_counted_and_kept_under_their_own_numbers(desk):
    store = desk.load(MESSY, bad_rows="skip")
    assert desk.events(store) == [("a", "b", 1, 5), ("b", "c", 4, 8)]
    assert store.manifest.data.skipped == 5
    assert skipped(store, "row", "reason", "time", "amount", "line") == [
        (3, "with the wrong number of columns", None, None, "a,b"),
        (4, "with an unreadable time", "soon", "6", None),
        (5, "with the wrong number of columns", None, None, "a,b,3,7,extra"),
        (7, "with an unreadable number", "5", "lots", None),
        (8, "without a recipient", "6", "9", None),
    ]
    assert "1 with an unreadable number, 2 with the wrong number of columns" in desk.said


def test_each_file_keeps_its_own_bad_rows(desk):
    desk.write("src,dst,time\nx\ny\na,b,1\na,,2\na,b,3\n", "input/1.csv")
    desk.write("src,dst,time\na,,4\na,b,5\nz\n", "input/2.csv")
    store = desk.ingest(desk.folder / "input", bad_rows="skip")
    found = [(file[-5:], row) for file, row in skipped(store, "file", "row")]
    assert found == [("1.csv", 2), ("1.csv", 3), ("1.csv", 5), ("2.csv", 2), ("2.csv", 4)]


@pytest.mark.parametrize("bad_rows", ["stop", "skip"])
@pytest.mark.parametrize("above", [1, 100])
def test_an_open_quote_is_never_skipped_since_it_swallows_later_rows(desk, bad_rows, above):
    text = "src,dst,time\n" + "a,b,1\n" * above + '"c,d,2\ne,f,3\n'
    assert f"row {above + 2}: a quoted value" in desk.refusal(text, bad_rows=bad_rows)


def test_a_file_of_only_bad_rows_names_the_first(desk):
    assert "row 2: 'time' is 'x'" in desk.refusal("src,dst,time\na,b,x\n", bad_rows="skip")


def test_a_feature_may_share_a_name_with_the_columns_that_explain_a_skipped_row(desk):
    store = desk.load("src,dst,time,line\na,b,1,5\na,,2,6\nx\n", features="line", bad_rows="skip")
    assert skipped(store, "row", "line") == [(3, None), (4, "x")]
