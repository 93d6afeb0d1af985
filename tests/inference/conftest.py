import shutil

import pytest

import distgraph
from graphs import file_of
from inference_runs import FAMILIES, FIRST, columns, options_of


@pytest.fixture(scope="session")
def trained_once(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    path = file_of(folder, FIRST, **columns(FIRST))

    def of(family):
        if not (folder / family).exists():
            distgraph.train(
                options_of(family), data={"path": path}, out=folder / family, quiet=True
            )
        return folder / family

    return of


@pytest.fixture
def copy_of(trained_once, tmp_path):
    """A run of its own for each test, which also shows that a copied run works."""

    def copy(family, name="run"):
        return distgraph.Run(shutil.copytree(trained_once(family), tmp_path / name))

    return copy


@pytest.fixture(params=["nef_tgn", "roland"])
def run(request, copy_of):
    return copy_of(request.param)


@pytest.fixture(params=FAMILIES)
def family(request):
    return request.param
