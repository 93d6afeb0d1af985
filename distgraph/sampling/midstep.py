"""Lets a question whose times fall within a step see that step's earlier events.

Memory holds whole steps. The rows that those events would write are made for the question alone,
and the trainer puts them after the rows that it reads.
"""

import numpy as np

from distgraph.sampling.blocks import last_events
from distgraph.sampling.plan import Plan
from distgraph.sampling.routes import firsts_by_owner
from distgraph.store.index import Histories


def redirected(
    plan: Plan[np.ndarray],
    histories: Histories,
    read: np.ndarray,
    since: int,
    time: np.ndarray,
    trainers: int,
) -> tuple[Plan[np.ndarray], np.ndarray, np.ndarray]:
    """Point each query, at its `time`, to new rows for the `read` nodes with events from `since`.

    Also returns each new row's node and last event, grouped by owner.
    """
    queries = plan.queries
    groups = [queries.row, *(hop.row for hop in queries.neighbours)]
    row = np.concatenate([group.ravel() for group in groups])
    until = np.concatenate([time.repeat(group.size // max(1, len(time))) for group in groups])

    touched = last_events(histories, read, since, np.full_like(read, time.max(initial=since))) >= 0
    slot = np.flatnonzero(touched[row])
    event = last_events(histories, read[row[slot]], since, until[slot])
    slot, event = slot[event >= 0], event[event >= 0]
    first, place = firsts_by_owner(read[row[slot]], event, trainers)
    replaced = row[slot[first]]
    row[slot] = len(read) + place

    own, *of_hops = np.split(row, np.cumsum([group.size for group in groups[:-1]]))
    hops = [
        hop._replace(row=rows.reshape(hop.row.shape))
        for hop, rows in zip(queries.neighbours, of_hops, strict=True)
    ]
    plan = plan._replace(
        queries=queries._replace(row=own, neighbours=hops),
        node_features=np.concatenate([plan.node_features, plan.node_features[replaced]]),
    )
    return plan, read[replaced], event[first]
