"""`attention.attend` for a CPU, reading each key where it lies.

Copying out [n, K, D] keys, and a matrix product for each node, take six times as long.
"""

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
import torch
from numba import njit
from torch import Tensor

import distgraph.store.kernel_cache  # noqa: F401
from distgraph.models.layers import Lookup

_NODES_WORTH_A_THREAD = 200
_HELPERS = ThreadPoolExecutor(thread_name_prefix="attention")

# Sums may be reordered, so that they vectorise. A NaN still spreads, so that it is reported.
_kernel = njit(
    cache=True,
    nogil=True,
    forceinline=True,
    fastmath={"reassoc", "contract", "nsz"},
    error_model="numpy",
    _nrt=False,
)


class _Keys(NamedTuple):
    tables: tuple[np.ndarray, ...]  # float32 [rows, width]: a key has one row of each
    indexes: tuple[np.ndarray, ...]  # int32 [n, K]
    real: np.ndarray  # bool [n, K]


class AttendInPlace(torch.autograd.Function):
    @staticmethod
    def takes(query: Tensor, keys: list[Lookup]) -> bool:
        """Only the query gets a gradient."""
        tables = [part.table for part in keys]
        return not any(table.requires_grad for table in tables) and all(
            tensor.is_cpu and tensor.dtype == torch.float32 for tensor in (query, *tables)
        )

    @staticmethod
    def forward(context: Any, query: Tensor, keys: list[Lookup], real: Tensor) -> Tensor:
        in_order = np.arange(real.numel(), dtype=np.int32).reshape(real.shape)
        context.keys = _Keys(
            tuple(_array(part.table.flatten(0, -2)) for part in keys),
            tuple(in_order if part.row is None else _array(part.row) for part in keys),
            _array(real),
        )
        context.weights = np.empty((len(query), *real.shape), np.float32)
        return _over_threads(_forward, query, context)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return _over_threads(_backward, gradient, context), None, None


def _array(tensor: Tensor) -> np.ndarray:
    return tensor.detach().contiguous().numpy()


def _over_threads(kernel: Callable[..., None], vectors: Tensor, context: Any) -> Tensor:
    result, (nodes, count) = vectors.new_empty(vectors.shape), context.keys.real.shape
    arrays = context.keys, context.weights, _array(vectors), result.numpy()
    threads = max(1, min(torch.get_num_threads(), nodes // _NODES_WORTH_A_THREAD))

    def run(thread: int) -> None:
        scratch = np.empty((count, result.shape[2]), np.float32), np.empty(count, np.float32)
        kernel(*arrays, *scratch, nodes * thread // threads, nodes * (thread + 1) // threads)

    others = _HELPERS.map(run, range(1, threads))
    run(0)
    list(others)
    return result


@_kernel
def _forward(
    keys: _Keys,
    weights: np.ndarray,
    query: np.ndarray,
    pooled: np.ndarray,
    joined: np.ndarray,
    scores: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Fill pooled [heads, n, D], and the real keys' weights [heads, n, K] from the left."""
    for node in range(start, stop):
        count = _join(keys, node, joined)
        for head in range(len(query)):
            _dots(joined[:count], query[head, node], scores)
            greatest, total = scores[0], np.float32(0)
            for key in range(count):
                greatest = max(greatest, scores[key])
            for key in range(count):
                scores[key] = math.exp(scores[key] - greatest)
                total += scores[key]
            for key in range(count):
                weights[head, node, key] = scores[key] / total
            _weighted_sum(joined[:count], weights[head, node], pooled[head, node])


@_kernel
def _backward(
    keys: _Keys,
    weights: np.ndarray,
    of_pooled: np.ndarray,
    of_query: np.ndarray,
    joined: np.ndarray,
    of_scores: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Fill the query's gradient from that of `pooled`."""
    for node in range(start, stop):
        count = _join(keys, node, joined)
        for head in range(len(weights)):
            _dots(joined[:count], of_pooled[head, node], of_scores)
            mean = np.float32(0)
            for key in range(count):
                mean += weights[head, node, key] * of_scores[key]
            for key in range(count):
                of_scores[key] = weights[head, node, key] * (of_scores[key] - mean)
            _weighted_sum(joined[:count], of_scores, of_query[head, node])


@_kernel
def _join(keys: _Keys, node: int, joined: np.ndarray) -> int:
    """Put the node's real keys into the first rows of `joined`, and return their number."""
    count = 0
    for key in range(keys.real.shape[1]):
        if keys.real[node, key]:
            rest = joined[count]
            for part in range(len(keys.tables)):
                row = keys.tables[part][keys.indexes[part][node, key]]
                for column in range(len(row)):
                    rest[column] = row[column]
                rest = rest[len(row) :]
            count += 1
    return count


@_kernel
def _dots(rows: np.ndarray, vector: np.ndarray, result: np.ndarray) -> None:
    for row in range(len(rows)):
        total = np.float32(0)
        for column in range(len(vector)):
            total += rows[row, column] * vector[column]
        result[row] = total


@_kernel
def _weighted_sum(rows: np.ndarray, weights: np.ndarray, result: np.ndarray) -> None:
    for column in range(len(result)):
        result[column] = 0
    for row in range(len(rows)):
        weight = weights[row]
        for column in range(len(result)):
            result[column] += weight * rows[row, column]
