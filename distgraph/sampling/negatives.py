"""Draws pairs that did not happen. Each draw is keyed by its event and slot."""

import numpy as np
from numba import njit

from distgraph.sampling.meetings import NEVER, last_payment
from distgraph.sampling.neighbours import NO_NODE
from distgraph.sampling.random import below, fold, uniform
from distgraph.store.index import SENT, Histories, direction_of, entry_at, history_length, lookup

# Kinds of negative: any destination, one that the source has paid, or any pair from the past.
RANDOM, FORMER_RECIPIENT, FORMER_PAIR = range(3)

_ATTEMPTS = 32
_SCANNED_EVENTS = 1024  # the latest, or a hub's every event would read all of its others


@njit(cache=True, nogil=True)
def draw_negatives(
    histories: Histories,
    stream: tuple[np.ndarray, np.ndarray, np.ndarray],
    pool: np.ndarray,
    event: np.ndarray,
    slot: np.ndarray,
    kind: np.ndarray,
    key: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Return int64 src and dst [P], never a pair that happens at the event's own instant.

    stream: src, dst and time of all events. pool: the destinations of RANDOM.
    event, slot, kind: int64 [P]. dst is NO_NODE where no such pair was found.
    """
    stream_src, stream_dst, stream_time = stream
    src, dst = stream_src[event], np.full(len(event), NO_NODE, np.int64)
    for pair in range(len(event)):
        pair_key, time = fold(fold(key, event[pair]), slot[pair]), stream_time[event[pair]]
        for attempt in range(_ATTEMPTS):
            draw, sender = fold(pair_key, attempt), src[pair]
            if kind[pair] == RANDOM:
                recipient = pool[below(draw, len(pool))]
            elif kind[pair] == FORMER_RECIPIENT:
                recipient = _former_recipient(histories, sender, time, draw)
            else:
                former = below(draw, event[pair])
                sender, recipient = stream_src[former], stream_dst[former]
                # Taking a pair only by its latest instant gives rare pairs their share.
                if (
                    last_payment(histories, sender, recipient, stream_time[former], time)
                    != (stream_time[former])
                ):
                    continue
            if recipient == NO_NODE:
                continue
            if not _pays_beside(histories, stream, event[pair], sender, recipient):
                src[pair], dst[pair] = sender, recipient
                break
        if kind[pair] == FORMER_RECIPIENT and dst[pair] == NO_NODE:
            dst[pair] = _rare_recipient(histories, src[pair], time, fold(pair_key, _ATTEMPTS))
    return src, dst


@lookup
def _pays_beside(
    histories: Histories,
    stream: tuple[np.ndarray, np.ndarray, np.ndarray],
    event: int,
    sender: int,
    recipient: int,
) -> bool:
    """Tell whether that pair happens at the event's instant. A lone event spares the search."""
    src, dst, time = stream
    now, last = time[event], len(time) - 1
    if (event == 0 or time[event - 1] < now) and (event == last or now < time[event + 1]):
        return src[event] == sender and dst[event] == recipient
    return last_payment(histories, sender, recipient, now, now + 1) != NEVER


@njit(cache=True, nogil=True)
def _former_recipient(histories: Histories, src: int, time: int, key: int) -> int:
    length = history_length(histories, src, time)
    if length == 0:
        return NO_NODE
    entry = entry_at(histories, src, below(key, length))
    return entry.neighbour if direction_of(entry.link) & SENT else NO_NODE


@njit(cache=True, nogil=True)
def _rare_recipient(histories: Histories, src: int, time: int, key: int) -> int:
    """Blind draws miss the others whom a source has paid, if it mostly receives or pays one."""
    length, chosen, count, paid_now = history_length(histories, src, time), NO_NODE, 0, NO_NODE
    for position in range(max(0, length - _SCANNED_EVENTS), length):
        entry = entry_at(histories, src, position)
        if entry.neighbour == paid_now or not direction_of(entry.link) & SENT:
            continue
        if last_payment(histories, src, entry.neighbour, time, time + 1) != NEVER:
            paid_now = entry.neighbour
            continue
        count += 1
        if below(fold(key, position), count) == 0:
            chosen = entry.neighbour
    return chosen


@njit(cache=True, nogil=True)
def event_draws(event: np.ndarray, key: int) -> np.ndarray:
    """Return each event's own number in [0, 1), for picking a share of events."""
    return np.array([uniform(fold(key, number)) for number in event])
