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
    return lightgbm.train(_SETTINGS | settings, data, count)
