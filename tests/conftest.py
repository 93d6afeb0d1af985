import os

import pytest
from hypothesis import settings

from distgraph.cluster.tuning import tune_torch
from distgraph.store.location import cache_folder

tune_torch()  # before torch is imported: the test workers share the cores
# Tests get caches of their own, but the processes that they start should not compile anew.
os.environ.setdefault("NUMBA_CACHE_DIR", str(cache_folder("kernels")))

import torch  # noqa: E402

from graphs import VARIANTS  # noqa: E402

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--kills", type=int, default=1, help="of each kind in the fault suite")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """One worker takes a whole file, and all that start Ray: two clusters starve each other."""
    for item in items:
        item.add_marker(pytest.mark.xdist_group("ray" if _starts_ray(item) else item.path.stem))
    items.sort(key=_starts_ray, reverse=True)


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    """The Ray tests take longest and have timeouts, so the other workers yield to them."""
    if "PYTEST_XDIST_WORKER" in os.environ and not _starts_ray(item):
        os.nice(max(0, 5 - os.nice(0)))


def _starts_ray(item):
    return bool({"network", "cluster"} & set(item.fixturenames))


@pytest.fixture(params=VARIANTS)
def variant(request):
    """The options of each model, and of each switch that no named model uses."""
    return VARIANTS[request.param]


@pytest.fixture(autouse=True)
def _same_threads():
    """A benchmark's peer sets them for its whole process."""
    before = torch.get_num_threads()
    yield
    torch.set_num_threads(before)


@pytest.fixture(autouse=True)
def _own_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.getbasetemp() / "cache"))
