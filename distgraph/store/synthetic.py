"""A synthetic bank of any size, made a chunk at a time.

Accounts are numbered in order of opening. What is fixed about an account or a pair is a hash of
its number, so the generator holds no table of them.
"""

import tempfile
from collections import deque
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from distgraph.progress import SILENT, Progress

TRANSACTION_TYPES = 49

_CHUNK = 1 << 18
_START = 1_704_067_200  # 2024-01-01, in Unix seconds
_SPAN_SECONDS = 366 * 86_400
_COMMUNITY_SIZE = 200
_FOUNDING_SHARE = 0.3  # of accounts open at the start; the rest open at a steady rate
_NEWCOMER_SHARE = 0.2  # of payments come from the newest tenth of the accounts
_REGULAR_SHARE = 0.7  # of payments go to one of the sender's regular counterparties
_MERCHANT_SHARE = 0.1  # go to popular accounts anywhere, and the rest within the community
_USUAL_TYPE_SHARE = 0.85  # of a pair's payments have the same type

# Keys that keep the hashed traits independent.
_REGULAR, _USUAL_TYPE, _USUAL_AMOUNT, _TROUBLED, _DISTRESSED, _DEFAULTS = range(6)

_TYPE_NAMES = [f"type_{code:02}" for code in range(TRANSACTION_TYPES)]
_EVENT_SCHEMA = pa.schema(
    {"src": "string", "dst": "string", "time": "int64", "amount": "double", "type": "string"}
)
_LABEL_SCHEMA = pa.schema({"account_id": "string", "default": "bool"})


class SyntheticBank:
    """Has exactly `events` payments among `nodes` accounts, a tenth as many by default."""

    def __init__(
        self,
        events: int,
        nodes: int | None = None,
        seed: int = 0,
        *,
        hub_share: float = 0.0,
        events_per_day: int | None = None,
    ) -> None:
        """One account takes part in `hub_share` of the payments. With `events_per_day`, times are
        dates alone.
        """
        self.events, self.nodes, self.seed = events, nodes or max(2, events // 10), seed
        self.hub_share, self.events_per_day = hub_share, events_per_day
        self.founders = max(2, int(self.nodes * _FOUNDING_SHARE))
        self.communities = max(1, self.nodes // _COMMUNITY_SIZE)

    def write(self, events_file: Path, labels_file: Path, progress: Progress = SILENT) -> None:
        with tempfile.TemporaryFile(dir=labels_file.parent) as scratch:
            # Per account: its payments, and those of them with a distressed counterparty.
            dealings, exposures = np.asarray(np.memmap(scratch, np.int64, "w+", 0, (2, self.nodes)))
        for src, dst in self._write_payments(events_file, 0, self.events, progress):
            for account, counterparty in ((src, dst), (dst, src)):
                np.add.at(dealings, account, 1)
                np.add.at(exposures, account[self._is_distressed(counterparty)], 1)
        with pq.ParquetWriter(labels_file, _LABEL_SCHEMA) as writer:
            for account in _chunks(self.nodes):
                exposure = exposures[account] / dealings[account]
                default = self._trait(_DEFAULTS, account) < 0.01 + 0.8 * exposure**2
                writer.write_table(pa.table([_account_ids(account), default], _LABEL_SCHEMA.names))

    def write_period(self, file: Path, start: int, stop: int, progress: Progress = SILENT) -> None:
        """Write these payments, without labels. Past its `events`, the bank keeps growing."""
        deque(self._write_payments(file, start, stop, progress), maxlen=0)

    def _write_payments(
        self, file: Path, start: int, stop: int, progress: Progress
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        schema = _EVENT_SCHEMA
        if self.events_per_day:
            schema = schema.set(schema.get_field_index("time"), pa.field("time", pa.date32()))
        progress.advance("Generating", 0, stop - start)
        with pq.ParquetWriter(file, schema, use_dictionary=["type"]) as writer:
            for event in _chunks(stop, start):
                random = np.random.default_rng([self.seed, event[0]])
                src, dst = self._parties(event, random)
                writer.write_table(self._payments(event, src, dst, random))
                yield src, dst
                progress.advance("Generating", int(event[-1]) + 1 - start, stop - start)

    def _opened(self, event: np.ndarray) -> np.ndarray:
        """Count the accounts open at each event, which is at most one more than before it."""
        later = (event + 1) / self.events * (self.nodes - self.founders)
        return np.minimum(event + 2, self.founders + later.astype(np.int64))

    def _parties(
        self, event: np.ndarray, random: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        opened = self._opened(event)
        who, sender, whom, recipient = random.random((4, len(event)))
        is_opening = opened > self._opened(event - 1)
        src = np.select(
            [is_opening, who < _NEWCOMER_SHARE],
            [opened - 1, opened - 1 - _pick(opened // 10, sender)],
            _pick(opened, sender, skew=2.5),
        )
        # A regular is no younger than the sender, or else a founder, so it never changes.
        regular = self._trait(_REGULAR, src, random.geometric(0.4, len(event)))
        dst = np.select(
            [whom < _REGULAR_SHARE, whom < _REGULAR_SHARE + _MERCHANT_SHARE],
            [
                self._neighbour(src, np.maximum(src + 1, self.founders), regular) % opened,
                _pick(opened, recipient, skew=4),
            ],
            self._neighbour(src, opened, recipient),
        )
        if self.hub_share:
            draw = random.random(len(event))
            hub_pays = (draw < self.hub_share / 2) & ~is_opening
            src[hub_pays] = dst[(draw < self.hub_share) & ~hub_pays] = 0
        return src, np.where(dst == src, (src - 1) % opened, dst)

    def _neighbour(self, account: np.ndarray, among: np.ndarray, draw: np.ndarray) -> np.ndarray:
        """Pick a member of the account's community from the `among` oldest accounts."""
        community = account % self.communities
        members = (among - 1 - community) // self.communities + 1
        return community + self.communities * _pick(members, draw, skew=1.5)

    def _payments(
        self, event: np.ndarray, src: np.ndarray, dst: np.ndarray, random: np.random.Generator
    ) -> pa.Table:
        jitter, habit, any_type = random.random((3, len(event)))
        time = _START + ((event + jitter) / self.events * _SPAN_SECONDS).astype(np.int64)
        if self.events_per_day:
            time = np.datetime64(_START // 86_400, "D") + event // self.events_per_day
        draw = np.where(habit < _USUAL_TYPE_SHARE, self._trait(_USUAL_TYPE, src, dst), any_type)
        kind = _pick(TRANSACTION_TYPES, draw, skew=2)
        usual = 2 + 0.08 * kind + 3 * self._trait(_USUAL_AMOUNT, src, dst)
        amount = np.maximum(random.lognormal(usual, 0.6).round(2), 0.01)
        types = pa.array(_TYPE_NAMES).take(kind)
        columns = [_account_ids(src), _account_ids(dst), time, amount, types]
        return pa.table(columns, _EVENT_SCHEMA.names)

    def _is_distressed(self, account: np.ndarray) -> np.ndarray:
        """A hidden trait, common in a fifth of the communities and rare elsewhere."""
        troubled = self._trait(_TROUBLED, account % self.communities) < 0.2
        return self._trait(_DISTRESSED, account) < np.where(troubled, 0.6, 0.08)

    def _trait(self, trait: int, *keys: np.ndarray) -> np.ndarray:
        """Hash the keys to [0, 1), with SplitMix64's finaliser."""
        state = np.random.SeedSequence([self.seed, trait]).generate_state(1, np.uint64)
        for key in keys:
            state = state + key.astype(np.uint64) * 0x9E3779B97F4A7C15
            state = (state ^ (state >> 30)) * 0xBF58476D1CE4E5B9
            state = (state ^ (state >> 27)) * 0x94D049BB133111EB
            state ^= state >> 31
        return (state >> 11) / 2**53


def _chunks(stop: int, start: int = 0) -> Iterator[np.ndarray]:
    for first in range(start, stop, _CHUNK):
        yield np.arange(first, min(first + _CHUNK, stop))


def _pick(count: np.ndarray | int, draw: np.ndarray, skew: float = 1) -> np.ndarray:
    """Turn uniform draws into numbers below `count`. A skew above 1 gives a power law."""
    return (count * draw**skew).astype(np.int64)


def _account_ids(account: np.ndarray) -> pa.Array:
    # An odd factor permutes the numbers, so that an id does not tell its account's age.
    scrambled = pa.array((account.astype(np.uint64) + 1) * 0x9E3779B97F % 2**39)
    return pc.binary_join_element_wise("SYN", pc.ascii_lpad(scrambled.cast("string"), 12, "0"), "")
