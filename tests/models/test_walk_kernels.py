import pytest
import torch

from distgraph.cluster.local import torch_threads
from distgraph.models.walk_kernels import MeanCode
from graphs import VARIANTS, losses_and_rows, random_events, scores_of, store_of


def inputs(pairs, walks, width):
    torch.manual_seed(0)
    layer, hops = torch.randn(3 + 8 + 1, width, requires_grad=True), torch.randn(9, walks, 3)
    counts = torch.randint(256, (pairs, 2, walks, 8), dtype=torch.uint8) // 40 * 40
    return layer, hops, counts, torch.randint(9, (pairs, 2), dtype=torch.int32)


def plainly(layer, hops, counts, ends):
    walks = torch.cat([hops[ends], 1 / (counts + 1.0)], dim=-1)
    return (walks @ layer[:-1] + layer[-1]).relu().mean(2)


@pytest.mark.parametrize(("pairs", "threads"), [(0, 1), (7, 1), (1501, 2)])
@pytest.mark.parametrize(("walks", "width"), [(1, 5), (3, 40)])
def test_the_mean_code_equals_the_plain_form_and_its_gradient(pairs, threads, walks, width):
    given = inputs(pairs, walks, width)
    expected = plainly(*given)
    with torch_threads(threads):
        means, pull = MeanCode.apply(*given), torch.randn_like(expected)
        gradients = [torch.autograd.grad(result, given[0], pull) for result in (means, expected)]
    torch.testing.assert_close(means, expected)
    torch.testing.assert_close(*gradients, atol=1e-3, rtol=1e-4)


def test_a_weight_that_is_no_number_shows_in_the_mean_code():
    layer, *rest = inputs(7, 3, 40)
    layer.data[4, 17] = torch.nan
    assert MeanCode.apply(layer, *rest).isnan().sum((0, 1)).tolist() == [0] * 17 + [14] + [0] * 22


@pytest.mark.parametrize("name", ["nef_tgn", "sum_with_features"])
def test_the_kernels_change_no_loss_row_or_score(tmp_path, monkeypatch, name):
    store = store_of(tmp_path, random_events(200, 30), amount=range(200), type=["a", "b"] * 100)
    options = VARIANTS[name] | {"train.batch_size": 20, "train.optimizer": "sgd"}
    fast = losses_and_rows(store, options), scores_of(store, options, fit_on=50)
    monkeypatch.setattr(MeanCode, "takes", lambda *_: False)
    plain = losses_and_rows(store, options), scores_of(store, options, fit_on=50)
    torch.testing.assert_close(fast, plain, atol=1e-5, rtol=1e-4)
