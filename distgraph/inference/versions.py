"""A version of a run: weights, a generation of the store, and the memory that they give.

Training makes version 1 and each update one more. A version exists once its `version.json` does,
and never changes.
"""

from typing import Self

from pydantic import BaseModel, ValidationError

from distgraph.errors import DistgraphError
from distgraph.inference.timeline import Cadence, Position
from distgraph.run_folder import METRICS, ORIGIN, VERSIONS, WEIGHTS, RunFolder
from distgraph.store.integrity import checksum_of_bytes
from distgraph.store.store import Store

_RECORD = "version.json"


class Weights(BaseModel, frozen=True):
    version: int  # whose folder holds them
    fingerprint: str
    learnt_before: int  # no event at or after this time gave them a gradient
    chosen_before: int  # or took part in picking their epoch
    store_generation: int  # that they learnt from

    @classmethod
    def saved_in(
        cls, folder: RunFolder, version: int, store: Store, learnt_before: int, chosen_before: int
    ) -> Self:
        content = folder.read(f"{folder_of(version)}/{WEIGHTS}")
        fingerprint = checksum_of_bytes(content)
        return cls(
            version=version,
            fingerprint=fingerprint,
            learnt_before=learnt_before,
            chosen_before=chosen_before,
            store_generation=store.generation,
        )


class Memory(BaseModel, frozen=True):
    versions: list[int]  # whose shards hold it: all rows in the first, and then those that changed
    changed_rows: int  # in all but the first
    position: Position


class Version(BaseModel, frozen=True):
    number: int
    store_generation: int
    store_fingerprint: str
    events: int
    last_event: str
    cadence: Cadence
    weights: Weights
    memory: Memory | None

    def save(self, folder: RunFolder) -> None:
        folder.write(f"{folder_of(self.number)}/{_RECORD}", self.model_dump_json(indent=2) + "\n")


def folder_of(version: int) -> str:
    return f"{VERSIONS}/{version}"


def finished_versions(folder: RunFolder) -> list[Version]:
    if not folder.has(ORIGIN):
        raise DistgraphError(f"{folder} is no run. Set run to the out of `distgraph train`.")
    folder.require_known_format()
    if versions := _read_versions(folder):
        return versions
    if folder.has(METRICS):
        raise DistgraphError(f"{folder} holds a run for each seed. Set run to one of its seed-N.")
    raise unfinished(folder)


def unfinished(folder: RunFolder) -> DistgraphError:
    return DistgraphError(f"{folder} has not finished. Repeat its train command to resume it.")


def _read_versions(folder: RunFolder) -> list[Version]:
    """Users may have deleted some."""
    versions: list[Version] = []
    for name in filter(folder.has, (f"{own}/{_RECORD}" for own in folder.numbered(VERSIONS))):
        try:
            versions.append(Version.model_validate_json(folder.read(name)))
        except ValidationError:
            raise DistgraphError(f"{folder}/{name} is damaged. Copy the run again.") from None
    return versions
