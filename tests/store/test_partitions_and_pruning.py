from datetime import date, datetime

import pyarrow as pa
import pytest

from distgraph.errors import DistgraphError

MARCH_1, DAY = 1_709_251_200, 86_400


def part(src, **columns):
    return pa.table({"src": [src], "dst": ["z"], **{k: [v] for k, v in columns.items()}})


def senders(desk, store):
    return [event[0] for event in desk.events(store)]


def test_partition_folders_are_columns(desk):
    desk.write(part("a", amount=1), "lake/date=2024-03-02/type=card%20pay/0.parquet")
    desk.write(
        part("b", amount=2), "lake/date=2024-03-01/type=__HIVE_DEFAULT_PARTITION__/0.parquet"
    )
    assert desk.events(desk.ingest(desk.folder / "lake")) == [
        ("b", "z", MARCH_1, 2, None),
        ("a", "z", MARCH_1 + DAY, 1, "card pay"),
    ]


def test_equal_files_in_different_partitions_are_different_events(desk):
    for day in (1, 2):
        desk.write(part("a"), f"lake/date=2024-03-0{day}/0.parquet")
    assert desk.ingest(desk.folder / "lake").manifest.data.events == 2


def test_a_folder_is_not_taken_for_the_time_beside_a_column_or_as_a_bare_day(desk):
    store = desk.ingest(desk.write(part("a", ts=5), "one/date=2024-03-01/0.parquet"))
    assert store.index.time.tolist() == [5]
    with pytest.raises(DistgraphError, match=r"Set data\.time"):
        desk.ingest(desk.write(part("a"), "two/month=3/day=1/0.parquet"))


@pytest.mark.parametrize(
    ("conditions", "kept"),
    [
        ("land=DE", "ab"),
        ("land=FR|IT,month<10", "c"),
        ("month=3", "ac"),
        ("LAND!=FR,month>=4", "b"),
    ],
)
def test_a_filter_prunes_folders_unread(desk, conditions, kept):
    folders = {"a": "DE/month=03", "b": "DE/month=11", "c": "FR/month=3", "d": "FR/month=10"}
    for name, folder in folders.items():
        content = part(name, time=1) if name in kept else b"PAR1 unreadable"
        desk.write(content, f"lake/land={folder}/0.parquet")
    assert senders(desk, desk.ingest(desk.folder / "lake", filter=conditions)) == list(kept)
    assert f"Reading {len(kept)} of 4 files" in desk.said


@pytest.mark.parametrize(
    ("condition", "said"), [("land=ES", "No folder meets"), ("src=a", "no folder named src=")]
)
def test_a_filter_that_cannot_apply_is_refused(desk, condition, said):
    with pytest.raises(DistgraphError, match=said):
        desk.ingest(desk.write(part("a", time=1), "land=DE/0.parquet"), filter=condition)


@pytest.mark.parametrize(
    "time",
    [
        lambda day: datetime(2024, 3, day),
        lambda day: date(2024, 3, day),
        lambda day: f"2024-03-{day:02}T00:00Z",
        lambda day: (MARCH_1 + (day - 1) * DAY) * 1000,
    ],
)
def test_a_period_prunes_by_the_times_in_a_file_and_not_by_its_folders_name(desk, time):
    for name, loaded, day in (("a", 1, 1), ("b", 10, 10), ("late", 25, 11), ("d", 20, 20)):
        desk.write(part(name, time=time(day)), f"lake/dt=2024-03-{loaded:02}/0.parquet")
    store = desk.ingest(desk.folder / "lake", since="2024-03-10", until="2024-03-12")
    assert senders(desk, store) == ["b", "late"]
    assert len(store.manifest.inputs) == 2


def test_a_zone_cannot_prune_a_file_that_reaches_into_the_period(desk):
    times = ["2024-03-09T23:30-11:00", "2024-03-11T00:30+14:00"]
    for name, time in enumerate(times):
        desk.write(part("a", time=time), f"lake/{name}.parquet")
    store = desk.ingest(desk.folder / "lake", since="2024-03-10T10:00", until="2024-03-10T11:00")
    assert store.manifest.data.events == 2
