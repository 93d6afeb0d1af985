"""Expands one command into the runs of a sweep."""

from collections.abc import Mapping
from itertools import product
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException

from distgraph.config.compose import compose_files
from distgraph.errors import DistgraphError

# Commas in these are part of the value.
_NEVER_SWEPT = ("out", "store", "data.")


def variations(
    options: Mapping[str, Any], multirun: bool, config_dir: str | None
) -> list[dict[str, Any]]:
    """Return the options that differ from run to run: one empty set if there is no sweep.

    An experiment file lists its axes under `sweep`, and `multirun` adds those of the command
    line. An axis is a key with values in Hydra's sweep syntax, or a name with a list of option
    sets. An option on the command line replaces the axis of that name.
    """
    axes = compose_files("train", _experiment_of(options), config_dir).get("sweep", {})
    axes = {key: values for key, values in axes.items() if key not in options}
    steps = [
        values if isinstance(values, list) else _steps(key, values) for key, values in axes.items()
    ]
    if multirun:
        swept = (_steps(key, text) for key, text in options.items() if _may_sweep(key, text))
        steps += [axis for axis in swept if len(axis) > 1]
    return [{key: value for step in run for key, value in step.items()} for run in product(*steps)]


def _experiment_of(options: Mapping[str, Any]) -> dict[str, Any]:
    return {"experiment": options["experiment"]} if "experiment" in options else {}


def _may_sweep(key: str, value: Any) -> bool:
    return isinstance(value, str) and not key.startswith(_NEVER_SWEPT)


def _steps(key: str, text: str) -> list[dict[str, Any]]:
    try:
        override = OverridesParser.create().parse_override(f"{key}={text}")
        values = override.sweep_string_iterator() if override.is_sweep_override() else [text]
        return [{key: value} for value in values]
    except HydraException:
        raise DistgraphError(f"{key}={text} is no sweep. Write 1,2,3 or range(1,4).") from None
