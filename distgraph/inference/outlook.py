"""Turns the link model's score for the very next event into one for a whole horizon.

A link model favours whoever is busy this minute. So boosted trees learn, from earlier periods as
long as the horizon, which of a sender's candidates it went on to pay.
"""

from typing import Any

import numpy as np

from distgraph.evaluation.trees import fit_trees
from distgraph.inference.columns import batches
from distgraph.sampling.accounts import event_counts
from distgraph.sampling.course import Course
from distgraph.sampling.meetings import last_payments
from distgraph.sampling.outlook_features import outlook_features
from distgraph.sampling.suggestions import Suggestions

_PERIODS, _SENDERS, _EVENTS_PER_SENDER = 6, 1000, 20  # each period overlaps the next by half
_CANDIDATES, _UNPAID_SHARE, _FEWEST_PAID = 50, 0.25, 200
_TREES = 100
_MODEL_WEIGHT = 0.2
_PAIRS_AT_ONCE = 16_384
_MOST_REMEMBERED = 8

_trees_by_key: dict[tuple[Any, ...], Any] = {}  # by all that they depend on


class Outlook:
    def __init__(self, course: Course, time: int, horizon: str | None) -> None:
        """`horizon` is as the option gives it. None leaves the model's scores alone."""
        self._index, self._time = course.index, time
        self._trees = _remembered(course, time, horizon) if horizon else None

    @property
    def is_fitted(self) -> bool:
        return self._trees is not None

    def logits(self, src: np.ndarray, dst: np.ndarray, next_event: np.ndarray) -> np.ndarray:
        """`next_event` is the link model's logits for the same pairs."""
        if self._trees is None or not len(src):
            return next_event
        parts: list[Any] = [
            self._trees.predict(
                outlook_features(self._index, src[rows], dst[rows], self._time), raw_score=True
            )
            for rows in batches(len(src), _PAIRS_AT_ONCE)
        ]
        return np.concatenate(parts) + _MODEL_WEIGHT * next_event


def _remembered(course: Course, time: int, horizon: str) -> Any:
    """A notebook asks again and again, and fitting takes most of a small question's time."""
    key = course.store.manifest.fingerprint, course.seed, course.strangers, time, horizon
    if key not in _trees_by_key:
        if len(_trees_by_key) >= _MOST_REMEMBERED:
            del _trees_by_key[next(iter(_trees_by_key))]
        _trees_by_key[key] = _fitted(course, time, horizon)
    return _trees_by_key[key]


def _fitted(course: Course, time: int, horizon: str) -> Any:
    """Return None if there is too little to learn from."""
    generator = np.random.default_rng(course.seed)
    periods = _earlier_periods(course, time, horizon)
    examples = [_examples(course, *period, generator) for period in periods]
    if sum(paid.sum() for _, paid, _ in examples) < _FEWEST_PAID:
        return None
    features, paid, weight = map(np.concatenate, zip(*examples, strict=True))
    return fit_trees(
        features, paid, _TREES, weight, min_data_in_leaf=50, max_bin=63, seed=course.seed
    )


def _earlier_periods(course: Course, now: int, horizon: str) -> list[tuple[int, int]]:
    """Return starts and ends, none after `now`."""
    times = course.index.time[: np.searchsorted(course.index.time, now)]
    back = np.arange(_PERIODS + 2) / 2
    if horizon.endswith("%"):
        events = (len(times) * (1 - back[1:] * float(horizon[:-1]) / 100)).astype(int)
        marks = [now, *times[events.clip(0, len(times) - 1)].tolist()]
    else:
        seconds = float(horizon.removesuffix("d")) * (86_400 if horizon.endswith("d") else 1)
        ticks = round(seconds / course.scales.seconds_per_tick)
        marks = [now - int(step * ticks) for step in back]
    periods = zip(marks[2:], marks, strict=False)
    return [(start, end) for start, end in periods if times[0] < start < end]


def _examples(
    course: Course, start: int, end: int, generator: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the candidates at `start` of some who then paid: features, outcome and weight."""
    index = course.index
    senders = index.src[slice(*np.searchsorted(index.time, (start, end)))]
    senders = np.unique(senders[:: 1 + len(senders) // (_SENDERS * _EVENTS_PER_SENDER)])
    senders = senders[event_counts(index.histories, senders, start) > 0]
    senders = generator.permutation(senders)[:_SENDERS]
    place, dst = Suggestions(course, start, _CANDIDATES).of(senders)
    paid = last_payments(index.histories, senders[place], dst, np.full_like(dst, end)) >= start
    kept = paid | (generator.random(len(paid)) < _UNPAID_SHARE)
    # A few busy senders must not outweigh the rest.
    weight = np.where(paid, np.bincount(place, paid)[place].clip(1) ** -0.5, 1 / _UNPAID_SHARE)
    return outlook_features(index, senders[place[kept]], dst[kept], start), paid[kept], weight[kept]
