"""One trainer's share of the node rows."""

import tempfile
from collections.abc import Mapping
from typing import Literal

import numpy as np
import psutil
import torch
from torch import Tensor

Placement = Literal["gpu", "host", "disk"]

_HIDDEN = torch.iinfo(torch.int64).min
NEVER_UPDATED = _HIDDEN + 1


class RowTable:
    """Named float32 fields of fixed width, all zeros at first.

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
    ) -> None:
        self.rows, self.widths, self._staged = rows, dict(widths), staged
        self.device = device if placement == "gpu" else torch.device("cpu")
        slots = rows * (1 + staged)
        self._updated = torch.full((slots,), NEVER_UPDATED, device=self.device)
        self._fields = {
            name: _zeros((slots, width), placement, device) for name, width in widths.items()
        }

    def read(self, field: str, rows: Tensor, before: int) -> Tensor:
        return self._fields[field].index_select(0, self._visible(rows, before))

    def updated(self, rows: Tensor, before: int) -> Tensor:
        """Return the time of each row's latest event, or NEVER_UPDATED."""
        return self._updated[self._visible(rows, before)]

    def write(self, values: Mapping[str, Tensor], rows: Tensor, times: Tensor, now: int) -> None:
        """Replace distinct `rows`, in the step that starts at `now`."""
        slots = self._visible(rows, now) ^ 1 if self._staged else rows
        self._updated.index_copy_(0, slots, times)
        for name, field in self._fields.items():
            field.index_copy_(0, slots, values[name])

    def _visible(self, rows: Tensor, before: int) -> Tensor:
        if not self._staged:
            return rows
        times = self._updated.view(-1, 2).index_select(0, rows)
        first, second = times.masked_fill(times >= before, _HIDDEN).unbind(1)
        return 2 * rows + (second > first)


def fitting_placement(table_bytes: int, device: torch.device, tables_on_host: int) -> Placement:
    """Return the fastest place that the table would fill no more than half of."""
    if device.type == "cuda" and 2 * table_bytes < torch.cuda.mem_get_info(device)[0]:
        return "gpu"
    fits = 2 * table_bytes * tables_on_host < psutil.virtual_memory().available
    return "host" if fits else "disk"


def _zeros(shape: tuple[int, int], placement: Placement, device: torch.device) -> Tensor:
    if placement == "gpu":
        return torch.zeros(shape, device=device)
    if placement == "host" or 0 in shape:
        # NumPy's zeros take no memory and no time until a page is written; torch's do.
        return torch.from_numpy(np.zeros(shape, np.float32))
    with tempfile.TemporaryFile() as file:
        return torch.from_numpy(np.memmap(file, np.float32, "w+", shape=shape))
