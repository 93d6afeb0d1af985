"""Finds the options that the user has set and the run would pass over in silence.

A file in configs/ may hold such options, since a model's settings must suit several protocols.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from distgraph.config.model import ModelOptions
from distgraph.config.run import RunConfig
from distgraph.errors import DistgraphError
from distgraph.options import flattened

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
# What a model needs in order to read some options, and whether it has that.
_MODELS_THAT_READ: list[tuple[str, str, Callable[[ModelOptions], object]]] = [
    (
        "nef.walks nef.hops nef.bias nef.features nef.width nef.encoder nef.pooling",
        "walks, as in model=nef_tgn",
        lambda model: model.nef.used,
    ),
    ("mean_over", "model.aggregator=mean", lambda model: model.aggregator == "mean"),
    (
        "statistics_window path_partners path_events",
        "model.statistics=true",
        lambda model: model.statistics,
    ),
    ("layers neighbours", "model.embedding=attention or sum", lambda model: model.neighbour_hops),
    ("neighbours", "model.roland.updates_all=false", lambda model: not model.roland.updates_all),
    ("roland.ema_share", "model.updater=ema", lambda model: model.updater == "ema"),
    ("roland.mlp_layers", "model.updater=mlp", lambda model: model.updater == "mlp"),
    ("roland.attention_window", "model.updater=attention", lambda one: one.updater == "attention"),
    ("roland.layer_arguments", "model.roland.layer", lambda model: model.roland.layer),
]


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


def idle_model_options(given: Mapping[str, Any], runs: Sequence[RunConfig]) -> Iterator[str]:
    """These only get a warning, since one set of sizes is often given to several models in turn."""
    models = [run.model for run in runs]
    if not all(model.factory.startswith("distgraph.") for model in models):
        return  # a class of the user's may read anything
    defaults = dict(flattened({"model": ModelOptions().model_dump()}))
    changed = [key for key, value in given.items() if str(value) != str(defaults.get(key))]
    for names, need, has in _MODELS_THAT_READ:
        prefixes = tuple(f"model.{name}." for name in names.split())
        if not any(map(has, models)):
            idle = (key for key in changed if f"{key}.".startswith(prefixes))
            yield from (f"{key} has no effect without {need}." for key in idle)
