"""The stages that make one generation of a store. Each finishes on disk before the next starts."""

import shutil
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, TypeVar

import numpy as np

from distgraph.progress import Progress
from distgraph.store.appending import (
    conform,
    guard_against_repeats,
    guard_against_stray_times,
    merge,
    reading_options,
)
from distgraph.store.draft import Draft
from distgraph.store.features import LABEL, Feature
from distgraph.store.history_builder import build_histories
from distgraph.store.index_builder import EventBatch, create_stream, fill_stream, list_destinations
from distgraph.store.location import Location
from distgraph.store.manifest import (
    EVENTS,
    LABELS,
    NODE_FEATURES,
    NODES,
    SKIPPED,
    Benchmark,
    Counts,
    Manifest,
    NodeTable,
    Source,
    StoredArray,
)
from distgraph.store.mapped_files import blocks, scratch_files
from distgraph.store.node_table import join_node_table
from distgraph.store.numbering import (
    MAX_CATEGORY_VALUES,
    join_nodes,
    list_values,
    number_nodes,
    sorted_events,
)
from distgraph.store.origin import Origin, mismatch
from distgraph.store.reading import Reading, read_input
from distgraph.store.shards import ShardWriter, fingerprint
from distgraph.store.sql import read_parquet
from distgraph.store.store import Store
from distgraph.store.summary import describe_label, describe_node_table
from distgraph.store.synthetic import SyntheticBank
from distgraph.store.tgb_set import TgbSet
from distgraph.store.workspace import Workspace

# Every machine indexes the tail for itself, so one past this share of the rest joins the base.
MAX_TAIL_SHARE = 0.25

T = TypeVar("T")


class Builder:
    def __init__(
        self, workspace: Workspace, origin: Origin, parent: Store | None, progress: Progress
    ) -> None:
        self.draft = Draft(workspace.folder / "store", parent)
        self._workspace, self._session, self._scratch = (
            workspace,
            workspace.session,
            workspace.folder,
        )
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
        node_table = self._stage("node table", NodeTable | None, lambda: self._node_table(nodes))
        kept, digest = self._stage(
            "sort", tuple[int, str], lambda: self._write_events(reading, values), "with_dst"
        )
        indexed = self._stage("index", int, lambda: self._index(kept, nodes))
        benchmark = self._stage("negatives", Benchmark | None, self._list_negatives)

        classes = values.pop(LABEL.name) if reading.label else None
        meaning = [digest, reading.scale.model_dump(), reading.bipartite, list(values.values())]
        meaning += [classes, node_table and node_table.features, parent and parent.fingerprint]
        unhashed = ("node_features", "negative_offsets", "negatives")
        arrays = [self.draft.read(name) for name in unhashed if name in self.draft.arrays]
        arrays += [self.draft.read("labels")[kept:]] if reading.label else []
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
            fingerprint=fingerprint(meaning, self.draft.part(NODES), arrays),
            synthetic=not self._origin.files,
            bipartite=reading.bipartite,
            data=Counts(
                events=self._before.events + reading.events,
                nodes=nodes,
                skipped=self._before.skipped + reading.skipped,
            ),
            time=reading.scale,
            numbers=_numbers(reading),
            categories=list(values),
            category_values=values,
            classes=classes,
            node_table=node_table,
            benchmark=benchmark,
            sources=[*(parent.sources if parent else []), source],
            arrays={},
            files={},
        )

    def _stage(self, name: str, kind: Any, work: Callable[[], T], spent: str = "") -> T:
        result, self.draft.arrays = self._workspace.once(
            name, tuple[kind, dict[str, StoredArray]], lambda: (work(), self.draft.arrays), spent
        )
        return result

    @cached_property
    def _tgb_set(self) -> TgbSet:
        assert self._origin.data.tgb
        shutil.rmtree(self._scratch / "tgb", ignore_errors=True)
        return TgbSet(self._origin.data.tgb, self._origin.files, self._scratch / "tgb")

    def _generate_bank(self) -> None:
        data = self._origin.data
        bank = SyntheticBank(data.events, data.nodes, data.seed)
        bank.write(
            self._scratch / "synthetic-bank.parquet", self.draft.part(LABELS), self._progress
        )

    def _read(self) -> Reading:
        data, files = self._origin.data, self._origin.files
        if self._parent:
            data = reading_options(data, self._parent.manifest)
        elif data.tgb:
            file, data = self._tgb_set.write_events(data)
            files = [file]
        elif not files:
            files = [Location.of(self._scratch / "synthetic-bank.parquet")]
        reading = read_input(self._session, files, data, self.draft.part(SKIPPED), self._progress)
        if self._parent:
            return conform(self._session, reading, self._parent)
        self._session.db.execute("CREATE VIEW added AS FROM events")
        if data.tgb:
            return replace(reading, inputs=self._tgb_set.inputs)
        return reading if self._origin.files else replace(reading, inputs=[])

    def _categories(self, reading: Reading) -> dict[str, list[str]]:
        known: dict[str, list[str]] = {}
        if self._parent:
            manifest = self._parent.manifest
            known = {LABEL.name: manifest.classes or []} | manifest.category_values
        values = {}
        for feature in _carried(reading):
            if feature.is_category:
                values[feature.name] = list_values(
                    self._session, feature, known.get(feature.name, [])
                )
                if len(values[feature.name]) == MAX_CATEGORY_VALUES:
                    self._progress.say(
                        f"Warning: {feature.name!r} has {MAX_CATEGORY_VALUES:,} different values "
                        "or more. Any that first appear after those count as blank."
                    )
        if reading.label:
            self._progress.say(describe_label(reading.label, values[LABEL.name]))
        return values

    def _number_nodes(self, reading: Reading) -> int:
        known, file = self._parent.paths(NODES) if self._parent else [], self.draft.part(NODES)
        with self._session.showing(self._progress, "Numbering accounts", reading.events):
            count = number_nodes(self._session, reading.bipartite, known, self._before.nodes, file)
        return self._before.nodes + count

    def _join(self, reading: Reading, end: str) -> None:
        with self._session.showing(
            self._progress, f"Joining {'senders' if end == 'src' else 'recipients'}", reading.events
        ):
            join_nodes(self._session, reading.bipartite, end)

    def _node_table(self, nodes: int) -> NodeTable | None:
        origin, parent, folder = self._origin, self._parent, self._scratch / "node-table"
        if not origin.node_files:
            return None
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        parts = [*(parent.paths(NODES) if parent else []), self.draft.part(NODES)]
        self._session.copy(f"FROM {read_parquet(*parts)}", folder / NODES)
        table = join_node_table(origin.node_files, origin.data, nodes, folder / "scratch", folder)
        found, features, kept = np.load(folder / NODE_FEATURES, "r"), table.features, 0
        if parent and parent.manifest.node_table:
            features = parent.manifest.node_table.features
            kept = self._before.nodes
            if origin.node_table_change(parent.manifest):
                self._progress.say(
                    "data.node_table has changed. Only new accounts take their rows from it: the "
                    "others keep theirs, or their past would show what was learnt later."
                )
        if lacking := [name for name in features if name not in table.features]:
            raise mismatch(origin.store, f"data.node_table no longer gives {lacking[0]!r}")
        columns = [table.features.index(name) for name in features]
        stored = self.draft.after(kept)("node_features", np.float32, (nodes - kept, len(columns)))
        for block in blocks(nodes - kept):
            for column, source in enumerate(columns):
                stored[block, column] = found[kept:][block, source]
        shutil.rmtree(folder)
        table = table.model_copy(update={"features": features})
        self._progress.say(describe_node_table(table, nodes))
        return table

    def _write_events(self, reading: Reading, values: dict[str, list[str]]) -> tuple[int, str]:
        """Return how many of the parent's events keep their numbers, and the new ones' hash."""
        create = scratch_files(self._scratch) if self._parent else self.draft.after(0)
        numbers = _numbers(reading)
        categories = [feature.name for feature in reading.features if feature.is_category]
        stream = create_stream(create, reading.events, len(numbers), len(categories))
        labels = create("labels", np.int32, (reading.events,)) if reading.label else None
        writer = ShardWriter(self.draft.folder / EVENTS, numbers, categories, labels)
        with self._session.showing(self._progress, "Sorting", reading.events):
            fill_stream(
                stream, writer.write(sorted_events(self._session, _carried(reading), values))
            )
        if self._parent is None:
            return 0, writer.digest()
        guard_against_stray_times(self._parent, stream.time)
        guard_against_repeats(self._parent, stream._asdict(), self._progress)
        added = stream._asdict() | ({} if labels is None else {"labels": labels})
        return merge(self.draft, self._parent, added), writer.digest()

    def _index(self, kept: int, nodes: int) -> int:
        """Return how many events the stored histories hold."""
        draft, parent = self.draft, self._parent
        src, dst, time = map(draft.read, ("src", "dst", "time"))
        known = dst[:0]
        if parent:
            known = parent.array("destinations")[
                : np.searchsorted(parent.array("first_received"), kept)
            ]
        list_destinations(dst, kept, known, nodes, draft.after(len(known)), self._scratch)

        # Late events void the histories. The next ones are likely to be no later, so the new
        # histories stop short of these, and need not be built again.
        indexed = min(parent.manifest.indexed_events if parent else 0, kept)
        if len(time) - indexed > MAX_TAIL_SHARE * indexed:
            indexed = len(time)
        elif parent and indexed == parent.manifest.indexed_events:
            offsets = parent.array("offsets")
            draft.after(len(offsets))("offsets", np.int64, (nodes + 1 - len(offsets),))[:] = (
                offsets[-1]
            )
            return indexed
        stream = src[:indexed], dst[:indexed], time[:indexed]
        build_histories(*stream, nodes, draft.after(0), self._scratch, self._progress)
        return indexed

    def _list_negatives(self) -> Benchmark | None:
        if not self._origin.data.tgb:
            return None
        stream = EventBatch(*map(self.draft.read, EventBatch._fields))
        return self._tgb_set.write_negatives(stream, self.draft.after(0))


def _carried(reading: Reading) -> list[Feature]:
    return [*reading.features, LABEL] if reading.label else reading.features


def _numbers(reading: Reading) -> list[str]:
    return [feature.name for feature in reading.features if not feature.is_category]
