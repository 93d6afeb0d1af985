"""The stages that make one generation of a store. Each finishes on disk before the next starts."""

import shutil
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from distgraph.progress import Progress
from distgraph.store.appending import guard_against_stray_times, merge
from distgraph.store.conforming import conform, reading_options
from distgraph.store.draft import GenerationDraft
from distgraph.store.features import LABEL
from distgraph.store.index_builder import EventBatch, create_stream, fill_stream
from distgraph.store.indexing import index_events
from distgraph.store.location import Location
from distgraph.store.manifest import (
    EVENTS,
    LABELS,
    NODES,
    SKIPPED,
    Benchmark,
    Counts,
    Manifest,
    NodeTable,
    Source,
    StoredArray,
)
from distgraph.store.mapped_files import scratch_files
from distgraph.store.node_features import add_node_features
from distgraph.store.numbering import (
    MAX_CATEGORY_VALUES,
    join_nodes,
    list_values,
    number_nodes,
    sorted_events,
)
from distgraph.store.origin import Origin
from distgraph.store.reading import Reading, read_input
from distgraph.store.repeats import guard_against_overlapping_files, guard_against_repeats
from distgraph.store.shards import ShardWriter, fingerprint
from distgraph.store.store import Store
from distgraph.store.summary import describe_label
from distgraph.store.synthetic import SyntheticBank
from distgraph.store.tgb_set import TgbSet
from distgraph.store.twins import refuse_decimal_twins, refuse_lost_zeros
from distgraph.store.workspace import Workspace

_BANK_FILE = "synthetic-bank.parquet"


class Builder:
    def __init__(
        self, workspace: Workspace, origin: Origin, parent: Store | None, progress: Progress
    ) -> None:
        self.draft = GenerationDraft(workspace.folder / "store", parent)
        self._workspace = workspace
        self._session, self._scratch = workspace.database, workspace.folder
        self._origin, self._parent, self._progress = origin, parent, progress
        self._before = parent.manifest.data if parent else Counts(events=0, nodes=0, skipped=0)

    def build(self) -> Manifest:
        """Fill the draft, and return its manifest but for the arrays and files."""
        parent = self._parent.manifest if self._parent else None
        if not self._origin.files:
            self._stage("generate", type(None), self._generate_bank)
        reading = self._stage("read", Reading, self._read)
        values = self._stage("categories", dict[str, list[str]], lambda: self._categories(reading))
        nodes = self._stage("nodes", int, lambda: self._number_nodes(reading))
        for end, spent in (("src", "parsed"), ("dst", "with_src")):
            self._stage(end, type(None), partial(self._join, reading, end), spent)
        add = partial(add_node_features, self._session, self._origin, self.draft, nodes)
        node_table = self._stage("node table", NodeTable | None, lambda: add(self._progress))
        kept, digest = self._stage(
            "sort", tuple[int, str], lambda: self._write_events(reading, values), "with_dst"
        )
        index = partial(index_events, self.draft, kept, nodes, self._scratch, self._progress)
        indexed = self._stage("index", int, index)
        benchmark = self._stage("negatives", Benchmark | None, self._list_negatives)

        classes = values.pop(LABEL.name) if reading.label else None
        meaning = [digest, reading.scale.model_dump(), reading.bipartite, list(values.values())]
        meaning += [classes, node_table and node_table.features, parent and parent.fingerprint]
        source = Source(
            options=self._origin.shaping_options,
            settled=reading.settled,
            inputs=reading.inputs,
            events=reading.events,
            earliest_time=int(self.draft.read("time")[kept]),
        )
        return Manifest(
            generation=parent.generation + 1 if parent else 1,
            parent=parent.generation if parent else None,
            parent_fingerprint=parent.fingerprint if parent else None,
            kept_events=kept,
            indexed_events=indexed,
            fingerprint=fingerprint(meaning, self.draft.part(NODES), self._unhashed(kept)),
            synthetic=not self._origin.files,
            bipartite=reading.bipartite,
            data=Counts(
                events=self._before.events + reading.events,
                nodes=nodes,
                skipped=self._before.skipped + reading.skipped,
            ),
            time=reading.scale,
            numbers=reading.numbers,
            categories=list(values),
            category_values=values,
            classes=classes,
            node_table=node_table,
            benchmark=benchmark,
            sources=[*(parent.sources if parent else []), source],
            arrays={},
            files={},
        )

    def _stage[T](self, name: str, kind: Any, work: Callable[[], T], spent: str = "") -> T:
        result, self.draft.arrays = self._workspace.once(
            name, tuple[kind, dict[str, StoredArray]], lambda: (work(), self.draft.arrays), spent
        )
        return result

    def _unhashed(self, kept: int) -> list[np.ndarray]:
        """Return the arrays that the shards' digest leaves out."""
        draft, whole = self.draft, ("node_features", "negative_offsets", "negatives")
        arrays = [draft.read(name) for name in whole if name in draft.arrays]
        return [*arrays, draft.read("labels")[kept:]] if "labels" in draft.arrays else arrays

    @cached_property
    def _tgb_set(self) -> TgbSet:
        assert self._origin.data.tgb
        shutil.rmtree(self._scratch / "tgb", ignore_errors=True)
        return TgbSet(self._origin.data.tgb, self._origin.files, self._scratch / "tgb")

    def _generate_bank(self) -> None:
        data = self._origin.data
        bank = SyntheticBank(data.events, data.nodes, data.seed)
        bank.write(self._scratch / _BANK_FILE, self.draft.part(LABELS), self._progress)

    def _read(self) -> Reading:
        data, files = self._origin.data, self._origin.files
        if self._parent:
            data = reading_options(data, self._parent.manifest)
        elif data.tgb:
            file, data = self._tgb_set.write_events(data)
            files = [file]
        elif not files:
            files = [Location.of(self._scratch / _BANK_FILE)]
        skipped = self.draft.part(SKIPPED)
        reading = read_input(self._session, files, data, skipped, self._progress, not self._parent)
        if self._parent:
            reading = conform(self._session, reading, self._parent)
        else:
            self._session.db.execute("CREATE VIEW added AS FROM events")
        guard_against_overlapping_files(self._session, reading)
        if data.tgb:
            return replace(reading, inputs=self._tgb_set.inputs)
        return reading if self._origin.files else replace(reading, inputs=[])

    def _categories(self, reading: Reading) -> dict[str, list[str]]:
        known: dict[str, list[str]] = {}
        if self._parent:
            manifest = self._parent.manifest
            known = {LABEL.name: manifest.classes or []} | manifest.category_values
        values = {}
        for feature in reading.carried:
            if feature.is_category:
                values[feature.name] = list_values(
                    self._session, feature, known.get(feature.name, [])
                )
                if len(values[feature.name]) == MAX_CATEGORY_VALUES:
                    self._progress.warn(
                        f"{feature.name!r} has {MAX_CATEGORY_VALUES:,} different values "
                        "or more. Any that first appear after those count as blank."
                    )
        if reading.label:
            self._progress.say(describe_label(reading.label, values[LABEL.name]))
        return values

    def _number_nodes(self, reading: Reading) -> int:
        known, file = self._parent.paths(NODES) if self._parent else [], self.draft.part(NODES)
        with self._session.showing(self._progress, "Numbering accounts", reading.events):
            count = number_nodes(self._session, reading.bipartite, known, self._before.nodes, file)
        refuse_decimal_twins(self._session, [*known, file], self._before.nodes)
        if known or len(reading.inputs) > 1:
            refuse_lost_zeros(self._session, known, file, reading.bipartite)
        return self._before.nodes + count

    def _join(self, reading: Reading, end: str) -> None:
        task = "Joining senders" if end == "src" else "Joining recipients"
        with self._session.showing(self._progress, task, reading.events):
            join_nodes(self._session, reading.bipartite, end)

    def _write_events(self, reading: Reading, values: dict[str, list[str]]) -> tuple[int, str]:
        """Return how many of the parent's events keep their numbers, and the new ones' hash."""
        create = scratch_files(self._scratch) if self._parent else self.draft.after(0)
        numbers, categories = reading.numbers, reading.categories
        stream = create_stream(create, reading.events, len(numbers), len(categories))
        labels = create("labels", np.int32, (reading.events,)) if reading.label else None
        writer = ShardWriter(self.draft.folder / EVENTS, numbers, categories, labels)
        with self._session.showing(self._progress, "Sorting", reading.events):
            fill_stream(stream, writer.write(sorted_events(self._session, reading.carried, values)))
        stored = self._parent.array("time") if self._parent else stream.time[:0]
        guard_against_stray_times(reading.scale, stored, stream.time)
        if self._parent is None:
            return 0, writer.digest()
        guard_against_repeats(self._parent, stream._asdict(), self._progress)
        added = stream._asdict() | ({} if labels is None else {"labels": labels})
        return merge(self.draft, self._parent, added), writer.digest()

    def _list_negatives(self) -> Benchmark | None:
        if not self._origin.data.tgb:
            return None
        stream = EventBatch(*map(self.draft.read, EventBatch._fields))
        return self._tgb_set.write_negatives(stream, self.draft.after(0))
