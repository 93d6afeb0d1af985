"""torch's optimisers over one vector, through its functions.

Its classes import the compiler, which takes a second, and spend longer around a step than in it.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.optim.adam import adam
from torch.optim.nadam import nadam
from torch.optim.sgd import sgd

_USUAL: dict[str, Any] = {"beta1": 0.9, "beta2": 0.999, "eps": 1e-8}


class Optimiser(NamedTuple):
    state: dict[str, Tensor]  # under the names that torch's classes save
    descend: Callable[..., None]  # takes the gradient, `lr` and `weight_decay`


def _adam(weights: Tensor) -> Optimiser:
    mean, square, step = torch.zeros_like(weights), torch.zeros_like(weights), weights.new_zeros(())

    def descend(gradient: Tensor, **rates: Any) -> None:
        plain: dict[str, Any] = _USUAL | {"amsgrad": False, "maximize": False}
        adam([weights], [gradient], [mean], [square], [], [step], fused=True, **plain, **rates)

    return Optimiser({"exp_avg": mean, "exp_avg_sq": square, "step": step}, descend)


def _nadam(weights: Tensor) -> Optimiser:
    mean, square = torch.zeros_like(weights), torch.zeros_like(weights)
    product, step = torch.ones(()), torch.zeros(())

    def descend(gradient: Tensor, **rates: Any) -> None:
        usual: dict[str, Any] = _USUAL | {"momentum_decay": 0.004}
        nadam([weights], [gradient], [mean], [square], [product], [step], **usual, **rates)

    state = {"exp_avg": mean, "exp_avg_sq": square, "mu_product": product, "step": step}
    return Optimiser(state, descend)


def _sgd(weights: Tensor) -> Optimiser:
    momentum = torch.zeros_like(weights)

    def descend(gradient: Tensor, **rates: Any) -> None:
        plain: dict[str, Any] = {"dampening": 0, "nesterov": False, "maximize": False}
        sgd([weights], [gradient], [momentum], momentum=0.9, **plain, **rates)

    return Optimiser({"momentum_buffer": momentum}, descend)


OPTIMISERS = {"adam": _adam, "nadam": _nadam, "sgd": _sgd}
