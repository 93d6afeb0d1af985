"""Reads a link set of the Temporal Graph Benchmark (Huang et al., 2023) with py-tgb's loader.

Its splits and negatives go into the store, where samplers map them instead of each holding a copy.
"""

import pickle
from itertools import chain
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from distgraph.errors import DistgraphError
from distgraph.extras import optional_module
from distgraph.progress import Progress
from distgraph.store.downloads import downloaded
from distgraph.store.index_builder import EventBatch
from distgraph.store.inputs import find_files, record
from distgraph.store.location import Location
from distgraph.store.manifest import Benchmark
from distgraph.store.mapped_files import Create
from distgraph.store.options import DataOptions

_EVENTS_PER_QUERY = 1000  # py-tgb answers in Python lists


def py_tgb(module: str) -> Any:
    return optional_module(f"tgb.{module}")


def find_tgb_files(
    name: str, folder: str | None, store: Location, progress: Progress
) -> list[Location]:
    """List the set's events and negatives, and leave out what py-tgb has derived from them."""
    url = py_tgb("utils.info").DATA_URL_DICT[name]
    folder = folder or str(downloaded(url, progress))
    files = [file for file in find_files(folder, store) if _name(file).startswith(f"{name}_")]
    if not files:
        raise DistgraphError(
            f"{Location.of(folder)}: no file of {name} is here. Set data.path to a folder that "
            f"holds {url}, unzipped."
        )
    return files


class TgbSet:
    def __init__(self, name: str, files: list[Location], folder: Path) -> None:
        # py-tgb writes beside its input, and later trusts what it wrote. So it gets a copy.
        folder.mkdir()
        self._name, self._folder, self._place, self.inputs = name, folder, files[0], []
        for file in files:
            with file.explaining_failure("read it"):
                file.fs.get_file(file.path, str(folder / _name(file)))
                self.inputs.append(record(file, folder / _name(file)))
        try:
            # An absolute `dir_name` displaces the root, which is always inside py-tgb's package.
            self._set = py_tgb("linkproppred.dataset").LinkPropPredDataset(
                name, meta_dict={"dir_name": str(folder)}, download=False
            )
            self._set.load_val_ns()
            self._set.load_test_ns()
        except (FileNotFoundError, EOFError, LookupError, ValueError, pickle.PickleError) as error:
            raise self._fault(str(error).replace(f"{folder}/", "")) from None

    def write_events(self, data: DataOptions) -> tuple[Location, DataOptions]:
        """Return a file of the events, under py-tgb's ids, and the options that read it."""
        events, path = self._set.full_data, self._folder / "events.parquet"
        ends = {"src": events["sources"], "dst": events["destinations"]}
        features = {f"feature_{at}": values for at, values in enumerate(events["edge_feat"].T)}
        pq.write_table(pa.table(ends | {"time": events["timestamps"]} | features), path)
        if data.features is None:
            data = data.model_copy(update={"features": tuple(features)})
        return Location.of(path), data

    def write_negatives(self, stream: EventBatch, create: Create) -> Benchmark:
        """List each event's negative destinations, as the stream numbers the nodes."""
        events = self._set.full_data
        order = np.argsort(events["timestamps"], kind="stable")  # the store's own
        src, dst, time = (events[key][order] for key in ("sources", "destinations", "timestamps"))
        node_of = np.full(1 + max(src.max(), dst.max()), -1, np.int32)
        node_of[src], node_of[dst] = stream.src, stream.dst

        train_end, test_count = int(self._set.train_mask.sum()), int(self._set.test_mask.sum())
        cuts = train_end, len(order) - test_count
        counts, negatives = np.zeros(1 + len(order), np.int64), [node_of[:0]]
        for split, start, stop in (("val", *cuts), ("test", cuts[1], len(order))):
            for first in range(start, stop, _EVENTS_PER_QUERY):
                part = slice(first, min(first + _EVENTS_PER_QUERY, stop))
                lists = self._query(src[part], dst[part], time[part], split)
                counts[1:][part] = list(map(len, lists))
                ids = np.fromiter(chain.from_iterable(lists), np.int64)
                if (ids >= len(node_of)).any() or (node_of[ids] < 0).any():
                    raise self._fault("a negative is no node of any event")
                negatives.append(node_of[ids])
        np.cumsum(counts, out=create("negative_offsets", np.int64, counts.shape))
        np.concatenate(negatives, out=create("negatives", np.int32, (int(counts.sum()),)))
        return Benchmark(name=self._name, cuts=cuts)

    def _query(self, src: np.ndarray, dst: np.ndarray, time: np.ndarray, split: str) -> Any:
        try:
            return self._set.negative_sampler.query_batch(src, dst, time, split_mode=split)
        except ValueError:
            raise self._fault("its negatives are for other events") from None

    def _fault(self, reason: str) -> DistgraphError:
        folder = str(self._place).rpartition("/")[0]
        return DistgraphError(
            f"{folder}: py-tgb cannot use this as {self._name}: {reason.rstrip('.')}. "
            "Replace the folder with the set's current version."
        )


def _name(file: Location) -> str:
    return PurePosixPath(file.path).name
