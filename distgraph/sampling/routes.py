"""Who owns which memory row, and what each trainer sends to whom.

Node n is row n // trainers of trainer n % trainers, which spreads old and new nodes evenly.
"""

from collections.abc import Sequence

import numpy as np

from distgraph.sampling.distinct import distinct
from distgraph.sampling.plan import Route


def owned_nodes(nodes: int, rank: int, trainers: int) -> range:
    return range(rank, nodes, trainers)


def owner_order(nodes: np.ndarray, trainers: int) -> np.ndarray:
    """Return the order that groups nodes by owner, as an all-to-all sends and delivers them."""
    return np.argsort((nodes % trainers).astype(np.uint16), kind="stable")


def distinct_by_owner(nodes: np.ndarray, trainers: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct nodes, grouped by owner, and each given node's place among them."""
    first, place = firsts_by_owner(nodes, nodes, trainers)
    return nodes[first], place


def firsts_by_owner(
    nodes: np.ndarray, key: np.ndarray, trainers: int
) -> tuple[np.ndarray, np.ndarray]:
    """Like `distinct` of (nodes, key), but with the first places grouped by the nodes' owners."""
    first, place = distinct(nodes, key)
    if trainers == 1:
        return first, place
    order = owner_order(nodes[first], trainers)
    new_place = np.empty(len(order), np.int32)
    new_place[order] = np.arange(len(order))
    return first[order], new_place[place]


def routes(nodes: Sequence[np.ndarray]) -> list[Route[np.ndarray]]:
    """Route each trainer's `nodes`, already grouped by owner, to or from their owners."""
    trainers = len(nodes)
    if trainers == 1:
        return [Route(nodes[0], [len(nodes[0])], [len(nodes[0])])]
    traffic = np.array([np.bincount(wanted % trainers, minlength=trainers) for wanted in nodes])
    rows = at_owners(nodes, [wanted // trainers for wanted in nodes])
    return [
        Route(rows[rank], traffic[:, rank].tolist(), traffic[rank].tolist())
        for rank in range(trainers)
    ]


def at_owners(nodes: Sequence[np.ndarray], values: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Regroup each trainer's values, one a node, in the order in which the owners meet them."""
    if len(nodes) == 1:
        return list(values)
    trainers, all_nodes = len(nodes), np.concatenate(nodes)
    ends = np.bincount(all_nodes % trainers, minlength=trainers).cumsum()
    return np.split(np.concatenate(values)[owner_order(all_nodes, trainers)], ends[:-1])
