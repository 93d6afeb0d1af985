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


class Counts(BaseModel, frozen=True):
    events: int
    nodes: int
    skipped: int  # rows without a sender or a recipient


class InputRecord(BaseModel, frozen=True):
    name: str  # without credentials
    size: int
    stamp: str  # changes whenever the file may have, and is known without reading it
    sha256: str


class Manifest(BaseModel, frozen=True):
    format_version: int = FORMAT_VERSION
    generation: int = 1
    fingerprint: str  # of the events, ids and features, whichever files they came from
    synthetic: bool
    bipartite: bool
    data: Counts
    time: TimeScale
    numbers: list[str]  # the columns of `TemporalIndex.numbers`
    categories: list[str]  # the columns of `TemporalIndex.codes`
    category_values: dict[str, list[str]]  # each category's values, by code
    options: dict[str, Any]  # the data options that shape the content
    inputs: list[InputRecord]  # in reading order; none for the synthetic bank
    files: dict[str, int]  # every other file of the store, with its size
