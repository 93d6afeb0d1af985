import sys

import pytest

from distgraph.errors import DistgraphError
from distgraph.extras import require


def test_a_pyg_that_this_torch_cannot_import_names_the_torch_that_can(tmp_path, monkeypatch):
    (tmp_path / "torch_geometric.py").write_text("import torch\ntorch.jit.no_longer_there")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "torch_geometric", raising=False)
    with pytest.raises(DistgraphError, match=r"no_longer_there.*'torch<2\.16'"):
        require("torch_geometric")
