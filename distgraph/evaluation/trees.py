"""Boosted trees that repeat exactly, for the classifiers and for `predict`'s horizon."""

from typing import Any

import numpy as np

from distgraph.extras import optional_module

_SETTINGS = {
    "objective": "binary",
    "num_leaves": 15,
    "feature_fraction": 0.5,
    "lambda_l2": 10.0,
    "deterministic": True,
    "force_col_wise": True,
    "verbosity": -1,
}
# With fewer, threads save only seconds, and beside other work they mostly wait for each other.
_FEWEST_VALUES_FOR_THREADS = 500_000


def fit_trees(
    inputs: np.ndarray,
    labels: np.ndarray,
    count: int,
    weight: np.ndarray | None = None,
    **settings: Any,
) -> Any:
    """Return LightGBM's booster. `settings` are its own parameters."""
    lightgbm = optional_module("lightgbm")
    data = lightgbm.Dataset(inputs, labels, weight=weight)
    threads = {"num_threads": 1} if inputs.size < _FEWEST_VALUES_FOR_THREADS else {}
    return lightgbm.train(_SETTINGS | threads | settings, data, count)
