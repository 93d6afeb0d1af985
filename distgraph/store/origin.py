"""What a store is to be made from, and how much of that an existing store holds already."""

import json
from collections import Counter
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Any, Self

from distgraph.errors import DistgraphError
from distgraph.progress import Progress
from distgraph.store.downloads import downloaded
from distgraph.store.inputs import find_files, first_change, is_blank_csv, sha256_of, stamp_of
from distgraph.store.location import Location
from distgraph.store.manifest import InputRecord, Manifest, Source
from distgraph.store.options import DataOptions
from distgraph.store.partitions import partition_of
from distgraph.store.pruning import prune
from distgraph.store.tgb_set import find_tgb_files

# Files are compared by content instead of by path, which may hold credentials.
_NOT_SHAPING = {"path", "url", "query", "filter", "node_table", "memory_gb"}
# These choose among the rows of one input. Later files inherit every other option.
_NOT_INHERITED = {"since", "until"}


def mismatch(store: Location, difference: str, remedy: str = "") -> DistgraphError:
    advice = f"{remedy}. Otherwise set" if remedy else "Set"
    return DistgraphError(
        f"{store}: this store does not match, since {difference}. {advice} store to a new "
        "folder, and train anew on that."
    )


@dataclass(frozen=True)
class Origin:
    data: DataOptions
    store: Location
    files: list[Location]  # none for the synthetic bank
    node_files: list[Location]

    @classmethod
    def find(cls, data: DataOptions, store: Location, progress: Progress) -> Self:
        files, node_files = [], []
        if data.node_table:
            node_files = find_files(data.node_table, store, "data.node_table")
        if data.tgb:
            files = find_tgb_files(data.tgb, data.path, store, progress)
        elif data.path:
            files = prune(find_files(data.path, store), data, progress)
        elif data.url:
            files = find_files(str(downloaded(data.url, progress)), store, "data.url")
        return cls(data, store, files, node_files)

    @property
    def shaping_options(self) -> dict[str, Any]:
        unused = (
            _NOT_SHAPING
            | {"bad_rows"}
            | ({"seed"} if self.data.path or self.data.url or self.data.tgb else set())
        )
        return self.data.model_dump(mode="json", exclude=unused, exclude_defaults=True)

    @property
    def signature(self) -> str:
        """Changes with any file or option that could change the result."""
        stamps = [(str(file), stamp_of(file)) for file in self.files + self.node_files]
        options = self.data.model_dump(mode="json", exclude=_NOT_SHAPING)
        return json.dumps([len(self.files), stamps, options])

    def sort_out(self, manifest: Manifest | None, progress: Progress) -> tuple[Self, set[int]]:
        """Return the origin of the new files alone, and which recorded inputs the others are."""
        records = manifest.inputs if manifest else []
        if manifest and manifest.synthetic and self.files:
            raise mismatch(self.store, "it was made from the synthetic bank")
        if records and not self.files:
            difference = f"it was made from {records[0].name}, and no data.path is given"
            remedy = "To use it as it is, leave all data options out"
            raise mismatch(self.store, difference, remedy)
        stamps = {(record.name, record.stamp): at for at, record in enumerate(records)}
        contents = {_content(record.name, record.sha256): at for at, record in enumerate(records)}
        held, unknown = set(), []
        for file in self.files:
            with file.explaining_failure("read it"):
                if (at := stamps.get((str(file), stamp_of(file)))) is not None:
                    held.add(at)
                else:
                    unknown.append((file, file.fs.size(file.path)))

        empty = {str(file): file for file, size in unknown if is_blank_csv(file, size)}
        if manifest or len(empty) < len(unknown):
            for file in empty.values():
                self._require_new_name(file, records)
                progress.say(f"Left out {file}, which is empty")
            unknown = [(file, size) for file, size in unknown if str(file) not in empty]

        # Only a file that shares its size with another, or tells none, can be a copy of it.
        sizes = Counter([*(size for _, size in unknown), *(record.size for record in records)])
        new: dict[str, Location] = {}
        for file, size in unknown:
            may_be_copy = size is None or sizes[size] > 1
            with file.explaining_failure("read it"):
                content = _content(str(file), sha256_of(file)) if may_be_copy else str(file)
            if content in contents:
                held.add(contents[content])
            elif content in new:
                progress.say(f"Left out {file}, which is a copy of {new[content]}")
            else:
                self._require_new_name(file, records)
                new[content] = file
        return replace(self, files=list(new.values())), held

    def generation_of(self, manifest: Manifest, held: set[int]) -> int:
        """Return the generation that was made from exactly the `held` inputs, with no new file."""
        counts = list(accumulate(len(source.inputs) for source in manifest.sources))
        if self.files or len(held) not in counts or held != set(range(len(held))):
            given = len(held) + len(self.files)
            difference = f"it was made from {counts[-1]} file(s), and data.path has {given}"
            if self.files:
                difference = f"it was made from {manifest.inputs[0].name}, not {self.files[0]}"
            remedy = "To add files to a store, run `distgraph ingest`"
            raise mismatch(self.store, difference, remedy if self.files else "")
        return counts.index(len(held)) + 1

    def require_same_options(
        self, manifest: Manifest, held: set[int], append: bool, progress: Progress
    ) -> None:
        """Files that the store holds are not read again, so no option can change their rows."""
        start, sources = 0, []
        for source in manifest.sources:
            stop = start + len(source.inputs)
            if manifest.synthetic or not held.isdisjoint(range(start, stop)):
                sources.append(source)
            start = stop
        for source in sources:
            inherits = not manifest.synthetic and (append or source is not manifest.sources[0])
            difference = self._option_difference(source, inherits)
            # A glob over files that were cut differently must not block every later append.
            if difference and (not append or (len(sources) == 1 and not self.files)):
                remedy = "To use its files again, give the options that they were read with"
                raise mismatch(self.store, f"it was made {difference}", remedy)
            if difference:
                progress.warn(f"{source.inputs[0].name} stays as it was read, {difference}")

    def require_same_node_table(self, manifest: Manifest) -> None:
        if change := self.node_table_change(manifest):
            raise mismatch(self.store, change)

    def node_table_change(self, manifest: Manifest) -> str | None:
        records = manifest.node_table.inputs if manifest.node_table else []
        return first_change(self.node_files, records, "data.node_table")

    def continuing(self, manifest: Manifest) -> Self:
        """Fill in the options that are not given from those of the store's latest files."""
        if manifest.benchmark or self.data.tgb:
            raise mismatch(self.store, "a benchmark's set cannot be added to")
        if bool(manifest.node_table) != bool(self.node_files):
            has, remedy = "a", "For new events, set data.node_table to the current table"
            if self.node_files:
                has, remedy = "no", "For new events, leave data.node_table out"
            raise mismatch(self.store, f"it was made with {has} node table", remedy)
        options = {k: v for k, v in manifest.options.items() if k not in _NOT_INHERITED}
        options |= self.data.model_dump(mode="json", exclude_defaults=True)
        return replace(self, data=DataOptions(**options))

    def _require_new_name(self, file: Location, records: list[InputRecord]) -> None:
        # The new content may correct the old, extend it or follow it, and nothing tells which.
        if any(record.name == str(file) for record in records):
            remedy = "If it now holds only new events, append it under another name"
            raise mismatch(self.store, f"{file} has changed since it was ingested", remedy)

    def _option_difference(self, source: Source, inherits: bool) -> str | None:
        before, now = source.options, self.shaping_options
        for name in before | now:
            is_inherited = inherits and name not in now and name not in _NOT_INHERITED
            if before.get(name) != now.get(name) and not is_inherited:
                was, wanted = (options.get(name, "its default") for options in (before, now))
                return f"with data.{name} set to {was}, not {wanted}"
        return None


def _content(name: str, sha256: str) -> str:
    return f"{sha256} {partition_of(name)}"
