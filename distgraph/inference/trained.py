"""A finished run, opened at one of its versions."""

import posixpath
import sys
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import Any, Self

import numpy as np
from pydantic import ValidationError

from distgraph.config.model import ModelOptions
from distgraph.config.run import RunConfig
from distgraph.config.use import UseConfig
from distgraph.errors import DistgraphError
from distgraph.evaluation.programme import Exam, Programme, most_pairs
from distgraph.inference.timeline import Timeline
from distgraph.inference.versions import (
    Memory,
    Version,
    finished_version,
    folder_of,
    is_finished,
    newest_first,
)
from distgraph.models.building import model_class
from distgraph.run_folder import CONFIG, SCALES, STORE, RunFolder
from distgraph.sampling.candidates import CandidateSource
from distgraph.sampling.course import ALL, Course, Pass, Stream
from distgraph.sampling.scales import Scales
from distgraph.store.generations import latest_manifest
from distgraph.store.location import Location
from distgraph.store.store import Store


@dataclass(frozen=True)
class Trained:
    folder: RunFolder
    config: RunConfig  # as in training, but for where it runs
    scales: Scales
    version: Version
    store: Store  # that version's generation, or a later one

    @classmethod
    def open(cls, use: UseConfig) -> Self:
        folder = RunFolder.at(use.run)
        version = finished_version(folder, use.version)
        config = _saved_config(folder)
        if use.memory.precision < config.memory.precision:
            raise DistgraphError("memory.precision is fixed when a run is trained. Leave it out.")
        memory = use.memory.model_copy(update={"precision": config.memory.precision})
        config = config.model_copy(update={"cluster": use.cluster, "memory": memory})
        _require_trust(config.model, use.trust_code)
        model_class(config.model)
        scales = Scales.model_validate_json(folder.read(f"{folder_of(1)}/{SCALES}"))
        store = _find_store(folder, use.store, config.store, version)
        return cls(folder, config, scales, version, store)

    @cached_property
    def timeline(self) -> Timeline:
        return Timeline(self.store, self.config, self.version.cadence)

    @property
    def is_up_to_date(self) -> bool:
        """Whether the version has saved memory, and the store holds nothing more."""
        return bool(self.version.memory) and self.store.generation == self.version.store_generation

    def on(self, store: Store) -> Self:
        return replace(self, store=store)

    def moment(self, at: str | None, option: str = "at") -> int:
        """By default, the next time at which an event could come."""
        if at is not None:
            return self.store.manifest.time.parse(at, option)
        gap = round(self.scales.shortest_age / self.scales.seconds_per_tick)
        return int(self.store.index.time[-1]) + max(1, gap)

    def first_unlearnt(self) -> int:
        """Return the first event that the weights have not learnt from. It may be a late one."""
        weights = self.version.weights
        then = Store.open(self.store.url, weights.store_generation)
        learnt = int(np.searchsorted(then.array("time"), weights.learnt_before))
        return min(learnt, self.store.unchanged_since(weights.store_generation))

    def memory_within(self, steps: int) -> Memory | None:
        """Return the latest saved memory that a replay of so many steps would pass through."""
        for version in chain([self.version], newest_first(self.folder, self.version.number)):
            if version.weights != self.version.weights:
                break
            if (memory := version.memory) and memory.position.steps <= steps:
                unchanged = self.store.unchanged_since(version.store_generation)
                if self.timeline.passes_through(memory.position, unchanged) and all(
                    is_finished(self.folder, number) for number in memory.versions
                ):
                    return memory
        return None

    def programme(
        self, sources: Mapping[str, CandidateSource] | None = None, strangers: bool = False
    ) -> Programme:
        config, steps = self.config, self.timeline.steps
        course = Course(
            self.store,
            config.model,
            self.scales,
            config.seed,
            most_pairs(config),
            {ALL: Stream(steps)},
            dict(sources or {}),
            staged=steps.staged,
            strangers=strangers,
        )
        everything = Pass(ALL, steps.all)
        return Programme(course, everything, Exam(everything), "ap", [])

    def provenance(self, time: int, **inputs: str) -> dict[str, Any]:
        """What every output records."""
        return {
            "run": str(self.folder),
            "version": self.version.number,
            "as_of": self.store.format_time(time),
            "learnt_before": self.store.format_time(self.version.weights.learnt_before),
            "weights_fingerprint": self.version.weights.fingerprint,
            "store_fingerprint": self.store.manifest.fingerprint,
            **{f"{name}_fingerprint": fingerprint for name, fingerprint in inputs.items()},
        }


def _saved_config(folder: RunFolder) -> RunConfig:
    try:
        return RunConfig.model_validate(folder.read_mapping(CONFIG) | {"data": {}})
    except ValidationError:
        raise DistgraphError(f"{folder}/{CONFIG} is damaged. Copy the run again.") from None


def _require_trust(model: ModelOptions, trusted: bool) -> None:
    """A run's files must not choose what code this process imports."""
    for path in (model.factory, model.roland.layer or ""):
        module = path.replace(":", ".").rpartition(".")[0]
        known = module.startswith(("distgraph.models.", "torch_geometric.nn")) or not module
        if not (known or trusted or module in sys.modules):
            raise DistgraphError(f"This run imports {path}. Set trust_code=true to allow that.")


def _find_store(folder: RunFolder, given: str | None, saved: str | None, version: Version) -> Store:
    """A run that was moved or copied has its own store with it, or beside it in a sweep."""
    parent = posixpath.dirname(folder.url)
    nearby = [f"{url}/{STORE}" for url in (folder.url, parent, posixpath.dirname(parent))]
    inside = posixpath.basename(saved or "") == STORE
    urls = [given] if given else [*nearby[: 3 * inside], saved or nearby[0]]
    fault = "is missing"
    for url in urls:
        if latest := latest_manifest(Location.of(url)):
            store = Store.open(url, min(version.store_generation, latest.generation))
            if store.manifest.fingerprint == version.store_fingerprint:
                return store
            fault = "holds other events or ids"
    raise DistgraphError(
        f"The store {Location.of(urls[-1])} {fault}. Set store to the one with the "
        f"{version.events:,} events that {folder} was made from."
    )
