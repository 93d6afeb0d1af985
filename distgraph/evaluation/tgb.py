"""The Temporal Graph Benchmark's protocol: its splits, its negatives and py-tgb's evaluator."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from distgraph.config.run import ProtocolOptions
from distgraph.errors import DistgraphError
from distgraph.evaluation.boards import Scored, Total, contenders
from distgraph.evaluation.draft import Draft
from distgraph.evaluation.metrics import Metrics
from distgraph.evaluation.programme import Exam, Programme
from distgraph.sampling.candidates import POSITIVE, RANKED, Candidates, with_past
from distgraph.sampling.course import ALL
from distgraph.store.index import TemporalIndex
from distgraph.store.manifest import Benchmark
from distgraph.store.store import Store
from distgraph.store.tgb_set import py_tgb

_SPLIT_OPTIONS = {"validation_share", "test_share", "validation_from", "test_from"}


def tgb_cuts(store: Store, protocol: ProtocolOptions) -> tuple[int, int]:
    if given := protocol.model_dump(include=_SPLIT_OPTIONS, exclude_defaults=True):
        raise DistgraphError(f"protocol=tgb has fixed splits. Leave out protocol.{min(given)}.")
    return _benchmark(store).cuts


def tgb(draft: Draft) -> Programme:
    name = _benchmark(draft.store).name
    py_tgb("utils.info")  # its absence should not wait for the first epoch's end
    draft.add_stream(ALL)
    validation, test = (
        Exam(draft.part(ALL, split, TgbCandidates(draft.store)), partial(TgbBoard, split, name))
        for split in ("validation", "test")
    )
    closing = [[Exam(draft.part(ALL, "train")), validation, test]]
    facts = {"protocol": {"negatives": f"those that {name} lists for each event"}}
    return draft.finish(ALL, validation, closing, facts, criterion="mrr")


@dataclass(frozen=True, eq=False)
class TgbCandidates:
    """Each event with its listed negatives, which stay in the store until a step needs them."""

    store: Store

    @property
    def pairs_per_event(self) -> float:
        offsets, negatives = self.store.listed_negatives
        return 1 + len(negatives) / max(1, len(offsets) - 1 - _benchmark(self.store).cuts[0])

    def draw(self, stream: TemporalIndex, start: int, stop: int, epoch: int) -> Candidates:
        offsets, negatives = self.store.listed_negatives
        event = np.arange(start, stop).repeat(1 + np.diff(offsets[start : stop + 1]))
        place = np.arange(len(event)) - np.searchsorted(event, event)  # 0 for the event itself
        dst = stream.dst[event]
        dst[place > 0] = negatives[offsets[start] : offsets[stop]]
        slot = np.where(place > 0, RANKED + place - 1, POSITIVE)
        return with_past(stream, Candidates(event, slot, stream.src[event], dst))


class TgbBoard:
    """Averages the evaluator's reciprocal rank over events."""

    def __init__(self, split: str, name: str) -> None:
        self._split, self._evaluator = split, py_tgb("linkproppred.evaluate").Evaluator(name)
        # The sum of 1 / rank, and the count. A trainer with an empty share has the same keys.
        keys = (split, "baseline") if split == "test" else (split,)
        self._ranks = {key: np.zeros(2) for key in keys}

    def add(self, scored: Scored) -> None:
        starts = np.flatnonzero(scored.pairs.slot == POSITIVE)
        for key, scores in contenders(self._split, scored).items():
            # One at a time, since events differ in their number of negatives.
            for own in np.split(scores, starts)[1:]:
                question = {"y_pred_pos": own[:1], "y_pred_neg": own[1:], "eval_metric": ["mrr"]}
                self._ranks[key] += self._evaluator.eval(question)["mrr"], 1

    def summary(self, total: Total) -> dict[str, Metrics]:
        return {key: _mean(*total(ranks)) for key, ranks in self._ranks.items()}


def _mean(reciprocal: float, events: float) -> Metrics:
    if not events:
        return {"mrr": None, "events": 0, "undefined": "no event falls in this set"}
    return {"mrr": float(reciprocal / events), "events": int(events)}


def _benchmark(store: Store) -> Benchmark:
    if store.manifest.benchmark is None:
        raise DistgraphError(
            "protocol=tgb needs the negatives of a TGB set, and this data has none. Use "
            "data=tgbl_wiki or data=tgbl_coin, or another protocol."
        )
    return store.manifest.benchmark
