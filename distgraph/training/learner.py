"""The weights of a model, and how all trainers move them together."""

import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from torch import Tensor, nn
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from distgraph.config.run import TrainOptions
from distgraph.memory.group import Group
from distgraph.training.optimisers import OPTIMISERS


class Learner:
    """An optimiser over one flat vector that the parameters are views of.

    A step then takes one all-reduce and one optimiser call, however many tensors the model has.
    Batch norm's statistics end the vector, so whatever copies or averages weights covers them.
    """

    def __init__(self, model: nn.Module, options: TrainOptions, group: Group) -> None:
        self._group, self._options = group, options
        parameters = [weight for weight in model.parameters() if weight.requires_grad]
        statistics = [buffer for name, buffer in model.named_buffers() if ".running_" in name]
        self.weights = parameters_to_vector(parameters + statistics).detach()
        vector_to_parameters(self.weights, parameters + statistics)
        self.trained = self.weights[: sum(weight.numel() for weight in parameters)]
        # The remedy that cuDNN suggests would part an LSTM from the vector that is updated.
        warnings.filterwarnings("ignore", "RNN module weights are not part of single contiguous")
        self.average = self.weights.clone()
        self.steps = 0
        self.restart()

    def restart(self, decay_over: int | None = None) -> None:
        """Take a fresh optimiser, whose rate falls to zero along a cosine of so many steps."""
        self._restarted, self._decay_over = self.steps, decay_over
        self._optimiser = OPTIMISERS[self._options.optimizer](self.trained)

    def step(self, gradients: Tensor, pairs: int) -> Tensor:
        """Descend on the mean loss of all trainers' `pairs`, and return it.

        `gradients` is as in `Computed`, and is overwritten.
        """
        mean = self._group.sum_(gradients.mul_(1 / max(1, pairs)))
        rate = self._options.learning_rate
        if self._decay_over:
            rate *= (1 + math.cos(math.pi * (self.steps - self._restarted) / self._decay_over)) / 2
        self._optimiser.descend(mean[:-1], lr=rate, weight_decay=self._options.weight_decay)
        self.steps += 1
        # Until the average has enough behind it, it would only remember the random start.
        decay = min(self._options.averaging, self.steps / (self.steps + 9))
        self.average.lerp_(self.weights, 1 - decay)
        return mean[-1].clone()

    def load(self, weights: Tensor) -> None:
        self.weights.copy_(weights)
        self.average.copy_(weights)

    @contextmanager
    def averaged(self) -> Iterator[None]:
        """Lend the model its averaged weights."""
        own = self.weights.clone()
        self.weights.copy_(self.average)
        yield
        self.weights.copy_(own)

    def state(self) -> dict[str, Tensor]:
        return {"weights": self.weights, "average": self.average, **self._optimiser.state}

    def restore(self, state: dict[str, Tensor], steps: int) -> None:
        own = self.state()
        for name, saved in state.items():
            own[name].copy_(saved)
        self.steps = steps
