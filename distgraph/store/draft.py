"""The files of a generation that is not published yet. Its arrays continue the parent's."""

from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike

from distgraph.store.manifest import ARRAY_TYPES, INDEX, PART_FOLDERS, StoredArray
from distgraph.store.mapped_files import ALIGNMENT, Create, byte_count, create_raw, map_joined
from distgraph.store.store import Store


class GenerationDraft:
    def __init__(self, folder: Path, parent: Store | None) -> None:
        self.folder, self.parent = folder, parent
        # A piece is one of the parent's files, or one in this folder.
        self.arrays = dict(parent.manifest.arrays) if parent else {}
        for name in PART_FOLDERS:
            (folder / name).mkdir(parents=True, exist_ok=True)

    def part(self, table: str) -> Path:
        return self.folder / table / "part.parquet"

    def after(self, kept: int) -> Create:
        """Create only the rows that follow the first `kept` of the parent's."""

        def create(name: str, dtype: DTypeLike, shape: tuple[int, ...]) -> np.ndarray:
            kept_bytes = byte_count(dtype, (kept, *shape[1:]))
            file, start, lead = f"{INDEX}/{name}.bin", kept_bytes, b""
            added = byte_count(dtype, shape)
            if added and kept_bytes % ALIGNMENT:
                # A file can only be mapped from a page's beginning, so it repeats some bytes.
                start -= kept_bytes % ALIGNMENT
                lead = self.read(name).reshape(-1).view(np.uint8)[start:kept_bytes].tobytes()
            pieces = [at for at in self.arrays[name].pieces if at[1] < start] if start else []
            pieces += [(file, start)] if added else []
            self.arrays[name] = StoredArray(shape=(kept + shape[0], *shape[1:]), pieces=pieces)
            if not added:
                return np.empty(shape, dtype)
            return create_raw(self.folder / file, dtype, shape, lead)

        return create

    def read(self, name: str) -> np.ndarray:
        stored = self.arrays[name]
        pieces = [(self._path(file), start) for file, start in stored.pieces]
        return map_joined(pieces, ARRAY_TYPES[name], stored.shape)

    def files(self) -> list[str]:
        paths = (path for path in self.folder.rglob("*") if path.is_file())
        return sorted(path.relative_to(self.folder).as_posix() for path in paths)

    def _path(self, file: str) -> Path:
        if self.parent and file in self.parent.manifest.files:
            return self.parent.path(file)
        return self.folder / file
