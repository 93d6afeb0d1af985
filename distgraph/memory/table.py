"""One trainer's share of the node rows."""

import mmap
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from distgraph.allowance import available_memory
from distgraph.errors import DistgraphError
from distgraph.store.mapped_files import reserve

type Placement = Literal["gpu", "host", "disk"]

_HIDDEN = torch.iinfo(torch.int64).min
NEVER_UPDATED = _HIDDEN + 1
EVER, END_OF_TIME = NEVER_UPDATED + 1, torch.iinfo(torch.int64).max  # bounds on an update's time


class RowTable:
    """Named fields of fixed width, all zeros at first. They are read as float32.

    An instant may take many steps, none of which may see what the others wrote. A `staged` table
    therefore keeps two versions of each row: a step reads the newest that is older than itself,
    and writes over the other. Nothing has to be committed when the instant ends.
    """

    def __init__(
        self,
        rows: int,
        widths: Mapping[str, int],
        staged: bool,
        placement: Placement,
        device: torch.device,
        dtype: torch.dtype = torch.float32,
    ) -> None:
        self.rows, self.widths, self.staged, self._dtype = rows, dict(widths), staged, dtype
        self.device = device if placement == "gpu" else torch.device("cpu")
        slots = rows * (1 + staged)
        self._updated = torch.full((slots,), NEVER_UPDATED, device=self.device)
        self._fields = {
            name: _zeros((slots, width), dtype, placement, device) for name, width in widths.items()
        }

    def read(self, field: str, rows: Tensor, before: int) -> Tensor:
        return self.stored(field, rows, before).float()

    def rounded(self, values: Tensor) -> Tensor:
        """Return them as they would be read, had they been written."""
        return values.to(self._dtype).float()

    def stored(self, field: str, rows: Tensor, before: int) -> Tensor:
        return self._fields[field].index_select(0, self._visible(rows, before))

    def updated(self, rows: Tensor, before: int) -> Tensor:
        """Return the time of each row's latest event, or NEVER_UPDATED."""
        return self._updated[self._visible(rows, before)]

    def write(self, values: Mapping[str, Tensor], rows: Tensor, times: Tensor, now: int) -> None:
        """Replace distinct `rows`, in the step that starts at `now`."""
        slots = self._visible(rows, now) ^ 1 if self.staged else rows
        self._updated.index_copy_(0, slots, times)
        for name in self._fields.keys() & values.keys():
            field = self._fields[name]
            field.index_copy_(0, slots, values[name].to(field.dtype))

    def _visible(self, rows: Tensor, before: int) -> Tensor:
        if not self.staged:
            return rows
        times = self._updated.view(-1, 2).index_select(0, rows)
        first, second = times.masked_fill(times >= before, _HIDDEN).unbind(1)
        return 2 * rows + (second > first)


def fitting_placement(
    wanted: str, table_bytes: int, device: torch.device, tables_on_host: int
) -> Placement:
    """`auto` takes the fastest place that the table would fill no more than half of."""
    if wanted == "gpu" and device.type != "cuda":
        raise DistgraphError("memory.placement=gpu needs trainers on GPUs. Use auto or host.")
    room: dict[Placement, float] = {}
    if device.type == "cuda":
        room["gpu"] = torch.cuda.mem_get_info(device)[0]
    room["host"] = available_memory() / tables_on_host
    room["disk"] = shutil.disk_usage(tempfile.gettempdir()).free / tables_on_host
    for placement, free in room.items():
        roomy = wanted == "auto" and (2 * table_bytes < free or placement == "disk")
        if roomy or wanted == placement:
            if table_bytes > free:
                raise DistgraphError(
                    f"A trainer's node rows take {table_bytes / 1e9:,.1f} GB, and its {placement} "
                    f"has {free / 1e9:,.1f} GB free. Set memory.precision=16, add trainers, or "
                    "change memory.placement; the disk is that of TMPDIR."
                )
            return placement
    raise ValueError(f"unknown placement {wanted}")


def _zeros(
    shape: tuple[int, int], dtype: torch.dtype, placement: Placement, device: torch.device
) -> Tensor:
    size = shape[0] * shape[1] * dtype.itemsize
    if placement == "gpu" or not size:
        return torch.zeros(shape, dtype=dtype, device=device if placement == "gpu" else "cpu")
    if placement == "host":
        # NumPy's zeros take no memory and no time until a page is written; torch's do.
        return torch.from_numpy(np.zeros(size, np.uint8)).view(dtype).view(shape)
    with tempfile.NamedTemporaryFile() as file:
        reserve(Path(file.name), size)
        pages = mmap.mmap(file.fileno(), size)
    pages.madvise(mmap.MADV_RANDOM)  # or each row would bring 30 pages of others with it
    return torch.frombuffer(pages, dtype=dtype).view(shape)
