"""A version of a run: weights, a generation of the store, and the memory that they give.

Training makes version 1 and each update one more. A version exists once its `version.json` does,
and never changes.
"""

import math
from collections.abc import Iterator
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


def finished_version(folder: RunFolder, number: int | None = None) -> Version:
    """Return that one, or the latest."""
    if not folder.has(ORIGIN):
        raise DistgraphError(f"{folder} is no run. Set run to the out of `distgraph train`.")
    folder.require_known_format()
    if number and is_finished(folder, number):
        return _read(folder, number)
    latest = next(newest_first(folder), None)
    if latest is None and folder.has(METRICS):
        raise DistgraphError(f"{folder} holds a run for each seed. Set run to one of its seed-N.")
    if latest is None:
        raise unfinished(folder)
    if number is not None:
        whole = all(is_finished(folder, earlier) for earlier in range(1, latest.number))
        gaps = "" if whole else " with gaps"
        raise DistgraphError(f"{folder} has versions 1 to {latest.number}{gaps}, not {number}.")
    return latest


def unfinished(folder: RunFolder) -> DistgraphError:
    return DistgraphError(f"{folder} has not finished. Repeat its train command to resume it.")


def is_finished(folder: RunFolder, number: int) -> bool:
    """Users may have deleted it, too."""
    return folder.has(f"{folder_of(number)}/{_RECORD}")


def newest_first(folder: RunFolder, before: float = math.inf) -> Iterator[Version]:
    """A nightly run has thousands, so each is read only when it is asked for."""
    for name in reversed(folder.numbered(VERSIONS)):
        number = int(name.rpartition("/")[2])
        if number < before and is_finished(folder, number):
            yield _read(folder, number)


def _read(folder: RunFolder, number: int) -> Version:
    name = f"{folder_of(number)}/{_RECORD}"
    try:
        return Version.model_validate_json(folder.read(name))
    except ValidationError:
        raise DistgraphError(f"{folder}/{name} is damaged. Copy the run again.") from None
