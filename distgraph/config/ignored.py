"""Finds the options that the user has set and the run would pass over in silence.

A file in configs/ may hold such options, since a model's settings must suit several protocols.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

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
# What a run needs in order to read some options, and whether it has that.
_RUNS_THAT_READ: list[tuple[str, str, Callable[[RunConfig], object]]] = [
    (
        "model.nef.walks model.nef.hops model.nef.bias model.nef.features model.nef.width "
        "model.nef.encoder model.nef.pooling",
        "walks, as in model=nef_tgn",
        lambda run: run.model.nef.used,
    ),
    ("model.mean_over", "model.aggregator=mean", lambda run: run.model.aggregator == "mean"),
    ("model.heads", "attention", lambda run: run.model.attends),
    (
        "model.statistics_window model.path_partners model.path_events "
        "model.roland.pair_statistics",
        "model.statistics=true",
        lambda run: run.model.statistics,
    ),
    (
        "model.layers model.neighbours",
        "model.embedding=attention or sum",
        lambda run: run.model.neighbour_hops,
    ),
    (
        "model.neighbours train.batch_size",
        "model.roland.updates_all=false",
        lambda run: not run.model.roland.updates_all,
    ),
    ("model.roland.ema_share", "model.updater=ema", lambda run: run.model.updater == "ema"),
    ("model.roland.mlp_layers", "model.updater=mlp", lambda run: run.model.updater == "mlp"),
    (
        "model.roland.attention_window",
        "model.updater=attention",
        lambda run: run.model.updater == "attention",
    ),
    ("model.roland.layer_arguments", "model.roland.layer", lambda run: run.model.roland.layer),
    ("model.roland.reads_receiver", "the default layer", lambda run: not run.model.roland.layer),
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


def idle_options(given: Mapping[str, Any], runs: Sequence[RunConfig]) -> Iterator[str]:
    """These only get a warning, since one set of sizes is often given to several models in turn."""
    if not all(run.model.factory.startswith("distgraph.") for run in runs):
        return  # a class of the user's may read anything
    defaults = dict(flattened(RunConfig().model_dump()))
    changed = [key for key, value in given.items() if str(value) != str(defaults.get(key))]
    for names, need, has in _RUNS_THAT_READ:
        prefixes = tuple(f"{name}." for name in names.split())
        if not any(map(has, runs)):
            idle = (key for key in changed if f"{key}.".startswith(prefixes))
            yield from (f"{key} has no effect without {need}." for key in idle)
