import bz2
import errno
import gzip
import lzma

import duckdb
import fsspec
import pyarrow as pa
import pytest

from distgraph.errors import DistgraphError
from distgraph.store import staging
from distgraph.store.sql import Database

CLEAN = "src,dst,time\nü,b,1\nb,c,2\n"
EVENTS = [("ü", "b", 1), ("b", "c", 2)]
POSITIONS = {"src": 0, "dst": 1, "time": 2}


@pytest.mark.parametrize(
    "text",
    [
        *(CLEAN.replace(",", separator) for separator in (";", "\t", "|", " ", ", ")),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\n\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\r\n", 2),
        CLEAN.replace("\n", "\n  \r\n\t\n") + " ",
        " \n" + CLEAN,
        CLEAN.rstrip(),
        'src,memo,dst,time\nü,"Bob\nStreet, City, DE\nStreet, City, DE\n",b,1\nb,"\n, ,",c,2\n',
        "src  dst time\n  ü    b    1\nb c   2 \n",
        "src memo dst time\nü  b 1\nb x c 2\n",
        CLEAN + ",,\n",
        "\ufeff" + CLEAN,
        "My bank\n\n" + CLEAN,
        "My bank,,\n,,\n" + CLEAN,
        "sep=,\n" + CLEAN,
        "# Exported: 2024-03-01\n# By: me\n" + CLEAN,
        CLEAN.replace("src,dst,time", '"From Account","TO_ACCOUNT", Timestamp'),
        'src,memo,dst,time\nü,"one, ""two""\nthree",b,1\nb,,c,2\n',
    ],
)
def test_ordinary_csv_dialects_give_the_same_events(desk, text):
    assert desk.events(desk.load(text)) == EVENTS


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_refused_until_it_is_named(desk, encoding):
    assert "data.encoding" in desk.refusal(CLEAN.encode(encoding))
    assert desk.events(desk.load(CLEAN.encode(encoding), encoding=encoding)) == EVENTS


def test_a_late_byte_of_another_encoding_names_its_row(desk):
    text = "src,dst,time\n" + "a,b,1\n" * 5000 + "ü,b,2\n"
    for bad_rows in ("stop", "skip"):
        message = desk.refusal(text.encode("cp1252"), bad_rows=bad_rows)
        assert "row 5002: the text has another encoding" in message


@pytest.mark.parametrize(("packer", "ending"), [(gzip, "gz"), (bz2, "bz2"), (lzma, "xz")])
def test_a_compressed_file_is_read_and_a_truncated_one_is_refused(desk, packer, ending):
    whole = desk.write(packer.compress(CLEAN.encode()), f"a.csv.{ending}")
    assert desk.events(desk.ingest(whole)) == EVENTS
    packed = packer.compress((CLEAN + "".join(f"a,b,{n}\n" for n in range(20_000))).encode())
    with pytest.raises(DistgraphError, match=rf"cut\.csv\.{ending}: cannot read it"):
        desk.ingest(desk.write(packed[: len(packed) // 2], f"cut.csv.{ending}"))


@pytest.mark.parametrize("memo", ["m" * 4000, "z,y,1,m\n" * 500], ids=["plain", "rows"])
def test_a_large_csv_keeps_its_rows_and_their_order_even_if_values_look_like_rows(desk, memo):
    rows = "".join(f'a{row},b,1,"{memo}"\n' for row in range(5000))
    store = desk.load(f"src,dst,time,memo\n{rows}")
    assert store.account_ids(store.index.src) == [f"a{row}" for row in range(5000)]


@pytest.mark.parametrize("time", ["1", "2024-03-01", "1 Mar 2024"])
def test_a_first_row_that_is_an_event_is_not_lost_as_a_header(desk, time):
    assert desk.load(f"a,b,{time}\nb,c,{time}\n", **POSITIONS).manifest.data.events == 2


def test_a_doubtful_first_row_is_refused_until_the_header_is_settled(desk):
    text, options = "a,b,2024-03\nb,c,2024-04\n", POSITIONS | {"time_format": "%Y-%m"}
    assert "data.header" in desk.refusal(text, **options)
    assert desk.load(text, header=False, **options).manifest.data.events == 2


def test_the_layout_can_be_spelled_out(desk):
    text = "a:title:here\n\n0:1:2\nü:b:1\nb:c:2\n"
    assert (
        desk.events(desk.load(text, separator=":", skip_lines=1, header=True, **POSITIONS))
        == EVENTS
    )


def test_comments_above_the_table_are_reported_but_ids_may_start_with_a_hash(desk):
    store = desk.load("# An edge list of two\n#a b 1\n#b c 2\n", **POSITIONS)
    assert desk.events(store) == [("#a", "b", 1), ("#b", "c", 2)]
    assert "1 above the table" in desk.said


@pytest.mark.parametrize(
    ("rows", "row"),
    [
        ("a,b,1\nc,d\ne,f,3\n", 3),
        ("a,b,1\nc,d,2,9\n", 3),
        ("a,b\nc,d,2\ne,f,3\n", 2),
        ("a,b,1,9\nc,d,2,9\ne,f,3,9\n", 2),
        ('a,b,1\n"c,d,2\ne,f,3\n', 3),
    ],
)
def test_a_malformed_row_stops_ingest_and_is_named(desk, rows, row):
    assert f"payments.csv, row {row}: " in desk.refusal("src,dst,time\n" + rows)


@pytest.mark.parametrize(
    ("content", "fault"),
    [
        ("", "empty"),
        ("\n\n", "empty"),
        ("src,dst,time\n", "no rows"),
        ("src,dst,time\na,,1\n", "data.dst"),
        (b"PK\x03\x04 and so on", "workbook"),
        (b"PAR1 and then nothing", "cannot be read"),
        ("src,dst,note\na,b,c\n", "Set data.time to a name or a position. The columns are 0 'src'"),
        ("src,payer,dst,time\na,b,c,1\n", "'src' or 'payer' could be the sender. Set data.src"),
        ("a,b,1\n", "data.src"),
    ],
)
def test_an_unusable_file_is_named_with_its_fault(desk, content, fault):
    message = desk.refusal(content)
    assert "payments.csv: " in message
    assert fault in message


def test_long_rows_are_read_up_to_a_limit(desk):
    text = "src,dst,time,input\na,b,1,\na,b,2,{}\n"
    assert desk.load(text.format("f" * 3_000_000), memory_gb=0.25).manifest.data.events == 2
    assert "over 8,000,000 bytes" in desk.refusal(text.format("f" * 9_000_000))


def test_too_many_columns_or_features_are_refused_before_any_row_is_read(desk):
    def text(width):
        names = [f"x{at}" for at in range(width)]
        return names, f"src,dst,time,{','.join(names)}\na,b,1{',0' * width}\nragged\n"

    assert "over 4,096 columns" in desk.refusal(text(100_000)[1])
    names, wide = text(1025)
    assert "1,025 features are over the limit of 1,024" in desk.refusal(wide, features=names)


def test_a_full_disk_is_not_blamed_on_the_input(desk, bucket, monkeypatch):
    def failing(error):
        def fail(*args, **options):
            raise error

        return fail

    monkeypatch.setattr(Database, "copy", failing(duckdb.IOException("Could not write file x")))
    assert "cannot be read" not in (message := desk.refusal(CLEAN))
    assert "disk" in message
    memory = fsspec.filesystem("memory")
    memory.pipe_file(f"{bucket}/a.csv", CLEAN.encode())
    monkeypatch.setattr(type(memory), "get_file", failing(OSError(errno.ENOSPC, "full")))
    with pytest.raises(DistgraphError, match="no room for a copy"):
        desk.ingest(f"{bucket}/a.csv")


def test_a_misnamed_column_names_its_option(desk):
    assert "no column 'payee'. Set data.dst" in desk.refusal(CLEAN, dst="payee")
    assert "no column '3'. Set data.features" in desk.refusal(CLEAN, features=3)
    assert "same column" in desk.refusal(CLEAN, dst=0)


@pytest.mark.parametrize("path", ["absent.csv", "*.absent", "nonesuch://bucket/a.csv"])
def test_a_path_without_files_is_refused(desk, monkeypatch, path):
    monkeypatch.chdir(desk.folder)
    with pytest.raises(DistgraphError, match=path.removeprefix("*")):
        desk.ingest(path)


def test_paths_are_taken_literally(desk):
    desk.write("src,dst,time\nx,y,9\n", "it's 1/src=z/a1.csv")
    path = desk.write(CLEAN, "it's [1]/src=z/a[1].csv")
    assert desk.events(desk.ingest(path, store=desk.folder / "time=3" / "o'[1]")) == EVENTS


@pytest.mark.parametrize("pattern", ["input", "input/dt=*/*", "input/*"])
def test_files_may_differ_in_format_and_column_order(desk, pattern):
    desk.write("time;dst;src\n1;b;ü\n", "input/dt=1/a.csv")
    desk.write(pa.table({"src": ["b"], "dst": ["c"], "time": [2]}), "input/dt=2/a.parquet")
    desk.write("", "input/dt=2/_SUCCESS")
    assert desk.events(desk.ingest(desk.folder / pattern)) == EVENTS


def test_a_store_that_is_given_as_input_is_named_as_one(desk):
    store = desk.load(CLEAN)
    with pytest.raises(DistgraphError, match=r"is a store, and data\.path takes input files"):
        desk.ingest(store.url)
    desk.write(CLEAN, "export/manifest.json")  # that name alone makes no store
    assert desk.events(desk.ingest(desk.folder / "export")) == EVENTS


def test_a_fault_in_a_later_file_names_that_file(desk):
    desk.write(CLEAN, "input/a.csv")
    desk.write("Title\nsrc,dst,time\na,b,3\na,b,never\n", "input/b.csv")
    with pytest.raises(DistgraphError, match=r"b\.csv, row 4: 'time' is 'never'"):
        desk.ingest(desk.folder / "input")
    desk.write("src,dst,time,amount\na,b,3,5\n", "input/b.csv")
    with pytest.raises(DistgraphError, match=r"b\.csv: its features are \['amount'\]"):
        desk.ingest(desk.folder / "input")


def test_the_jodie_layout_has_many_values_under_one_name_and_two_id_spaces(desk):
    header = "user_id,item_id,timestamp,state_label,comma_separated_list_of_features\n"
    rows = "0,0,0.0,0,0.5,-1e-05,3\n1,0,36.0,1,0.25,2,4\n"
    store = desk.load(header + rows, label="state_label")
    assert desk.events(store) == [("0", "0", 0, 0.5, -1e-5, 3, 0), ("1", "0", 36, 0.25, 2, 4, 1)]
    assert store.manifest.bipartite
    assert store.manifest.data.nodes == 3


@pytest.mark.parametrize("small", [0, 60, 10**6])
def test_files_that_are_read_side_by_side_keep_their_order_and_faults(desk, monkeypatch, small):
    monkeypatch.setattr(staging, "_SMALL_FILE_BYTES", small)
    for number in range(12):
        rows = f"s{number},b,1\n" * (1 + number % 3 * 5) + "ragged\n" * (number in (5, 6))
        desk.write("src,dst,time\n" + rows + f"s{number},b,1\n", f"in/{number}.csv")
    with pytest.raises(DistgraphError, match=r"5\.csv, row 13"):
        desk.ingest(desk.folder / "in")
    store = desk.ingest(desk.folder / "in", bad_rows="skip")
    senders = [int(src[1:]) for src, _, _ in desk.events(store)]
    assert senders == [number for number in range(12) for _ in range(2 + number % 3 * 5)]
    assert store.manifest.data.skipped == 2
