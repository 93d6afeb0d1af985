"""Picks the protocol that a run names."""

from distgraph.config.run import RunConfig
from distgraph.evaluation.dyglib import dyglib
from distgraph.evaluation.paper import paper
from distgraph.evaluation.holdout import holdout
from distgraph.evaluation.programme import Draft, Programme
from distgraph.evaluation.splits import split_cuts
from distgraph.store.store import Store

_PROTOCOLS = {"holdout": holdout, "paper": paper, "dyglib": dyglib}


def draw_up(store: Store, config: RunConfig) -> Programme:
    draft = Draft(store, config, split_cuts(store, config.protocol))
    return _PROTOCOLS[config.protocol.name](draft)
