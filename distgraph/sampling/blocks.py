"""Samples the part of one snapshot that some nodes' new states depend on."""

from typing import NamedTuple

import numpy as np
from numba import njit

from distgraph.sampling.distinct import distinct
from distgraph.sampling.neighbours import Links, padding, record
from distgraph.store.index import (
    RECEIVED,
    SENT,
    Histories,
    direction_of,
    entry_at,
    event_of,
    history_length,
)


class Window(NamedTuple):
    """A snapshot's times: `since` is inside it, and `until` is not."""

    since: int
    until: int


class Neighbourhood(NamedTuple):
    """n nodes, nearest first, and the e messages that all but the farthest of them receive."""

    node: np.ndarray  # int64 [n]
    within: list[int]  # how many nodes lie within 0, 1, ... hops
    offsets: np.ndarray  # int64: node i receives messages offsets[i] to offsets[i + 1]
    sender: np.ndarray  # int32 [e]: into the nodes
    links: Links  # [e]; ages run to the window's end
    sent: np.ndarray  # int64: how many messages each receiving node sends


def neighbourhood(
    histories: Histories,
    node: np.ndarray,
    since: int,
    until: np.ndarray,
    hops: int,
    fan_out: int,
    both_ways: bool,
) -> Neighbourhood:
    """A node's messages are the same whichever nodes are asked for, so batches agree.

    Each node has its own `until`, which it hands on. One that is reached with two counts twice.
    """
    within, found, senders = [len(node)], [], []
    for hop in range(hops):
        frontier = slice(within[hop - 1] if hop else 0, None)
        links, received, sent = _messages(
            histories, node[frontier], since, until[frontier], fan_out, both_ways
        )
        found.append((links, received, sent))
        node = np.append(node, links.neighbour)
        until = np.append(until, until[frontier].repeat(received))
        first, place = distinct(node, until)
        senders.append(place[within[-1] :])
        node, until = node[first], until[first]
        within.append(len(node))
    all_links, all_received, all_sent = zip(*found, strict=True)
    return Neighbourhood(
        node,
        within,
        np.concatenate([[0], *all_received]).cumsum(),
        np.concatenate(senders),
        Links(*map(np.concatenate, zip(*all_links, strict=True))),
        np.concatenate(all_sent),
    )


@njit(cache=True, nogil=True)
def _messages(
    histories: Histories,
    node: np.ndarray,
    since: int,
    until: np.ndarray,
    fan_out: int,
    both_ways: bool,
) -> tuple[Links, np.ndarray, np.ndarray]:
    """Of each node's latest `fan_out` events in its window, return those that bring a message.

    Also returns how many of the events each node receives and sends, int64 [n].
    """
    begin, end = np.empty((2, len(node)), np.int64)
    for at in range(len(node)):
        end[at] = history_length(histories, node[at], until[at])
        begin[at] = max(history_length(histories, node[at], since), end[at] - fan_out)
    links, count = padding(((end - begin).sum(),)), 0
    received, sent = np.zeros((2, len(node)), np.int64)
    for at in range(len(node)):
        for position in range(begin[at], end[at]):
            entry = entry_at(histories, node[at], position)
            sent[at] += both_ways or direction_of(entry.link) & SENT != 0
            if both_ways or direction_of(entry.link) & RECEIVED:
                record(links, (count,), entry, until[at] - entry.time)
                received[at] += 1
                count += 1
    return Links(links.neighbour[:count], links.link[:count], links.age[:count]), received, sent


@njit(cache=True, nogil=True)
def last_events(
    histories: Histories, node: np.ndarray, since: int, until: np.ndarray
) -> np.ndarray:
    """Return each node's last event from `since` and before its `until`, or -1: int64 [n]."""
    events = np.full(len(node), -1, np.int64)
    for at in range(len(node)):
        length = history_length(histories, node[at], until[at])
        if length:
            entry = entry_at(histories, node[at], length - 1)
            if entry.time >= since:
                events[at] = event_of(entry.link)
    return events
