"""A manifest: what one generation of a store holds, and what it was made from."""

from typing import Any

import numpy as np
from pydantic import BaseModel

from distgraph.store.index import ENTRY, PAYMENT
from distgraph.store.time_scale import TimeScale

FORMAT_VERSION = 2

MANIFEST = "manifest.json"  # a copy of the latest generation's
GENERATIONS = "generations"
# In a store each of these is a folder of parts, which Parquet readers take as one table.
EVENTS = "events"
NODES = "nodes.parquet"
SKIPPED = "skipped.parquet"
LABELS = "labels.parquet"
INDEX = "index"
PART_FOLDERS = (EVENTS, NODES, SKIPPED, LABELS, INDEX)
NODE_FEATURES = "node_features.npy"  # as the node table's join leaves them

ARRAY_TYPES: dict[str, Any] = {
    **dict.fromkeys(("src", "dst", "time", "destinations", "first_received"), np.int64),
    **dict.fromkeys(("offsets", "negative_offsets"), np.int64),
    **dict.fromkeys(("codes", "labels", "negatives"), np.int32),
    **dict.fromkeys(("numbers", "node_features"), np.float32),
    "entries": ENTRY,
    "hub_payments": PAYMENT,
}


class Counts(BaseModel, frozen=True):
    events: int
    nodes: int
    skipped: int  # rows without a sender or a recipient


class InputRecord(BaseModel, frozen=True):
    name: str  # without credentials
    size: int
    stamp: str  # changes whenever the file may have, and is known without reading it
    sha256: str


class Source(BaseModel, frozen=True):
    """What one generation added."""

    options: dict[str, Any]  # the data options that shape the content
    settled: dict[str, Any]  # further options that spell out what was detected
    inputs: list[InputRecord]  # in reading order; none for the synthetic bank
    events: int
    earliest_time: int


class NodeTable(BaseModel, frozen=True):
    features: list[str]  # the columns of `Store.node_features`
    absent: int  # nodes without a row
    inputs: list[InputRecord]


class Benchmark(BaseModel, frozen=True):
    name: str  # as py-tgb spells it
    cuts: tuple[int, int]  # the first events of validation and of the test


class StoredFile(BaseModel, frozen=True):
    size: int
    checksum: str  # XXH3-128


class StoredArray(BaseModel, frozen=True):
    shape: tuple[int, ...]
    pieces: list[tuple[str, int]]  # each file, and the byte from which it holds the array


class Manifest(BaseModel, frozen=True):
    format_version: int = FORMAT_VERSION
    generation: int
    parent: int | None  # the generation that this one was appended to
    parent_fingerprint: str | None
    kept_events: int  # the parent's events that keep their numbers: all, unless events came late
    indexed_events: int  # those in `entries`; the rest are the tail
    fingerprint: str  # of the events, ids, features and labels, whichever files they came from
    synthetic: bool
    bipartite: bool
    data: Counts
    time: TimeScale
    numbers: list[str]  # the columns of `TemporalIndex.numbers`
    categories: list[str]  # the columns of `TemporalIndex.codes`
    category_values: dict[str, list[str]]  # each category's values, by code
    classes: list[str] | None = None  # the label's values, by code
    node_table: NodeTable | None = None
    benchmark: Benchmark | None = None
    sources: list[Source]  # one for each generation so far
    arrays: dict[str, StoredArray]
    files: dict[str, StoredFile]

    @property
    def inputs(self) -> list[InputRecord]:
        return [record for source in self.sources for record in source.inputs]

    @property
    def options(self) -> dict[str, Any]:
        return self.sources[-1].options

    def parts(self, folder: str) -> list[str]:
        return sorted(name for name in self.files if name.startswith(f"{folder}/"))
