"""`manifest.json`: what a store holds and what it was made from. Without it there is no store."""

from typing import Any

from pydantic import BaseModel

from distgraph.store.time_scale import TimeScale

FORMAT_VERSION = 1

MANIFEST = "manifest.json"
EVENTS = "events"
INDEX = "index"
NODES = "nodes.parquet"
SKIPPED = "skipped.parquet"
LABELS = "labels.parquet"
EVENT_LABELS = f"{INDEX}/labels.npy"
NODE_FEATURES = f"{INDEX}/node_features.npy"
NEGATIVES = f"{INDEX}/negatives.npy"
NEGATIVE_OFFSETS = f"{INDEX}/negative_offsets.npy"


class Counts(BaseModel, frozen=True):
    events: int
    nodes: int
    skipped: int  # rows without a sender or a recipient


class InputRecord(BaseModel, frozen=True):
    name: str  # without credentials
    size: int
    stamp: str  # changes whenever the file may have, and is known without reading it
    sha256: str


class NodeTable(BaseModel, frozen=True):
    features: list[str]  # the columns of `Store.node_features`
    absent: int  # nodes without a row
    inputs: list[InputRecord]


class Benchmark(BaseModel, frozen=True):
    name: str  # as py-tgb spells it
    cuts: tuple[int, int]  # the first events of validation and of the test


class Manifest(BaseModel, frozen=True):
    format_version: int = FORMAT_VERSION
    generation: int = 1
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
    options: dict[str, Any]  # the data options that shape the content
    inputs: list[InputRecord]  # in reading order; none for the synthetic bank
    files: dict[str, int]  # every other file of the store, with its size
