from functools import partial

import pytest
import torch

from distgraph.training.optimisers import OPTIMISERS

CLASSES = {
    "adam": partial(torch.optim.Adam, fused=True),
    "nadam": torch.optim.NAdam,
    "sgd": partial(torch.optim.SGD, momentum=0.9),
}


@pytest.mark.parametrize("name", OPTIMISERS)
def test_an_optimiser_has_the_steps_and_the_saved_state_of_torchs_class(name):
    torch.manual_seed(0)
    weights = torch.randn(50)
    expected, rates = weights.clone(), {"lr": 0.1, "weight_decay": 0.01}
    optimiser, reference = OPTIMISERS[name](weights), CLASSES[name]([expected], **rates)
    for gradient in torch.randn(5, 50):
        expected.grad = gradient.clone()
        reference.step()
        optimiser.descend(gradient, **rates)
    torch.testing.assert_close(weights, expected, atol=0, rtol=0)
    torch.testing.assert_close(optimiser.state, reference.state[expected], atol=0, rtol=0)
