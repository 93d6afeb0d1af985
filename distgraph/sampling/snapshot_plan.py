"""The plan of a snapshot model's step. Shapes follow the legend in `plan`.

The queries are the step's distinct nodes, in the order of the `current` rows. A block has n nodes
and e messages.
"""

from typing import NamedTuple

from distgraph.sampling.candidates import Candidates
from distgraph.sampling.plan import Edges, Exchange, Pairs, Statistics


class Block[Array](NamedTuple):
    """The active queries, then whatever of the snapshot their new states depend on."""

    within: list[int]  # how many nodes lie within 0, 1, ... hops
    messages_within: list[int]  # how many messages those receive; none for the last hop
    node_features: Array  # float32 [n, V]
    row: Array  # int32: into the `inner` rows, for each node that some layer updates
    sent: Array  # float32: the messages that each such node sends
    offsets: Array  # int64: node i receives messages offsets[i] to offsets[i + 1]
    sender: Array  # int64 [e]: into the nodes
    receiver: Array  # int64 [e]: likewise, ascending
    edges: Edges[Array]  # [e]


class SnapshotPlan[Array](NamedTuple):
    scored: bool  # if not, the step commits its queries' new states
    candidates: Candidates
    pairs: Pairs[Array]
    active: Array  # int64: the queries that the snapshot updates
    idle: Array  # float32 [Q]: age of the node's latest event
    statistics: Statistics[Array] | None
    node_features: Array  # float32 [Q, V]
    block: Block[Array]
    exchange: Exchange[Array]
    step_events: int  # over all trainers
    step_pairs: int
