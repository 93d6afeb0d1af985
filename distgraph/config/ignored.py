"""Refuses an option that the user has set and the run would pass over in silence.

A file in configs/ may hold such options, since a model's settings must suit several protocols.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from distgraph.config.run import RunConfig
from distgraph.errors import DistgraphError

_BY_EPOCH, _BY_SNAPSHOT = ("holdout", "paper", "dyglib", "tgb"), ("live", "fixed")
_PROTOCOLS_THAT_READ = {
    "train.epochs": _BY_EPOCH,
    "train.patience": _BY_EPOCH,
    "protocol.validation_share": _BY_EPOCH,
    "protocol.test_share": (*_BY_EPOCH, "fixed"),
    "train.any_source": _BY_SNAPSHOT,
    "train.snapshot_steps": _BY_SNAPSHOT,
    "train.snapshot_patience": _BY_SNAPSHOT,
    "train.restart": _BY_SNAPSHOT,
    "train.meta": _BY_SNAPSHOT,
}


def refuse_ignored(given: Mapping[str, Any], runs: Sequence[RunConfig]) -> None:
    """In a sweep, an option may suit only some of the runs."""
    if given.keys() >= _PROTOCOLS_THAT_READ.keys():  # a run's config.yaml spells out every option
        return
    protocols = {run.protocol.name for run in runs}
    for key, readers in _PROTOCOLS_THAT_READ.items():
        if given.get(key) is not None and protocols.isdisjoint(readers):
            raise DistgraphError(
                f"{key} has no effect under protocol={min(protocols)}. Leave it out, or choose a "
                f"protocol from: {', '.join(readers)}."
            )
    reads_decay = any(run.model.nef.used and run.model.nef.bias == "decay" for run in runs)
    if given.get("model.nef.decay") is not None and not reads_decay:
        raise DistgraphError("model.nef.decay needs a model with walks, and model.nef.bias=decay.")
