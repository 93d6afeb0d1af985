"""Lists of accounts and labels, as people save them."""

import pytest

from distgraph.errors import DistgraphError
from distgraph.store.listing import read_listing

IBAN = "DE89 3704 0044"


@pytest.fixture
def listed(desk):
    store = desk.load(f"src,dst,time\n{IBAN},1002,2024-01-13\n")

    def read(text, **columns):
        path = str(desk.write(text, "list.csv"))
        return read_listing(store, "nodes", path, {"node": None} | columns).table.to_pydict()

    return read


@pytest.mark.parametrize(
    ("text", "columns", "nodes"),
    [
        (f"iban\n{IBAN}\n1002\n", {}, [0, 1]),
        ("Account Id\n1002\n", {}, [1]),
        ("Our client\n1002\n", {"node": ("Our client",)}, [1]),
        ("account score\n1002 0.5\n", {}, [1]),
        ("0.5 1002\n", {"node": ("1",)}, [1]),
    ],
)
def test_a_space_divides_a_list_only_if_that_finds_its_ids(listed, text, columns, nodes):
    assert listed(text, **columns)["src_node"] == nodes


def test_words_without_a_known_header_are_not_taken_for_one_id(listed):
    with pytest.raises(DistgraphError, match="Set node"):
        listed("1002 0.5\n1003 0.7\n")


def test_a_rounded_id_is_not_taken_for_a_stranger(listed):
    with pytest.raises(DistgraphError, match=r"row 3: 'account' is '1.23457E\+15'; it was saved"):
        listed("account\n1002\n1.23457E+15\n")


def test_a_spreadsheets_serial_date_is_not_taken_for_1970(listed):
    columns = {"label": ("y",), "date": ("day",)}
    assert listed("account,y,day\n1002,1,1705190400\n", **columns)["time"] == [1_705_190_400]
    with pytest.raises(DistgraphError, match="'day' is '45400'; the store has dates"):
        listed("account,y,day\n1002,1,45400\n", **columns)
