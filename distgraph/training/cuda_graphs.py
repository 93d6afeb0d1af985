"""Runs a step's hundreds of small GPU kernels as one CUDA graph."""

from collections.abc import Hashable, Mapping
from typing import NamedTuple

import torch
from torch import Tensor

from distgraph.models.base import Model
from distgraph.training.computation import Computation, Computed
from distgraph.training.parcels import PackedParcel, Parcel

_MOST_GRAPHS = 32  # each keeps its inputs and outputs on the GPU


class _Graph(NamedTuple):
    """A graph reads and writes the same tensors each time."""

    kernels: torch.cuda.CUDAGraph
    data: Tensor
    rows: Mapping[str, Tensor]
    computed: Computed


class GraphedComputation(Computation):
    """Keeps a graph for each shape of padded plan. Exchanges stay outside: their sizes vary."""

    def __init__(self, model: Model, device: torch.device, bfloat16: bool) -> None:
        super().__init__(model, device, bfloat16)
        self._graphs: dict[Hashable, _Graph] = {}  # the latest used stands last
        self._stream, self._pool = torch.cuda.Stream(device), torch.cuda.graph_pool_handle()

    def _compute_padded(
        self, parcel: Parcel, rows: Mapping[str, Tensor], learning: bool
    ) -> Computed:
        assert isinstance(parcel, PackedParcel)
        # A new `Learner` moves the weights.
        addresses = tuple(weight.data_ptr() for weight in self._weights)
        key = learning, parcel.plan.scored, parcel.inputs.shapes, addresses
        graph = self._graphs.pop(key, None) or self._capture(parcel, rows, learning)
        self._graphs[key] = graph
        if len(self._graphs) > _MOST_GRAPHS:
            del self._graphs[next(iter(self._graphs))]

        graph.data.copy_(parcel.data[: parcel.inputs.size])
        for field, values in rows.items():
            graph.rows[field][: len(values)].copy_(values)
        graph.kernels.replay()
        return graph.computed

    def _capture(self, parcel: PackedParcel, rows: Mapping[str, Tensor], learning: bool) -> _Graph:
        data = parcel.data[: parcel.inputs.size].clone()
        plan, kernels = parcel.inputs.views(data), torch.cuda.CUDAGraph()
        rows, computing = parcel.padded(rows), torch.cuda.current_stream(self._device)
        self._stream.wait_stream(computing)
        with torch.cuda.stream(self._stream):
            self._compute(plan, rows, learning)  # libraries may not set themselves up in a capture
            # Not `torch.cuda.graph`, which would empty the allocators' caches each time. Other
            # threads go on uploading meanwhile.
            kernels.capture_begin(self._pool, capture_error_mode="thread_local")
            try:
                computed = self._compute(plan, rows, learning)
            finally:
                kernels.capture_end()
        computing.wait_stream(self._stream)
        return _Graph(kernels, data, rows, computed)
