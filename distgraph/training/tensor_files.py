"""Tensors and node rows in a run folder. Safetensors only: nothing is pickled."""

import json
from collections.abc import Collection

import numpy as np
import safetensors.torch
import torch
from torch import Tensor

from distgraph.errors import DistgraphError
from distgraph.memory.exchange import NodeMemory
from distgraph.memory.table import END_OF_TIME, EVER
from distgraph.run_folder import RunFolder
from distgraph.store.integrity import checksum_of_bytes

CONTENTS = "contents.json"  # each file's checksum; written last, so without it a folder is a part

ROWS_PER_SHARD = 100_000


class DamagedFile(DistgraphError):
    """Callers add the remedy."""


def write_tensors(folder: RunFolder, name: str, tensors: dict[str, Tensor]) -> str:
    """Return the file's checksum."""
    apart = {key: tensor.detach().to("cpu", copy=True) for key, tensor in tensors.items()}
    content = safetensors.torch.save(apart)
    folder.write(name, content)
    return checksum_of_bytes(content)


def read_tensors(folder: RunFolder, name: str, checksum: str) -> dict[str, Tensor]:
    content = folder.read(name) if folder.has(name) else b""
    if checksum_of_bytes(content) != checksum:
        raise DamagedFile(f"{folder}/{name} is damaged or missing.")
    return safetensors.torch.load(content)


def read_contents(folder: RunFolder, name: str) -> dict[str, str]:
    try:
        return dict(json.loads(folder.read(f"{name}/{CONTENTS}")))
    except ValueError, TypeError:
        raise DamagedFile(f"{folder}/{name}/{CONTENTS} is damaged.") from None


def save_rows(
    folder: RunFolder,
    name: str,
    memory: NodeMemory,
    since: int = EVER,
    mid_step: bool = False,
    beside: dict[str, str] | None = None,
) -> int:
    """Save the rows that were updated at `since` or later, and count them over all trainers.

    Shards name their nodes, so any number of trainers can read them. With `mid_step`, an instant or
    snapshot may be half written, so a staged table saves both versions of the rows that it touched.
    `beside` holds the checksums of the leader's other files.
    """
    table, group, saved, written = memory.table, memory.group, 0, []
    layers = {"memory": (since, END_OF_TIME)}
    if mid_step and table.staged:
        layers = {"memory": (since, memory.time), "memory-staged": (memory.time, END_OF_TIME)}
    for start in range(0, table.rows if table.widths else 0, ROWS_PER_SHARD):
        block = torch.arange(start, min(start + ROWS_PER_SHARD, table.rows), device=table.device)
        for layer, (first, before) in layers.items():
            rows = block[table.updated(block, before) >= max(first, EVER)]
            if not len(rows):
                continue
            shard = {field: table.stored(field, rows, before) for field in table.widths}
            shard |= {
                "node": group.rank + rows * group.size,
                "updated": table.updated(rows, before),
            }
            file = f"{layer}-{group.rank + start * group.size:012d}.safetensors"
            written.append((file, write_tensors(folder, f"{name}/{file}", shard)))
            saved += len(rows)
    contents = group.gather(np.array(written, object).reshape(-1, 2)).tolist()
    if group.leads:
        folder.write_json(f"{name}/{CONTENTS}", dict(sorted(contents)) | (beside or {}))
    return int(group.total(np.array(saved)))


def load_rows(
    folder: RunFolder, name: str, memory: NodeMemory, unread: Collection[str] = ()
) -> None:
    """Write this trainer's rows over the table's."""
    table, group = memory.table, memory.group
    for file, checksum in read_contents(folder, name).items():
        if file.startswith("memory-"):
            shard = read_tensors(folder, f"{name}/{file}", checksum)
            own = slice(None) if group.size == 1 else shard["node"] % group.size == group.rank
            shard = {
                key: tensor[own].to(table.device)
                for key, tensor in shard.items()
                if key not in unread
            }
            table.write(shard, shard["node"] // group.size, shard["updated"], END_OF_TIME)
