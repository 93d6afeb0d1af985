"""The files of a run, on any file system that fsspec knows."""

import json
import re
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import yaml

from distgraph.config.run import RunConfig
from distgraph.errors import DistgraphError, FolderTaken
from distgraph.options import flattened
from distgraph.store.inputs import natural_order
from distgraph.store.location import Location, absolute, flush, without_credentials
from distgraph.store.locks import locked
from distgraph.store.store import Store

FORMAT_VERSION = 2

CONFIG = "config.yaml"
LOSSES = "losses.csv"
METRICS = "metrics.json"  # written last: a run that has it is finished
REPORT = "report.html"
SWEEP = "sweep.json"
STORE = "store"
CHECKPOINTS = "checkpoints"
ORIGIN = f"{CHECKPOINTS}/origin.json"
VERSIONS = "versions"
FINAL = f"{VERSIONS}/1"  # what training leaves
WEIGHTS, SCALES = "weights.safetensors", "scales.json"  # in a version's folder

# These options do not change a result. The events are compared by the store's fingerprint.
_PLACES = ("out", "store", "data.", "cluster.", "memory.placement", "checkpoint.")
_FREE_ON_RESUME = ("train.epochs", "train.patience", "train.max_steps", "train.learning_rate")


@dataclass(frozen=True)
class RunFolder:
    url: str

    @classmethod
    def at(cls, out: str) -> Self:
        return cls(absolute(out).rstrip("/"))

    def __truediv__(self, name: str) -> str:
        return f"{self.url}/{name}"

    def __str__(self) -> str:
        return without_credentials(self.url)

    def has(self, name: str) -> bool:
        return Location.of(self / name).exists()

    def read(self, name: str) -> bytes:
        file = Location.of(self / name)
        with file.explaining_failure("read it"):
            return bytes(file.fs.cat_file(file.path))

    def read_mapping(self, name: str) -> dict[str, Any]:
        """Read a YAML or JSON file."""
        with suppress(yaml.YAMLError):
            if isinstance(content := yaml.safe_load(self.read(name)), dict):
                return content
        raise DistgraphError(f"{self}/{name} is damaged. Restore it, or use a new folder.")

    def write(self, name: str, content: str | bytes) -> None:
        """A reader finds the old file or the new one, never a part."""
        file, draft = Location.of(self / name), Location.of(self / f"{name}.partial")
        with file.explaining_failure("write it"):
            file.make_parent()
            content = content.encode() if isinstance(content, str) else content
            if "s3" in file.fs.protocol:  # where an object appears whole
                file.fs.pipe_file(file.path, content)
                return
            try:
                file.fs.pipe_file(draft.path, content)
            except OSError:
                with suppress(OSError):
                    file.fs.rm_file(draft.path)
                raise
            if file.is_local:  # older checkpoints are deleted on the strength of this one
                flush(Path(draft.path))
            draft.move_to(file)
            if file.is_local:
                flush(Path(file.path).parent)

    def names(self, folder: str) -> list[str]:
        place = Location.of(self / folder)
        with place.explaining_failure("list it"):
            found = place.fs.ls(place.path, detail=False) if self.has(folder) else []
        return sorted(f"{folder}/{path.rstrip('/').rpartition('/')[2]}" for path in found)

    def checkpoints(self) -> list[str]:
        """Return their folders, oldest first, whether whole or not."""
        return self.numbered(CHECKPOINTS)

    def numbered(self, folder: str) -> list[str]:
        found = (name for name in self.names(folder) if name.rpartition("/")[2].isdecimal())
        return sorted(found, key=natural_order)

    def subfolders(self) -> list[RunFolder]:
        place = Location.of(self.url)
        with place.explaining_failure("list it"):
            entries = place.fs.ls(place.path, detail=True) if place.fs.isdir(place.path) else []
        paths = (entry["name"].rstrip("/") for entry in entries if entry["type"] == "directory")
        names = sorted(path.rpartition("/")[2] for path in paths if path != place.path)
        return [RunFolder(self / name) for name in names]

    @property
    def is_seed(self) -> bool:
        return bool(re.search(r"/seed-\d+$", self.url))

    def remove(self, name: str) -> None:
        Location.of(self / name).remove_folder()

    def write_json(self, name: str, content: Any) -> None:
        self.write(name, json.dumps(content, indent=2) + "\n")

    def sole_use(self) -> AbstractContextManager[None]:
        """Keep a second process out of the folder, unless it is remote."""
        location = Location.of(self.url)
        if not location.is_local:
            return nullcontext()
        with location.explaining_failure("use it as out"):
            Path(location.path).mkdir(parents=True, exist_ok=True)
        return locked(Path(location.path), wait=False)

    def require_unfinished(self) -> None:
        if self.has(METRICS):
            raise DistgraphError(f"{self} holds a finished run. Set out to a new folder.")
        if self.has(ORIGIN):
            return
        # A first write that failed leaves the folder, and perhaps its draft.
        saved = set(self.names(CHECKPOINTS)) - {f"{ORIGIN}.partial"}
        if saved or any(map(self.has, (CONFIG, LOSSES, REPORT, SWEEP, VERSIONS))):
            raise DistgraphError(
                f"{self} is no run, and holds files that one would overwrite. "
                "Set out to a new folder."
            )

    def require_known_format(self) -> None:
        found = self.read_mapping(ORIGIN).get("format_version", FORMAT_VERSION)
        if found > FORMAT_VERSION:
            raise DistgraphError(f"{self} has format {found}, from a later distgraph. Upgrade.")

    def begun_on(self, latest: Store) -> Store | None:
        """Return the generation of this store that the run here began on, if it did."""
        if not self.has(ORIGIN):
            return None
        origin = self.read_mapping(ORIGIN)
        store = Store.open(latest.url, min(origin.get("store_generation", 1), latest.generation))
        return store if store.manifest.fingerprint == origin.get("store_fingerprint") else None

    def losses(self) -> list[float]:
        lines = self.read(LOSSES).decode().splitlines()[1:] if self.has(LOSSES) else []
        return [float(line.partition(",")[2]) for line in lines]

    def write_losses(self, losses: list[float]) -> None:
        lines = (f"{step},{loss:.9g}\n" for step, loss in enumerate(losses, 1))
        self.write(LOSSES, "step,loss\n" + "".join(lines))

    def finished(self, config: RunConfig, store: Store) -> dict[str, Any] | None:
        """Return the metrics, if this very run has finished here."""
        if not self.has(METRICS):
            return None
        self._require_same_run(config, store, _PLACES)
        return dict(json.loads(self.read(METRICS)))

    def begin(self, config: RunConfig, store: Store, wide_scales: bool = True) -> None:
        """Record what the run is, after checking that any checkpoint here belongs to it."""
        if self.has(ORIGIN) and self._has_progress():
            self._require_same_run(config, store, _PLACES + _FREE_ON_RESUME)
            wide_scales = self.has_wide_scales()
        self.remove(VERSIONS)  # a killed run's shards may be of another number of trainers
        origin = {
            "format_version": FORMAT_VERSION,
            "store_fingerprint": store.manifest.fingerprint,
            "store_generation": store.generation,
            "wide_scales": wide_scales,
        }
        self.write_json(ORIGIN, origin)
        text = yaml.safe_dump(config.model_dump(mode="json"), sort_keys=False, allow_unicode=True)
        self.write(CONFIG, without_credentials(text))

    def has_wide_scales(self) -> bool:
        """A run that 0.1.0 began must go on with the scales that its weights were trained under."""
        return bool(self.read_mapping(ORIGIN).get("wide_scales"))

    def _has_progress(self) -> bool:
        seeds = (own for own in self.subfolders() if own.is_seed)
        return any(run.checkpoints() or run.has(METRICS) for run in (self, *seeds))

    def _require_same_run(self, config: RunConfig, store: Store, free: tuple[str, ...]) -> None:
        self.require_known_format()
        # A run from before an option existed had its default.
        before = dict(flattened(RunConfig().model_dump(mode="json")))
        before |= flattened(self.read_mapping(CONFIG))
        now = dict(flattened(config.model_dump(mode="json")))
        changes = [
            f"{key}={before.get(key)}"
            for key in before | now
            if before.get(key) != now.get(key) and not key.startswith(free)
        ]
        remedy = "Repeat its command, or set out to a new folder."
        if self.read_mapping(ORIGIN).get("store_fingerprint") != store.manifest.fingerprint:
            changes.append("other events")
            remedy += f" If its input has grown, give store={before['store']} and no data options."
        if changes:
            raise FolderTaken(f"{self} holds a run with {', '.join(changes)}. {remedy}")
