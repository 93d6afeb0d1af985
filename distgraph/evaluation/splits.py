"""Cuts a stream in time. An instant is never divided."""

import math

import numpy as np

from distgraph.config.run import ProtocolOptions
from distgraph.errors import DistgraphError
from distgraph.store.store import Store


def split_cuts(store: Store, protocol: ProtocolOptions) -> tuple[int, int]:
    """Return the first events of validation and of the test."""
    time = store.index.time

    def cut(option: str, moment: str | None, share: float) -> int:
        if moment is None:
            return after_quantile(time, share)
        return int(np.searchsorted(time, store.manifest.time.parse(moment, f"protocol.{option}")))

    train_share = round(1 - protocol.validation_share - protocol.test_share, 12)
    test = cut("test_from", protocol.test_from, round(1 - protocol.test_share, 12))
    if protocol.test_from is not None:
        train_share = max(0.0, test / len(time) - protocol.validation_share)
    validation = cut("validation_from", protocol.validation_from, train_share)
    if not 0 < validation <= test:
        first, last = (store.format_time(int(moment)) for moment in time[[0, -1]])
        raise DistgraphError(
            f"The events run from {first} to {last}. Set protocol.validation_from after the first "
            "of them, and protocol.test_from after that."
        )
    return validation, test


def after_quantile(time: np.ndarray, share: float) -> int:
    """Return the first event later than that quantile of the sorted times."""
    return int(np.searchsorted(time, time[math.floor(share * (len(time) - 1))], side="right"))
