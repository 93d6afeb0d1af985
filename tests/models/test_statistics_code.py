from types import SimpleNamespace

import pytest
import torch
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from distgraph.models.layers import mlp
from distgraph.models.statistics_code import StatisticsCode
from distgraph.sampling.plan import Statistics

ROWS = 5000


@pytest.fixture
def code():
    torch.manual_seed(0)
    return StatisticsCode(3, 4, 8, SimpleNamespace(shortest_age=1, longest_age=1000))


@pytest.fixture
def statistics(code):
    """Some ages are none, and some lie beyond the table's last row."""
    ages = (torch.rand(ROWS, 4) * 10).exp() * (torch.rand(ROWS, 4) > 0.2)
    return Statistics(torch.rand(ROWS, 3), ages)


def outcome(compute, inputs):
    with FlopCounterMode(display=False) as counter:
        values = compute()
    return (values, *torch.autograd.grad(values.square().mean(), inputs)), counter.get_total_flops()


@pytest.mark.parametrize("new_layers", [lambda n: nn.Linear(n, 1), lambda n: mlp(n, 7, 2)])
@pytest.mark.parametrize("widths", [(), (5, 2)])
def test_many_rows_give_the_same_values_and_gradients_for_less_work(
    code, statistics, new_layers, widths
):
    before = [torch.randn(ROWS, width, requires_grad=True) for width in widths]
    layers = new_layers(sum(widths) + code.width)
    inputs = [*layers.parameters(), *before]
    expected, all_work = outcome(lambda: layers(code(statistics, *before)), inputs)
    actual, work = outcome(lambda: code.through(layers, statistics, *before), inputs)
    torch.testing.assert_close(actual, expected)
    assert work < 0.6 * all_work


def test_layers_that_do_not_start_with_a_linear_one_get_the_codes(code, statistics):
    assert torch.equal(code.through(nn.Tanh(), statistics), code(statistics).tanh())


def test_many_rows_can_be_computed_in_bfloat16(code, statistics):
    layer = nn.Linear(code.width, 6)
    statistics.ages[:, 0] = 5  # so that one row of the table takes a long sum
    expected, _ = outcome(lambda: layer(code(statistics)), [layer.weight])
    rounded = torch.autocast("cpu", torch.bfloat16)(lambda: code.through(layer, statistics).float())
    actual, _ = outcome(rounded, [layer.weight])
    torch.testing.assert_close(actual, expected, atol=0.02, rtol=0.02)
