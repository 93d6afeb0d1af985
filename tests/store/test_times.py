import subprocess
import sys
from datetime import UTC, date, datetime, timedelta

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from distgraph.store import cells
from distgraph.store.store import Store
from distgraph.store.time_scale import TICKS_PER_SECOND, TimeScale

MARCH_1 = 1_709_251_200  # 2024
DAY = 86_400


def csv_of(*times):
    return "src,dst,time\n" + "".join(f'a,b,"{time}"\n' for time in times)


@pytest.mark.parametrize(
    ("written", "unit", "ticks"),
    [
        ([1_700_000_001, 1_700_000_000], "s", [1_700_000_000, 1_700_000_001]),
        ([1_700_000_000_001], "ms", [1_700_000_000_001]),
        ([1_700_000_000_000_001], "us", [1_700_000_000_000_001]),
        ([1_700_000_000_000_000_001], "ns", [1_700_000_000_000_000_001]),
        (["1700000000.9", "1700000001"], "s", [1_700_000_000, 1_700_000_001]),
        (["1.7e+09", "1.700000001000000000e+09"], "s", [1_700_000_000, 1_700_000_001]),
        (["1.7E+09", "1.700000037E+09"], "s", [1_700_000_000, 1_700_000_037]),
        (["2024-03-01 11:00:00 Australia/Hobart"], "s", [MARCH_1]),
        (["0.0", "529920.0", "-3"], "counter", [-3, 0, 529_920]),
        ([14_665_297, 14_665_854], "counter", [14_665_297, 14_665_854]),
        (["0.25", "0.5", "1e-3", "2"], "counter", [1, 250, 500, 2000]),
        (["2040-01-01"], "s", [2_208_988_800]),
        (["2024-03-01 12:00+02:00", "2024-03-01T10:00Z"], "s", [MARCH_1 + 36_000] * 2),
        (["2024-03-01 01:00:00 CET", "2024-03-01 00:00:00"], "s", [MARCH_1] * 2),
        (["2024-03-01 02:00:00 +0200", "2024/03/01 00:00", "2024.03.01"], "s", [MARCH_1] * 3),
        (["2024-03-01T00:00:00.250Z"], "ms", [MARCH_1 * 10**3 + 250]),
        (["2024-03-01T00:00:00.000000007Z"], "ns", [MARCH_1 * 10**9 + 7]),
        (["01.03.2024", "13.03.2024"], "s", [MARCH_1, MARCH_1 + 12 * DAY]),
        (["3/1/2024 1:00 PM", "3/13/2024"], "s", [MARCH_1 + 13 * 3600, MARCH_1 + 12 * DAY]),
        (["1 Mar 2024", "March 2, 2024"], "s", [MARCH_1, MARCH_1 + DAY]),
    ],
)
def test_times_keep_their_order_and_gaps(desk, written, unit, ticks):
    store = desk.load(csv_of(*written))
    assert (store.manifest.time.unit, store.index.time.tolist()) == (unit, ticks)


@pytest.mark.parametrize(
    "column",
    [
        pa.array([date(2024, 3, 1)]),
        pa.array([datetime(2024, 3, 1)], pa.timestamp("ns")),
        pa.array([datetime(2024, 3, 1, tzinfo=UTC)], pa.timestamp("ms", "Asia/Tokyo")),
        pa.array([float(MARCH_1)]),
    ],
)
def test_typed_parquet_times_are_read(desk, column):
    store = desk.load(pa.table({"src": ["a"], "dst": ["b"], "time": column}))
    assert store.index.time.tolist() == [MARCH_1]


def test_the_hosts_time_zone_changes_nothing(desk, monkeypatch):
    monkeypatch.setenv("TZ", "Pacific/Auckland")
    path, store = desk.write(csv_of("2024-03-01 00:00:00"), "in/1.csv").parent, desk.folder / "out"
    time = pa.array([datetime(2024, 3, 1, tzinfo=UTC)], pa.timestamp("s", "UTC"))
    desk.write(pa.table({"src": ["b"], "dst": ["c"], "time": time}), "in/2.parquet")
    code = (
        "from distgraph.store.ingest import DataOptions, ingest; import sys;"
        "store = ingest(DataOptions(path=sys.argv[1], since='2024-03-01', until='2024-03-01T01'),"
        "sys.argv[2]); print(store.format_time(store.index.time[0]))"
    )
    shown = subprocess.check_output([sys.executable, "-c", code, path, store], text=True)
    assert shown.strip() == "2024-03-01T00:00:00Z"
    assert Store.open(store).index.time.tolist() == [MARCH_1] * 2


@pytest.mark.parametrize(
    ("written", "setting", "shown"),
    [
        ("01/02/2024", "day_first", "2024-02-01T00:00:00Z"),
        ("01/02/2024 10:30", "month_first", "2024-01-02T10:30:00Z"),
        ("960728", "%y%m%d", "1996-07-28T00:00:00Z"),
        ("960728", "counter", "960728"),
        ("20240301", "%Y%m%d", "2024-03-01T00:00:00Z"),
        ("31012024", "%d%m%Y", "2024-01-31T00:00:00Z"),
        ("01312024", "%m%d%Y", "2024-01-31T00:00:00Z"),
        ("1312024", "%m%d%Y", "2024-01-31T00:00:00Z"),
        ("2024030112", "%Y%m%d%H", "2024-03-01T12:00:00Z"),
    ],
)
def test_a_doubtful_time_is_refused_with_the_setting_that_reads_it(desk, written, setting, shown):
    assert f"data.time_format={setting}" in desk.refusal(csv_of(written)).replace("'", "")
    store = desk.load(csv_of(written), time_format=setting)
    assert store.format_time(store.index.time[0]) == shown


@pytest.mark.parametrize(
    ("good", "bad"),
    [
        ("2024-03-01", "2024-02-31"),
        ("2024-03-01", "01/02/03"),
        ("2024-03-01", "infinity"),
        ("2024-07-01 12:00:00 GMT", "2024-07-01 12:00:00 BST"),
        ("1700000000000", "1.70407E+12"),
        ("2024-03-01", "1700000000"),
        ("13/03/2024", "03/13/2024"),
        ("13/03/2024", "13/03/24"),
        ("1700000000", "1700000000000"),
        ("1700000000", "0x10"),
        ("5", "soon"),
        ("5", "1,250"),
        ("5", "1e400"),
        ("5", str(2**63)),
    ],
)
def test_an_unreadable_time_names_file_row_and_column(desk, good, bad):
    assert f"payments.csv, row 4: 'time' is '{bad}'" in desk.refusal(csv_of(good, good, bad))


def test_a_date_that_stands_for_never_is_refused_until_it_is_left_out(desk):
    due = (date.today() + timedelta(days) for days in (20, 40))
    text = csv_of("2004-03-01", date.today(), *due, "9999-12-31")
    assert "dated 9999-12-31" in desk.refusal(text)
    assert desk.load(text, until="9000-01-01").manifest.data.events == 4


@pytest.mark.parametrize(("days", "ticks"), [(10, 10**3), (100, 10**3), (30, 10**9)])
def test_elapsed_time_is_not_taken_for_dates_from_1970(desk, days, ticks):
    times = [at * days * DAY * ticks // 200 for at in range(200)]
    assert "time elapsed or a Unix time. Set data.time_format=counter" in desk.refusal(
        csv_of(*times)
    )
    assert desk.load(csv_of(*times), time_format="counter").index.time.tolist() == times


def test_zeros_for_missing_times_leave_the_rest_unix_times(desk):
    assert desk.load(csv_of(0, 0, MARCH_1)).manifest.time.unit == "s"


def test_a_date_in_a_float_is_as_doubtful_as_in_text(desk):
    table = pa.table({"src": ["a"], "dst": ["b"], "time": pa.array([20240302.0], pa.float32())})
    assert "a date or a counter" in desk.refusal(table)


def test_a_blank_time_stops_ingest(desk):
    assert "row 3: 'time' is blank" in desk.refusal(csv_of(1, ""))
    assert "row 2: 'time' is blank" in desk.refusal(csv_of(""), time_format="s")


def test_a_faulty_pattern_names_its_option(desk):
    assert "data.time_format" in desk.refusal(csv_of(1), time_format="%Q")


def test_date_and_clock_may_be_separate_columns(desk):
    text = "src,dst,date,time\na,b,2024-03-01,00:00:05\n"
    assert "'date' or 'time' could be the time. Set data.time" in desk.refusal(text)
    assert desk.load(text, time="date,time").index.time.tolist() == [MARCH_1 + 5]


def test_the_period_includes_its_start_and_not_its_end(desk):
    text = csv_of(MARCH_1 - 1, MARCH_1, MARCH_1 + DAY)
    store = desk.load(text, since="2024-03-01", until=MARCH_1 + DAY)
    assert store.index.time.tolist() == [MARCH_1]
    assert "2 outside the period" in desk.said
    assert "to 2024-03-02T00:00:00Z. Check data.since" in desk.refusal(text, since="2025-01-01")
    assert "data.until is 'May'" in desk.refusal(text, until="May")
    assert "counter" in desk.refusal(csv_of(1), since="2024-03-01")


def test_a_bare_year_is_not_taken_for_unix_seconds(desk):
    assert "data.since is '2024'" in desk.refusal(csv_of(MARCH_1), since=2024)


@settings(derandomize=True, database=None)
@given(
    st.sampled_from(
        [TimeScale(unit=unit) for unit in TICKS_PER_SECOND]
        + [TimeScale(unit="counter", decimals=decimals) for decimals in (0, 3)]
    ),
    st.integers(-(10**10), 10**10),
)
def test_a_shown_time_reads_back_as_itself(scale, time):
    assert scale.parse(scale.format(time), "at") == time


def test_an_order_that_only_rows_outside_the_spread_prove_is_found(desk, monkeypatch):
    monkeypatch.setattr(cells, "_SPREAD_ROWS", 2)
    store = desk.load(csv_of(*["01/02/2024"] * 200, "01/13/2024"))
    assert store.format_time(store.index.time[0]) == "2024-01-02T00:00:00Z"
