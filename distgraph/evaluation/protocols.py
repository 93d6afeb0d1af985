"""Picks the protocol that a run names."""

from distgraph.config.run import RunConfig
from distgraph.evaluation.draft import Draft
from distgraph.evaluation.dyglib import dyglib
from distgraph.evaluation.holdout import holdout
from distgraph.evaluation.live import live
from distgraph.evaluation.paper import paper
from distgraph.evaluation.programme import Programme
from distgraph.evaluation.splits import split_cuts
from distgraph.evaluation.tgb import tgb, tgb_cuts
from distgraph.store.store import Store

_PROTOCOLS = {"holdout": holdout, "paper": paper, "dyglib": dyglib, "tgb": tgb}


def draw_up(store: Store, config: RunConfig, wide_scales: bool = True) -> Programme:
    if config.protocol.by_snapshot:
        return live(store, config, wide_scales)
    cuts = tgb_cuts if config.protocol.name == "tgb" else split_cuts
    draft = Draft(store, config, cuts(store, config.protocol))
    return _PROTOCOLS[config.protocol.name](draft)
