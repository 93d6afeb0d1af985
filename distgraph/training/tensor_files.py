"""Tensors and node rows in a run folder. Safetensors only: nothing is pickled."""

import safetensors.torch
import torch
from torch import Tensor

from distgraph.errors import DistgraphError
from distgraph.memory.group import Group
from distgraph.memory.table import NEVER_UPDATED, RowTable
from distgraph.run_folder import RunFolder

_ROWS_PER_SHARD = 100_000
_END_OF_TIME = torch.iinfo(torch.int64).max


def write_tensors(folder: RunFolder, name: str, tensors: dict[str, Tensor]) -> None:
    apart = {key: tensor.detach().to("cpu", copy=True) for key, tensor in tensors.items()}
    folder.write(name, safetensors.torch.save(apart))


def read_tensors(folder: RunFolder, name: str, remedy: str) -> dict[str, Tensor]:
    try:
        return safetensors.torch.load(folder.read(name))
    except safetensors.SafetensorError:
        raise DistgraphError(f"{folder}/{name} is damaged. {remedy}") from None


def save_rows(
    folder: RunFolder, name: str, table: RowTable, group: Group, since: int = NEVER_UPDATED + 1
) -> int:
    """Save the rows that were updated at `since` or later, and count them.

    Shards name their nodes, so any number of trainers can read them.
    """
    saved = 0
    for start in range(0, table.rows if table.widths else 0, _ROWS_PER_SHARD):
        rows = torch.arange(start, min(start + _ROWS_PER_SHARD, table.rows), device=table.device)
        rows = rows[table.updated(rows, _END_OF_TIME) >= since]
        saved += len(rows)
        shard = {field: table.read(field, rows, _END_OF_TIME) for field in table.widths}
        shard["node"] = group.rank + rows * group.size
        shard["updated"] = table.updated(rows, _END_OF_TIME)
        first = group.rank + start * group.size
        write_tensors(folder, f"{name}/memory-{first:012d}.safetensors", shard)
    return saved


def load_rows(folder: RunFolder, name: str, table: RowTable, group: Group, remedy: str) -> None:
    """Write this trainer's rows over the table's."""
    shards = [file for file in folder.names(name) if file.startswith(f"{name}/memory-")]
    if table.widths and not shards:
        raise DistgraphError(f"{folder}/{name} holds no node memory. {remedy}")
    for file in shards:
        shard = read_tensors(folder, file, remedy)
        own = shard["node"] % group.size == group.rank
        shard = {key: tensor[own].to(table.device) for key, tensor in shard.items()}
        table.write(shard, shard["node"] // group.size, shard["updated"], _END_OF_TIME)
