"""The mean of `WholeWalkEncoder`'s codes for a CPU, without storing a code for each walk.

As for attention, the two passes are compiled for their sizes. S is the number of pairs' sides.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from distgraph.models.kernel_calls import as_array, side_by_side, threads_for
from distgraph.models.lanes import (
    LANES,
    Kernel,
    aligned_zeros,
    in_whole_lanes,
    inlined,
    load,
    only,
    positive,
    repeated,
    sized_kernel,
    store,
)


class Sizes(NamedTuple):
    walks: int  # K
    hops: int  # the inputs that depend on a walk alone
    counts: int  # and those that depend on its pair too
    width: int  # of a code, in whole lanes


class Inputs(NamedTuple):
    root: np.ndarray  # int32 [S]
    hops: np.ndarray  # float32 [roots, K * hops]
    counts: np.ndarray  # uint8 [S, K * counts]
    active: np.ndarray  # uint16 [S, K, width / LANES]: what ReLU passed on, a bit for each lane


class MeanCode(torch.autograd.Function):
    @staticmethod
    def takes(hops: Tensor) -> bool:
        plain = hops.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
        return plain and hops.is_cpu and not hops.requires_grad

    @staticmethod
    def forward(context: Any, layer: Tensor, hops: Tensor, counts: Tensor, ends: Tensor) -> Tensor:
        """Take hops [roots, K, h] and counts [P, 2, K, c] to [P, 2, width].

        layer: [h + c + 1, width], the weights and then the bias.
        """
        (_, walks, of_hops), width, sides = hops.shape, layer.shape[1], ends.numel()
        sizes = context.sizes = Sizes(walks, of_hops, counts.shape[-1], in_whole_lanes(width))
        inputs = context.inputs = Inputs(
            as_array(ends).ravel(),
            as_array(hops.flatten(1)),
            as_array(counts).reshape(sides, walks * sizes.counts),
            np.empty((sides, walks, sizes.width // LANES), np.uint16),
        )
        weights = aligned_zeros(len(layer) * sizes.width)
        weights.reshape(len(layer), -1)[:, :width] = layer.numpy(force=True)
        means, kernel = layer.new_empty(sides, sizes.width), _kernels(sizes)[0]

        def run(share: tuple[int, int]) -> None:
            kernel(inputs, weights, means.numpy(), aligned_zeros(walks * sizes.counts), *share)

        side_by_side(run, _shares(sides))
        return means[:, :width].unflatten(0, ends.shape)

    @staticmethod
    def backward(context: Any, pull: Tensor) -> tuple[Tensor, None, None, None]:
        sizes, width = context.sizes, pull.shape[-1]
        pulls = as_array(F.pad(pull.flatten(0, 1), (0, sizes.width - width)))
        kernel = _kernels(sizes)[1]

        def run(share: tuple[int, int]) -> np.ndarray:
            gradient = aligned_zeros((sizes.hops + sizes.counts + 1) * sizes.width)
            scratch = aligned_zeros(sizes.walks * sizes.counts), aligned_zeros(sizes.walks * LANES)
            kernel(context.inputs, pulls, gradient, *scratch, *share)
            return gradient

        gradient = np.sum(side_by_side(run, _shares(len(pulls))), axis=0)
        return torch.from_numpy(gradient).view(-1, sizes.width)[:, :width], None, None, None


def _shares(sides: int) -> list[tuple[int, int]]:
    threads = threads_for(sides // 2)
    return [(sides * at // threads, sides * (at + 1) // threads) for at in range(threads)]


@cache
def _kernels(sizes: Sizes) -> tuple[Kernel, Kernel]:
    bias = (sizes.hops + sizes.counts) * sizes.width

    def forward(
        inputs: Inputs, layer: Any, means: Any, saturated: Any, first: int, end: int
    ) -> None:
        for side in range(first, end):
            hops = inputs.hops[inputs.root[side]]
            _saturate(sizes, inputs.counts[side], saturated)
            for column in range(0, sizes.width, LANES):
                sums = repeated(0)
                for walk in range(sizes.walks):
                    code = load(layer, bias + column)
                    for at in range(sizes.hops + sizes.counts):
                        factor = _input(sizes, hops, saturated, walk, at)
                        code += load(layer, at * sizes.width + column) * factor
                    inputs.active[side, walk, column // LANES] = positive(code)
                    sums += only(code, positive(code))
                store(means[side], column, sums * repeated(1 / sizes.walks))

    def backward(
        inputs: Inputs, pulls: Any, gradient: Any, saturated: Any, passed: Any, first: int, end: int
    ) -> None:
        """Add to the layer's `gradient` from `pulls`, which is that of the means."""
        for side in range(first, end):
            hops = inputs.hops[inputs.root[side]]
            _saturate(sizes, inputs.counts[side], saturated)
            for column in range(0, sizes.width, LANES):
                pull, sums = load(pulls[side], column) * repeated(1 / sizes.walks), repeated(0)
                for walk in range(sizes.walks):
                    own = only(pull, inputs.active[side, walk, column // LANES])
                    store(passed, walk * LANES, own)
                    sums += own
                store(gradient, bias + column, load(gradient, bias + column) + sums)
                for at in range(sizes.hops + sizes.counts):
                    sums = load(gradient, at * sizes.width + column)
                    for walk in range(sizes.walks):
                        sums += load(passed, walk * LANES) * _input(
                            sizes, hops, saturated, walk, at
                        )
                    store(gradient, at * sizes.width + column, sums)

    return sized_kernel(forward, sizes), sized_kernel(backward, sizes)


@inlined
def _saturate(sizes: Sizes, counts: np.ndarray, saturated: np.ndarray) -> None:
    for at in range(sizes.walks * sizes.counts):
        saturated[at] = np.float32(1) / (np.float32(counts[at]) + np.float32(1))


@inlined
def _input(sizes: Sizes, hops: np.ndarray, saturated: np.ndarray, walk: int, at: int) -> Any:
    if at < sizes.hops:
        return repeated(hops[walk * sizes.hops + at])
    return repeated(saturated[walk * sizes.counts + at - sizes.hops])
