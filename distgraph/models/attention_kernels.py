"""Attention's two passes for a CPU, reading each query and key where it lies.

A node's loops are short, so each pair of kernels is compiled for its sizes, and they unroll.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from distgraph.models.lanes import (
    LANES,
    Kernel,
    add_row,
    copy_row,
    exp,
    inlined,
    load,
    prefetch_row,
    repeated,
    sized_kernel,
    store,
    total,
)

_LOWEST = np.finfo(np.float32).min


class Sizes(NamedTuple):
    heads: int
    keys: int  # K
    categories: int  # C
    parts: tuple[int, ...]  # the widths that make up a key, before its one-hot columns
    width: int  # their sum
    key_stride: int  # that in whole lanes
    score_stride: int  # K in whole lanes
    learnt: int = 0  # going back, the keys' first columns, past which none needs a gradient


class Inputs(NamedTuple):
    query_row: np.ndarray  # int32 [n]
    tables: tuple[np.ndarray, ...]  # float32 [rows, width]: a key has one row of each
    indexes: tuple[np.ndarray, ...]  # int32 [n, K]
    one_hots: np.ndarray  # int16 [n, K, C]: columns after the parts, from 1, or 0 for none
    real: np.ndarray  # bool [n, K]
    weights: np.ndarray  # float32 [heads, n, K]: filled going forward, and read going back


class Scratch(NamedTuple):
    """A thread's own, for one node at a time. Each is flat, and starts as zeros."""

    keys: np.ndarray  # [K, key_stride]
    vectors: np.ndarray  # [2 * heads, key_stride]
    scores: np.ndarray  # [heads, score_stride]


class OfKeys(NamedTuple):
    """For the keys' gradient."""

    query: np.ndarray
    tables: tuple[np.ndarray, ...]  # a thread's own gradient of each, or no rows if none is needed


@cache
def kernels_for(sizes: Sizes) -> tuple[Kernel, Kernel]:
    def forward(inputs: Inputs, query: Any, pooled: Any, scratch: Scratch, nodes: Any) -> None:
        """Fill `pooled` [heads, n, D] from `query` [heads, rows, D]."""
        for node in nodes:
            _score(sizes, inputs, node, query, inputs.query_row[node], scratch)
            _prefetch_vectors(sizes, inputs, node, query, pooled)
            for head in range(sizes.heads):
                scores = scratch.scores[head * sizes.score_stride :]
                _softmax(sizes, scores, inputs.real[node], inputs.weights[head, node])
            for head in range(sizes.heads):
                _weighted_sum(sizes, inputs.weights[head, node], scratch)
                copy_row(scratch.vectors, pooled[head, node], sizes.width)
                pooled[head, node][sizes.width :] = 0
                _add_one_hots(sizes, inputs, node, inputs.weights[head, node], pooled[head, node])

    def backward(
        inputs: Inputs, pull: Any, of_query: Any, of_keys: OfKeys, scratch: Scratch, nodes: Any
    ) -> None:
        """Add to the other gradients from `pull`, which is that of `pooled`."""
        for node in nodes:
            _score(sizes, inputs, node, pull, node, scratch)
            _prefetch_vectors(sizes, inputs, node, of_query, pull)
            for head in range(sizes.heads):
                of_scores = scratch.scores[head * sizes.score_stride :]
                _through_softmax(sizes, inputs.weights[head, node], of_scores)
                _weighted_sum(sizes, of_scores, scratch)
                target = of_query[head, inputs.query_row[node]]
                add_row(scratch.vectors, target, sizes.width)
                _add_one_hots(sizes, inputs, node, of_scores, target)
            if sizes.learnt:
                _add_to_keys(sizes, inputs, node, pull, of_keys, scratch)

    name = (sizes.heads, sizes.keys, sizes.categories, *sizes.parts)
    return sized_kernel(forward, name), sized_kernel(backward, (*name, sizes.learnt))


@inlined
def _score(
    sizes: Sizes, inputs: Inputs, node: int, vectors: np.ndarray, row: int, scratch: Scratch
) -> None:
    """Gather the node's keys, and multiply each by each head's `row` of `vectors`."""
    stride = sizes.key_stride
    for head in range(sizes.heads):
        copy_row(vectors[head, row], scratch.vectors[head * stride :], sizes.width)
    start, soon = 0, _soon(inputs, node)
    for part in range(len(sizes.parts)):  # outermost, since this loop alone does not unroll
        table, index, width = inputs.tables[part], inputs.indexes[part], sizes.parts[part]
        for key in range(sizes.keys):
            target = scratch.keys[key * stride + start :]
            copy_row(table[np.uint32(index[node, key])], target, width)
            prefetch_row(table[np.uint32(index[soon, key])], width)
        start += width
    for head in range(sizes.heads):
        for key in range(sizes.keys):
            sums = repeated(0)
            for column in range(0, stride, LANES):
                factors = load(scratch.vectors, head * stride + column)
                sums += load(scratch.keys, key * stride + column) * factors
            hot_part = _at_one_hots(sizes, inputs.one_hots[node, key], vectors[head, row])
            scratch.scores[head * sizes.score_stride + key] = total(sums) + hot_part


@inlined
def _add_to_keys(
    sizes: Sizes, inputs: Inputs, node: int, pull: np.ndarray, of_keys: OfKeys, scratch: Scratch
) -> None:
    """A key was multiplied by the query and by its weight. Its gradient is written over it."""
    stride, row = sizes.key_stride, inputs.query_row[node]
    for head in range(sizes.heads):
        copy_row(of_keys.query[head, row], scratch.vectors[2 * head * stride :], sizes.learnt)
        copy_row(pull[head, node], scratch.vectors[(2 * head + 1) * stride :], sizes.learnt)
    for key in range(sizes.keys):
        for column in range(0, sizes.learnt, LANES):
            sums = repeated(0)
            for head in range(sizes.heads):
                of_score = repeated(scratch.scores[head * sizes.score_stride + key])
                weight = repeated(inputs.weights[head, node, key])
                sums += load(scratch.vectors, 2 * head * stride + column) * of_score
                sums += load(scratch.vectors, (2 * head + 1) * stride + column) * weight
            store(scratch.keys, key * stride + column, sums)
    start = 0
    for part in range(len(sizes.parts)):
        table, index, width = of_keys.tables[part], inputs.indexes[part], sizes.parts[part]
        for key in range(sizes.keys if len(table) else 0):
            if inputs.real[node, key]:
                target = table[np.uint32(index[node, key])]
                add_row(scratch.keys[key * stride + start :], target, width)
        start += width


@inlined
def _at_one_hots(sizes: Sizes, one_hots: np.ndarray, vector: np.ndarray) -> np.float32:
    summed = np.float32(0)
    for category in range(sizes.categories):
        hot = np.uint16(one_hots[category])
        summed += vector[np.uint32(sizes.width - 1 + hot)] * (hot > 0)
    return summed


@inlined
def _add_one_hots(
    sizes: Sizes, inputs: Inputs, node: int, weights: np.ndarray, target: np.ndarray
) -> None:
    """Add each key's weight to its one-hot columns, of which few are not zero."""
    for key in range(sizes.keys):
        for category in range(sizes.categories):
            hot = np.uint16(inputs.one_hots[node, key, category])
            target[np.uint32(sizes.width - 1 + hot)] += weights[key] * (hot > 0)


@inlined
def _soon(inputs: Inputs, node: int) -> int:
    return min(int(node) + 2, len(inputs.real) - 1)


@inlined
def _prefetch_vectors(
    sizes: Sizes, inputs: Inputs, node: int, by_query: np.ndarray, by_node: np.ndarray
) -> None:
    soon = _soon(inputs, node)
    for head in range(sizes.heads):
        prefetch_row(by_query[head, inputs.query_row[soon]], sizes.width)
        prefetch_row(by_node[head, soon], sizes.width)


@inlined
def _weighted_sum(sizes: Sizes, weights: np.ndarray, scratch: Scratch) -> None:
    """Of the gathered keys. It takes the place of the first vector."""
    for column in range(0, sizes.key_stride, LANES):
        sums = repeated(0)
        for key in range(sizes.keys):
            sums += load(scratch.keys, key * sizes.key_stride + column) * repeated(weights[key])
        store(scratch.vectors, column, sums)


@inlined
def _softmax(sizes: Sizes, scores: np.ndarray, real: np.ndarray, weights: np.ndarray) -> None:
    """A NaN spreads, so that it is reported."""
    greatest, summed = _LOWEST, np.float32(0)
    for key in range(sizes.keys):
        scores[key] = scores[key] if real[key] else _LOWEST
        greatest = scores[key] if scores[key] > greatest else greatest
    for key in range(0, sizes.keys, LANES):
        store(scores, key, exp(load(scores, key) + repeated(-greatest)))
    for key in range(sizes.keys):
        summed += scores[key]
    for key in range(sizes.keys):
        weights[key] = scores[key] * (np.float32(1) / summed) * real[key]


@inlined
def _through_softmax(sizes: Sizes, weights: np.ndarray, gradient: np.ndarray) -> None:
    mean = np.float32(0)
    for key in range(sizes.keys):
        mean += weights[key] * gradient[key]
    for key in range(sizes.keys):
        gradient[key] = weights[key] * (gradient[key] - mean)
