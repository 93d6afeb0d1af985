"""A linear layer for models whose steps never have the same shape twice."""

from typing import Any

import torch
from torch import Tensor, nn

from distgraph.models.onednn import onednn_pays, onednn_products

_FEWEST_PRODUCTS = 3_000_000  # of two numbers; for fewer, Python's share outweighs the gain
_LEADING_BITS = 4


class Linear(nn.Linear):
    """oneDNN prepares a kernel for each shape. So it gets a round number of rows, and MKL the rest.

    Where oneDNN gains nothing, this is torch's own layer.
    """

    def forward(self, rows: Tensor) -> Tensor:
        return linear(rows, self.weight, self.bias)


def linear(rows: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    large = rows.ndim == 2 and len(rows) * weight.numel() >= _FEWEST_PRODUCTS
    if large and rows.is_cpu and not torch.is_autocast_enabled("cpu") and onednn_pays():
        return _InTwoParts.apply(rows, weight, bias)
    return nn.functional.linear(rows, weight, bias)


class _InTwoParts(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, rows: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        context.save_for_backward(rows, weight)
        product = _product(rows, weight.T)
        return product if bias is None else product.add_(bias)

    @staticmethod
    def backward(context: Any, pull: Tensor) -> tuple[Tensor | None, Tensor, Tensor | None]:
        (rows, weight), (for_rows, _, for_bias) = context.saved_tensors, context.needs_input_grad
        cut = _rounded_down(len(rows))
        with onednn_products():
            of_weight = pull[:cut].T @ rows[:cut]
        of_weight.addmm_(pull[cut:].T, rows[cut:])
        of_rows = _product(pull, weight) if for_rows else None
        return of_rows, of_weight, pull.sum(0) if for_bias else None


def _product(rows: Tensor, matrix: Tensor) -> Tensor:
    cut, product = _rounded_down(len(rows)), rows.new_empty(len(rows), matrix.shape[1])
    with onednn_products():
        torch.mm(rows[:cut], matrix, out=product[:cut])
    torch.mm(rows[cut:], matrix, out=product[cut:])
    return product


def _rounded_down(count: int) -> int:
    dropped = max(0, count.bit_length() - _LEADING_BITS)
    return count >> dropped << dropped
