"""Temporal graph models on transaction streams, out of core and distributed."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from distgraph.errors import DistgraphError

if TYPE_CHECKING:
    from distgraph.api import (
        benchmark,
        classify,
        embed,
        evaluate,
        ingest,
        predict,
        report,
        train,
        update,
    )
    from distgraph.run import Run

__version__ = "0.1.0"

__all__ = [
    "DistgraphError",
    "Run",
    "benchmark",
    "classify",
    "embed",
    "evaluate",
    "ingest",
    "predict",
    "report",
    "train",
    "update",
]


def __getattr__(name: str) -> Any:
    # On demand, because samplers and trainers import this package and have no use for Hydra.
    if name in __all__:
        return getattr(import_module("distgraph.run" if name == "Run" else "distgraph.api"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
