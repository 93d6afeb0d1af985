import pytest
import torch
import torch.nn.functional as F

from distgraph.models import linear as module


@pytest.mark.parametrize("count", [0, 9, 1024, 1157])
@pytest.mark.parametrize(("biased", "rows_learn"), [(True, True), (False, False)])
def test_a_product_in_two_parts_equals_torchs_and_its_gradients(
    monkeypatch, count, biased, rows_learn
):
    monkeypatch.setattr(module, "_FEWEST_PRODUCTS", 0)
    if not module.onednn_pays():
        monkeypatch.setattr(module, "onednn_pays", lambda: True)
        monkeypatch.setattr(module, "onednn_products", torch.no_grad)
    torch.manual_seed(0)
    rows = torch.randn(count, 50, requires_grad=rows_learn)
    weight, bias = torch.randn(24, 80, requires_grad=True), torch.randn(24, requires_grad=True)
    given = rows[:, 10:], weight[:, :40], bias if biased else None
    results = module.linear(*given), F.linear(*given)
    learning, pull = [weight, *[rows] * rows_learn, *[bias] * biased], torch.randn(count, 24)
    gradients = [torch.autograd.grad(one, learning, pull, retain_graph=True) for one in results]
    assert "InTwoParts" in type(results[0].grad_fn).__name__
    torch.testing.assert_close(*results, atol=1e-4, rtol=1e-4)
    torch.testing.assert_close(*gradients, atol=1e-3, rtol=1e-4)
