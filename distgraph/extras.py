"""Libraries that only one job needs."""

from importlib import import_module
from typing import Any

from distgraph.errors import DistgraphError


def optional_module(name: str, package: str) -> Any:
    try:
        return import_module(name)
    except ModuleNotFoundError:
        raise DistgraphError(f"This needs {package}. Run: pip install {package}") from None
