"""Finds finished runs, and reads what a report needs of them."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import yaml

from distgraph.errors import DistgraphError
from distgraph.options import flattened
from distgraph.run_folder import CONFIG, METRICS, ORIGIN, SWEEP, RunFolder
from distgraph.store.inputs import natural_order
from distgraph.store.location import Location

# Other jobs write a metrics.json too.
_KEYS_OF_TRAINING = {"model", "data", "synthetic", "protocol", "train_events_per_second"}
_FROM_FIRST_WILDCARD = re.compile(r"[^/]*[*?[].*")


class SavedRun(NamedTuple):
    """One seed's training."""

    place: str
    metrics: dict[str, Any]
    losses: Sequence[float]
    config: str  # YAML
    options: dict[str, Any]  # the same, by dotted key
    fingerprint: str = ""  # of its events


def find_runs(pattern: str) -> tuple[list[SavedRun], list[str]]:
    """Return the finished runs in the folders that match, and the places of unfinished ones."""
    found = {inner.url: inner for folder in _matches(pattern) for inner in _run_folders(folder)}
    folders = [found[url] for url in sorted(found, key=natural_order)]
    unfinished = [folder for folder in folders if not folder.has(METRICS)]
    runs = (_read(folder) for folder in folders if folder not in unfinished)
    return [run for run in runs if run], list(map(str, unfinished))


def runs_in(folder: RunFolder) -> list[SavedRun]:
    """Return the finished seeds of a run, or the finished runs of a sweep."""
    return find_runs(folder.url)[0]


def options_in(config: str) -> dict[str, Any]:
    tree = yaml.safe_load(config)
    return dict(flattened(tree)) if isinstance(tree, dict) else {}


def _matches(pattern: str) -> list[RunFolder]:
    given = Location.of(pattern)
    with given.explaining_failure("list it"):
        # A name that exists is no pattern, whatever characters it holds.
        if given.fs.exists(given.path):
            urls = [pattern]
        elif given.is_local:
            urls = given.fs.glob(given.path)
        else:  # a listing drops the URL's host and credentials
            url, path = (_FROM_FIRST_WILDCARD.sub("", text) for text in (pattern, given.path))
            urls = [url + match.removeprefix(path) for match in given.fs.glob(given.path)]
    return [RunFolder.at(url.removesuffix(f"/{METRICS}").removesuffix(f"/{SWEEP}")) for url in urls]


def _run_folders(folder: RunFolder) -> Iterator[RunFolder]:
    """Yield the folders of single seeds. A store's many files are never listed."""
    inner = [own for own in folder.subfolders() if own.has(CONFIG) or own.has(SWEEP)]
    if folder.has(CONFIG) and (folder.has(METRICS) or folder.has(ORIGIN)) and not folder.has(SWEEP):
        inner = [own for own in inner if own.is_seed]
        if not inner:
            yield folder
    for own in inner:
        yield from _run_folders(own)


def _read(folder: RunFolder) -> SavedRun | None:
    try:
        metrics = json.loads(folder.read(METRICS))
        if not isinstance(metrics, dict) or not metrics.keys() >= _KEYS_OF_TRAINING:
            return None
        config = folder.read(CONFIG).decode()
        if not (options := options_in(config)):
            raise ValueError(f"{CONFIG} holds no options")
        origin = json.loads(folder.read(ORIGIN)) if folder.has(ORIGIN) else {}
        fingerprint = origin.get("store_fingerprint", "")
        return SavedRun(str(folder), metrics, folder.losses(), config, options, fingerprint)
    except (ValueError, yaml.YAMLError) as error:
        raise DistgraphError(
            f"{folder} holds a damaged run: {error}. Leave it out of runs, or train it again."
        ) from None
