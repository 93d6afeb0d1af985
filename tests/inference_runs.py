"""The events and models that the tests of trained runs share."""

import numpy as np

from graphs import SMALL, habitual_events


def _named(events, nodes):
    """Ids are text, and times come in instants of five events, or now and then of forty."""
    return [
        (f"a{src % nodes}", f"a{dst % nodes}", at // 40 * 80 if at // 40 % 4 == 3 else at // 5 * 10)
        for src, dst, at in events
    ]


_ALL = habitual_events(900, nodes=40)
FIRST = _named(_ALL[:600], 30)
LATER = _named(_ALL[600:], 40)  # with ten new accounts

FAMILIES = {
    "nef_tgn": {"model": "nef_tgn"},
    "nef_tgn_paper": {"model": "nef_tgn_paper", "model.aggregator": "mean", "train.max_steps": 3},
    "roland": {"model": "roland", "model.snapshot": 100, "model.layers": 2, "protocol": "holdout"},
    "roland_live": {"model": "roland", "model.snapshot": "70events", "eval.ranked_negatives": 9},
    "roland_paper": {"model": "roland_paper", "model.snapshot": 100, "train.snapshot_steps": 1},
}


def options_of(family):
    common = {"train.batch_size": 32, "train.learning_rate": 0.02}
    common |= {} if family in ("roland_live", "roland_paper") else {"train.epochs": 3}
    return SMALL | common | {"eval.ranked_events": 20} | FAMILIES[family]


def columns(events):
    return {"amount": [1 + time % 7 + len(src) for src, _, time in events]}


def vectors(table):
    return dict(
        zip(table["node"].to_pylist(), map(np.array, table["embedding"].to_pylist()), strict=True)
    )


def assert_same_embeddings(left, right):
    left, right = vectors(left), vectors(right)
    assert left.keys() == right.keys()
    np.testing.assert_allclose([left[n] for n in left], [right[n] for n in left], atol=2e-4)
