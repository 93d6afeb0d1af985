import pytest
from hypothesis import settings

from graphs import VARIANTS

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--kills", type=int, default=1, help="of each kind in the fault suite")


@pytest.fixture(params=VARIANTS)
def variant(request):
    """The options of each model, and of each switch that no named model uses."""
    return VARIANTS[request.param]


@pytest.fixture(autouse=True)
def _own_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.getbasetemp() / "cache"))
