import subprocess
import sys
from pathlib import Path

import pytest
from pydantic import ValidationError

from distgraph.store.options import DataOptions


@pytest.mark.parametrize("given", ["amount,type", "[amount, type]", ["amount", "type"]])
def test_lists_are_read_from_text_or_python(given):
    assert DataOptions(path="x", features=given).features == ("amount", "type")


def test_no_features_differs_from_the_default_features():
    assert DataOptions(features="[]").features == ()
    assert DataOptions().features is None


@pytest.mark.parametrize(
    "options",
    [
        {"events": "500", "nodes": 20},
        {"path": Path("a.csv"), "src": 0, "dst": [1, "DateTime (UTC)"], "separator": "tab"},
        {"path": "a.csv", "since": 5, "features": [], "header": "false", "separator": "space"},
    ],
)
def test_saved_options_load_back_equal(options):
    data = DataOptions(**options)
    assert DataOptions(**data.model_dump(mode="json")) == data


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"path": "a.csv", "events": 5}, "data.events"),
        ({"path": "a.csv", "nodes": 5}, "data.nodes"),
        ({"src": "payer"}, "data.path"),
        ({"events": 10, "nodes": 11}, "data.nodes"),
        ({"path": "a.csv", "src": "[]"}, "src"),
        ({"path": "a.csv", "separator": "::"}, "separator"),
        ({"path": "a.csv", "time_format": "YYMMDD"}, "time_format"),
    ],
)
def test_senseless_options_are_refused_by_name(options, named):
    with pytest.raises(ValidationError) as refused:
        DataOptions(**options)
    (error,) = refused.value.errors()
    assert named in f"{error['loc']} {error['msg']}"


def test_every_option_has_one_line_of_help():
    assert all(len(f.description.splitlines()) == 1 for f in DataOptions.model_fields.values())


@pytest.mark.parametrize(
    ("module", "unwanted"),
    [("options", {"numpy", "pyarrow", "duckdb", "fsspec"}), ("store", {"duckdb", "torch", "ray"})],
)
def test_light_modules_stay_light(module, unwanted):
    code = f"import sys, distgraph.store.{module}; print(*sys.modules)"
    assert not unwanted & set(
        subprocess.check_output([sys.executable, "-c", code], text=True).split()
    )
