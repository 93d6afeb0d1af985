"""Saves an Arrow table, a data frame or PyG's `TemporalData` as Parquet."""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from distgraph.errors import DistgraphError


def write_table(table: Any, file: Path, option: str) -> tuple[str, ...]:
    """Return the columns that the table itself declares to be features."""
    features: tuple[str, ...] = ()
    if _is_a(table, "TemporalData"):
        table, features = _from_temporal_data(table, option)
    elif _is_a(table, "DataFrame", "pandas"):
        table = _from_pandas(table)
    try:
        batches = pa.RecordBatchReader.from_stream(table)
    except TypeError, pa.ArrowInvalid:
        raise DistgraphError(
            f"{option} is a {type(table).__name__}; expected a path, an Arrow table, a data frame "
            "or a TemporalData."
        ) from None
    with pq.ParquetWriter(file, batches.schema) as writer:
        for batch in batches:
            writer.write_batch(batch)
    return features


def _is_a(table: Any, name: str, package: str = "torch_geometric") -> bool:
    kinds = type(table).__mro__
    return any(kind.__name__ == name and kind.__module__.startswith(package) for kind in kinds)


def _from_pandas(frame: Any) -> pa.Table:
    # A named index often holds the time or the account. It goes last, to keep the positions.
    indexes = [name for name in frame.index.names if name is not None and name not in frame]
    columns = [*frame.items(), *((name, frame.index.get_level_values(name)) for name in indexes)]
    # Python objects may be ids of mixed types, or amounts past any integer type.
    arrays = [
        pa.array(column.astype("string") if _needs_text(column) else column, from_pandas=True)
        for _, column in columns
    ]
    return pa.table(arrays, [str(name) for name, _ in columns])


def _needs_text(column: Any) -> bool:
    is_category = column.dtype.name == "category"
    kind = (column.dtype.categories if is_category else column).dtype.name
    if kind == "object":
        return is_category or not any(isinstance(value, bytes) for value in column)
    return bool(kind.startswith(("period", "interval", "Sparse", "complex")))  # Parquet has none


def _from_temporal_data(events: Any, option: str) -> tuple[pa.Table, tuple[str, ...]]:
    if missing := [name for name in ("src", "dst", "t") if name not in events]:
        raise DistgraphError(f"{option}: the TemporalData has no {missing[0]}.")
    arrays = {
        name: events[name].detach().cpu().numpy().reshape(len(events.t), -1)
        for name in ("src", "dst", "t", "y", "msg")
        if name in events and events[name].numel()
    }
    features = {
        f"feature_{at}": values for at, values in enumerate(arrays.pop("msg", np.empty(0)).T)
    }
    columns = {name: values[:, 0] for name, values in arrays.items() if values.shape[1] == 1}
    return pa.table(columns | features), tuple(features)
