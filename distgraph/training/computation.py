"""What a step computes from its plan and rows: the model's output, and in training gradients."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import torch
from torch import Tensor

from distgraph.errors import DistgraphError
from distgraph.models.base import LateRows, Model, Output
from distgraph.models.layers import link_loss
from distgraph.models.onednn import fastest_products
from distgraph.sampling.plan import Plan
from distgraph.training.padding import unpadded
from distgraph.training.parcels import Parcel, TensorPlan


class Computed(NamedTuple):
    output: Output
    gradients: Tensor | None  # of the summed loss, as one vector that ends with that loss


class Computation:
    """It changes neither the weights nor the memory."""

    def __init__(
        self, model: Model, device: torch.device, bfloat16: bool, helped: bool = False
    ) -> None:
        """The backward pass seldom needs the GIL, so a helper can make `LateRows` meanwhile."""
        self._model, self._device, self._bfloat16 = model, device, bfloat16
        self._helper = _new_helper() if helped else None
        self._weights = [weight for weight in model.parameters() if weight.requires_grad]

    def __call__(self, parcel: Parcel, rows: Mapping[str, Tensor], learning: bool) -> Computed:
        if parcel.padding is None:
            return self._compute(parcel.tensors(), rows, learning)
        assert isinstance(parcel.plan, Plan)
        output, gradients = self._compute_padded(parcel, rows, learning)
        return Computed(unpadded(output, parcel.plan), gradients)

    def _compute_padded(
        self, parcel: Parcel, rows: Mapping[str, Tensor], learning: bool
    ) -> Computed:
        with fastest_products():
            return self._compute(parcel.tensors(), parcel.padded(rows), learning)

    def _compute(self, plan: TensorPlan, rows: Mapping[str, Tensor], learning: bool) -> Computed:
        if self._model.training != learning:
            self._model.train(learning)
        with torch.set_grad_enabled(learning), self._precision():
            logits, embeddings, new_rows, extra_loss = self._model(plan, rows)
            if plan.scored and logits is None:
                raise DistgraphError("The model returned no logits for a plan with `scored` set.")
            loss = link_loss(logits, plan.pairs) + extra_loss if learning else None
        if loss is None:
            output = Output(_float(logits), _float(embeddings), self._as_stored(new_rows))
            return Computed(output, None)
        if self._helper and isinstance(new_rows, LateRows):
            made, gradients = self._helper.submit(self._as_stored, new_rows), self._gradients(loss)
            return Computed(Output(rows=made.result()), gradients)
        return Computed(Output(rows=self._as_stored(new_rows)), self._gradients(loss))

    def _gradients(self, loss: Tensor) -> Tensor:
        gradients = torch.autograd.grad(loss, self._weights, materialize_grads=True)
        return torch.cat([gradient.reshape(-1) for gradient in (*gradients, loss.detach())])

    def _as_stored(self, rows: Mapping[str, Tensor]) -> dict[str, Tensor]:
        with self._precision():
            return {field: values.detach().float() for field, values in rows.items()}

    def _precision(self) -> torch.autocast:
        # A captured graph cannot use autocast's cache.
        return torch.autocast(self._device.type, torch.bfloat16, self._bfloat16, False)


def _new_helper() -> ThreadPoolExecutor:
    """It takes as many threads as this one. Left alone, it would start with every core."""
    return ThreadPoolExecutor(1, "rows", torch.set_num_threads, (torch.get_num_threads(),))


def _float(values: Tensor | None) -> Tensor | None:
    return None if values is None else values.float()
