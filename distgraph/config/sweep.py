"""Expands one command into the runs of a sweep."""

import re
from collections.abc import Mapping
from itertools import product
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException

from distgraph.config.compose import compose_files
from distgraph.errors import DistgraphError

# Commas in these are part of the value.
_NEVER_SWEPT = ("out", "store", "data.", "cluster.address")


def variations(
    options: Mapping[str, Any], multirun: bool, config_dir: str | None
) -> list[dict[str, Any]]:
    """Return the options that differ from run to run: one empty set if there is no sweep.

    An experiment file lists its axes under `sweep`, and `multirun` adds those of the command
    line. An axis is a key with a list of values or with Hydra's sweep syntax, or a name with a list
    of option sets. An option on the command line is not varied.
    """
    steps = [_option_sets(key, values) for key, values in _axes(options, config_dir).items()]
    steps = [
        [{k: v for k, v in step.items() if k not in options} for step in axis] for axis in steps
    ]
    if multirun:
        swept = {
            key: _option_sets(key, text) for key, text in options.items() if _may_sweep(key, text)
        }
        steps += [axis for key, axis in swept.items() if axis != [{key: options[key]}]]
    runs = [{key: value for step in run for key, value in step.items()} for run in product(*steps)]
    return [run for at, run in enumerate(runs) if run not in runs[:at]]


def _axes(options: Mapping[str, Any], config_dir: str | None) -> dict[str, Any]:
    if "experiment" not in options:
        return {}
    tree = compose_files("train", {"experiment": options["experiment"]}, config_dir)
    return dict(tree.get("sweep", {}))


def _may_sweep(key: str, value: Any) -> bool:
    return isinstance(value, str) and not key.startswith(_NEVER_SWEPT)


def _option_sets(key: str, axis: str | list[Any]) -> list[dict[str, Any]]:
    if isinstance(axis, list):
        return [step if isinstance(step, dict) else {key: step} for step in axis]
    try:
        override = OverridesParser.create().parse_override(f"{key}={axis}")
        values = [axis]
        if override.is_sweep_override():  # Hydra escapes each again, such as a time's colons
            values = [re.sub(r"\\(.)", r"\1", one) for one in override.sweep_string_iterator()]
    except HydraException, ValueError:
        values = []
    if not values:
        raise DistgraphError(f"{key}={axis} is no sweep. Write 1,2,3 or range(1,4).")
    return [{key: None if value == "null" else value} for value in values]
