"""Gives steps few distinct shapes, since CUDA graphs and oneDNN prepare kernels for each one.

Padding is zeros: pairs without weight, edges that are not real, and indexes of a first row.
"""

from typing import NamedTuple

import numpy as np
import torch.nn.functional as F
from torch import Tensor

from distgraph.models.base import Output
from distgraph.sampling.plan import Plan


class Padding(NamedTuple):
    lengths_per_doubling: int
    least_unit: int

    def length(self, rows: int) -> int:
        """It is never 0, so that an index in padding has a row to point at."""
        unit = max(self.least_unit, (1 << rows.bit_length()) // (2 * self.lengths_per_doubling))
        return max(1, -(-rows // unit)) * unit

    def array(self, array: np.ndarray) -> np.ndarray:
        padded = np.zeros((self.length(len(array)), *array.shape[1:]), array.dtype)
        padded[: len(array)] = array
        return padded

    def rows(self, rows: Tensor) -> Tensor:
        return F.pad(rows, (0, 0, 0, self.length(len(rows)) - len(rows)))


FOR_CPU = Padding(16, 16)
FOR_GPU = Padding(2, 256)  # where a new shape costs more, and idle rows less


def unpadded(output: Output, plan: Plan[np.ndarray]) -> Output:
    """Scores are copied, since a graph's next replay overwrites them. Rows are pushed before it."""
    logits, embeddings, rows, _ = output
    return Output(
        None if logits is None else logits[: len(plan.pairs.label)].clone(),
        None if embeddings is None else embeddings[: len(plan.queries.row)].clone(),
        {field: values[: len(plan.writes.pair)] for field, values in rows.items()},
    )
