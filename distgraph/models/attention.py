"""The two ways to pool a node's neighbours."""

import torch
from torch import Tensor, nn

from distgraph.models.attention_in_place import AttendInPlace
from distgraph.models.codes import NarrowedCode
from distgraph.models.layers import Lookup, Parts, joined


class Attention(nn.Module):
    """Multi-head attention that projects nothing for each neighbour.

    The key projection is folded into the query, and values are projected after the weighted sum.
    The result is the same, for a K-th of the multiplications.
    """

    def __init__(
        self, width: int, key_width: int, heads: int, narrowed: NarrowedCode | None = None
    ) -> None:
        """Keys come with fewer columns than `key_width`, if they hold a `narrowed` code."""
        super().__init__()
        self.narrowed = narrowed
        self.heads, head_width = heads, width // heads
        self.query = nn.Linear(width, width)
        bound = key_width**-0.5
        self.key = nn.Parameter(torch.empty(heads, head_width, key_width).uniform_(-bound, bound))
        self.value = nn.Parameter(torch.empty(heads, key_width, head_width).uniform_(-bound, bound))
        self.scale = head_width**-0.5

    def forward(self, own: Lookup, keys: Parts, real: Tensor) -> Tensor:
        key, value = self.key * self.scale, self.value.mT  # both end in the keys' columns
        if self.narrowed is not None:
            key, value = self.narrowed.narrow(key), self.narrowed.narrow(value)
        query = self.query(own.table).unflatten(1, (self.heads, -1)).transpose(0, 1)
        query = query @ key
        if AttendInPlace.takes(query, keys):
            pooled = AttendInPlace.of(query, own.row, keys, real)
        else:
            query = query if own.row is None else query.index_select(1, own.row)
            pooled = attend(query, joined(keys), real)
        return (pooled @ value.mT).transpose(0, 1).flatten(1)


def attend(query: Tensor, keys: Tensor, real: Tensor) -> Tensor:
    """Take query [heads, n, D] and keys [n, K, D] to [heads, n, D]; zeros where no key is real."""
    scores = query.transpose(0, 1) @ keys.mT  # [n, heads, K]
    # Softmax is many times faster along a leading dimension than along a short last one.
    padding = ~real.T[:, :, None]
    scores = scores.permute(2, 0, 1).masked_fill(padding, torch.finfo(scores.dtype).min)
    weights = scores.softmax(0).masked_fill(padding, 0).permute(1, 2, 0).contiguous()
    return (weights @ keys).transpose(0, 1)


class Sum(nn.Module):
    """TGN's temporal graph sum."""

    def __init__(self, width: int, key_width: int) -> None:
        super().__init__()
        self.value = nn.Linear(key_width, width, bias=False)

    def forward(self, own: Lookup, keys: Parts, real: Tensor) -> Tensor:
        whole = joined(keys)
        return self.value((real[:, None].to(whole.dtype) @ whole).squeeze(1)).relu()
