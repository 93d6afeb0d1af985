"""Pulls rows from their owners before a step, and pushes new ones back after it."""

from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import Tensor

from distgraph.memory.group import Group
from distgraph.memory.table import NEVER_UPDATED, RowTable
from distgraph.sampling.plan import Exchange


@dataclass
class NodeMemory:
    """The whole partitioned table, as one trainer uses it. All trainers must call in step."""

    table: RowTable
    group: Group
    time: int = NEVER_UPDATED  # no step to come reads rows as of an earlier one

    def pull(self, exchange: Exchange[Tensor]) -> dict[str, Tensor]:
        pulled, self.time = {}, exchange.time
        for field, route in exchange.reads.items():
            if field in self.table.widths:
                served = self.table.read(field, route.rows, exchange.time)
                pulled[field] = self.group.all_to_all(served, route.served, route.wanted)
        return pulled

    def push(self, exchange: Exchange[Tensor], rows: Mapping[str, Tensor]) -> None:
        widths, route, device = self.table.widths, exchange.write, self.table.device
        if not widths or route is None or exchange.write_times is None:
            return
        if self.group.size > 1 or device != self.group.device:  # the fields travel as one
            joined = torch.cat([rows[field] for field in widths], dim=1)
            arrived = self.group.all_to_all(joined, route.wanted, route.served).to(device)
            rows = dict(zip(widths, arrived.split(list(widths.values()), dim=1), strict=True))
        self.table.write(rows, route.rows, exchange.write_times, exchange.time)
