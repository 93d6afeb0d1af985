"""What a store is to be made from, and whether an existing store was made from the same."""

from dataclasses import dataclass
from typing import Any, Self

from distgraph.progress import Progress
from distgraph.store.downloads import downloaded
from distgraph.store.inputs import find_files, first_change
from distgraph.store.location import Location
from distgraph.store.manifest import Manifest
from distgraph.store.options import DataOptions
from distgraph.store.tgb_set import find_tgb_files


@dataclass(frozen=True)
class Origin:
    data: DataOptions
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
            files = find_files(data.path, store)
        elif data.url:
            files = find_files(str(downloaded(data.url, progress)), store, "data.url")
        return cls(data, files, node_files)

    @property
    def shaping_options(self) -> dict[str, Any]:
        """Files are compared by content instead of by path, which may hold credentials."""
        unused = {"path", "url", "node_table", "memory_gb"} | ({"seed"} if self.files else set())
        return self.data.model_dump(mode="json", exclude=unused, exclude_defaults=True)

    def difference(self, manifest: Manifest) -> str | None:
        """Say how the origin of the manifest's store differs from this one."""
        if manifest.synthetic != (not self.files):
            source = "the synthetic bank" if manifest.synthetic else manifest.inputs[0].name
            return f"it was made from {source}"
        before, now = manifest.options, self.shaping_options
        for name in before | now:
            if before.get(name) != now.get(name):
                was, wanted = (options.get(name, "its default") for options in (before, now))
                return f"it was made with data.{name} set to {was}, not {wanted}"
        node_inputs = manifest.node_table.inputs if manifest.node_table else []
        change = first_change(self.files, manifest.inputs)
        return change or first_change(self.node_files, node_inputs, "data.node_table")
