"""A trained run as an object, for notebooks: typed methods that return Arrow tables."""

import os
import tempfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from distgraph import api
from distgraph.errors import DistgraphError

type PathOrUrl = str | os.PathLike[str]
type Time = str | int | float | date
type Id = str | int | tuple[str | int, ...]  # a tuple if it spans columns
type Rows = Any  # a path, an Arrow table or a pandas frame


@dataclass(frozen=True)
class Run:
    """Each method is the job of its name, and takes that job's further options as keywords."""

    path: PathOrUrl
    version: int | None = None
    quiet: bool = True

    def embed(
        self, nodes: Iterable[Id] | Rows = None, *, at: Time | None = None, **options: Any
    ) -> pa.Table:
        """Return `node` and `embedding`, from the events before `at`."""
        return self._table(api.embed, nodes=_listed(nodes), at=at, **options)

    def predict(
        self,
        nodes: Iterable[Id] | Rows = None,
        *,
        top_k: int = 10,
        new_only: bool = False,
        at: Time | None = None,
        **options: Any,
    ) -> pa.Table:
        """Return each account's likeliest next counterparties, with the evidence."""
        options |= {"top_k": top_k, "new_only": new_only}
        return self._table(api.predict, nodes=_listed(nodes), at=at, **options)

    def score(
        self, pairs: Iterable[tuple[Id, Id]] | Rows, *, at: Time | None = None, **options: Any
    ) -> pa.Table:
        """Return each (sender, recipient)'s score, with the evidence."""
        if not _is_rows(pairs):
            ends = list(pairs)
            pairs = pa.table(
                {"src": _ids(src for src, _ in ends), "dst": _ids(dst for _, dst in ends)}
            )
        return self._table(api.predict, pairs=pairs, at=at, **options)

    def evaluate(self, events: Rows = None, *, out: PathOrUrl, **options: Any) -> dict[str, Any]:
        """Test the frozen weights on later `events`, or on those held out."""
        return self._job(api.evaluate, {"data.path": events}, out=out, **options)

    def classify(
        self,
        labels: Rows,
        *,
        label: str,
        out: PathOrUrl,
        node: str | None = None,
        date: str | None = None,
        **options: Any,
    ) -> dict[str, Any]:
        """Learn the `label` column, and score every account in `out`."""
        columns = {"path": labels, "label": label, "node": node, "date": date}
        return self._job(api.classify, {"labels": columns}, out=out, **options)

    def update(self, events: Rows = None, *, finetune: bool = False, **options: Any) -> Run:
        """Take in new events, and return the run at the version that holds them."""
        given = {
            "run": self.path,
            "version": self.version,
            "data.path": events,
            "finetune": finetune,
        }
        return Run(self.path, api.update(given, quiet=self.quiet, **options)["version"], self.quiet)

    def _job(self, job: Callable[..., Any], given: dict[str, Any], **options: Any) -> Any:
        return job(given, run=self.path, version=self.version, quiet=self.quiet, **options)

    def _table(self, job: Callable[..., Any], **options: Any) -> pa.Table:
        with tempfile.TemporaryDirectory() as folder:
            out = Path(folder, "result.parquet")
            self._job(job, {}, out=out, **options)
            return pq.read_table(out)


def _is_rows(value: Any) -> bool:
    return isinstance(value, str | os.PathLike) or hasattr(value, "columns")


def _ids(ids: Iterable[Id]) -> pa.Array:
    return pa.array(map(_spelt, ids), pa.string())


def _spelt(one: Any) -> str | None:
    one = one.tolist() if hasattr(one, "tolist") else one  # a tensor's text is not its number
    if not isinstance(one, tuple | list):
        return None if one is None else str(one)
    if len(one) == 1:
        return _spelt(one[0])
    return "/".join(str(_spelt(part)).replace("\\", "\\\\").replace("/", "\\/") for part in one)


def _listed(nodes: Iterable[Id] | Rows) -> Rows:
    if nodes is None or _is_rows(nodes):
        return nodes
    if not isinstance(nodes, Iterable):
        raise DistgraphError(f"nodes is {nodes!r}; expected a list of ids, a table or a path.")
    return pa.table({"node": _ids(nodes)})
