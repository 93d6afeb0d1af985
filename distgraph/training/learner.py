"""The weights of a model, and how all trainers move them together."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from distgraph.config.run import TrainOptions
from distgraph.memory.group import Group


class Learner:
    """Adam over one flat vector that the parameters are views of.

    A step then takes one all-reduce and one optimiser call, however many tensors the model has.
    """

    def __init__(self, model: nn.Module, options: TrainOptions, group: Group) -> None:
        self._group, self._averaging = group, options.averaging
        self._parameters = [weight for weight in model.parameters() if weight.requires_grad]
        self.weights = parameters_to_vector(self._parameters).detach()
        vector_to_parameters(self.weights, self._parameters)
        # The remedy that cuDNN suggests would part an LSTM from the vector that Adam updates.
        warnings.filterwarnings("ignore", "RNN module weights are not part of single contiguous")
        self.average = self.weights.clone()
        self.steps = 0
        self._adam = torch.optim.Adam([self.weights], options.learning_rate, fused=True)

    def step(self, loss: Tensor) -> Tensor:
        """Descend on the sum of all trainers' losses, and return that sum."""
        gradients = torch.autograd.grad(loss, self._parameters, materialize_grads=True)
        flat = [gradient.reshape(-1) for gradient in (*gradients, loss.detach())]
        summed = self._group.sum_(torch.cat(flat))
        self.weights.grad = summed[:-1]
        self._adam.step()
        self.steps += 1
        # Until the average has enough behind it, it would only remember the random start.
        self.average.lerp_(self.weights, 1 - min(self._averaging, self.steps / (self.steps + 9)))
        return summed[-1].clone()

    @contextmanager
    def averaged(self) -> Iterator[None]:
        """Lend the model its averaged weights."""
        own = self.weights.clone()
        self.weights.copy_(self.average)
        yield
        self.weights.copy_(own)

    def state(self) -> dict[str, Tensor]:
        return {"weights": self.weights, "average": self.average, **self._adam.state[self.weights]}

    def restore(self, state: dict[str, Tensor], steps: int) -> None:
        adam = {name: tensor.to(self.weights.device) for name, tensor in state.items()}
        self.weights.copy_(adam.pop("weights"))
        self.average.copy_(adam.pop("average"))
        self._adam.state[self.weights] = adam
        self.steps = steps
