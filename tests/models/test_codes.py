import pytest
import torch
import torch.nn.functional as F

from distgraph.models.attention import attend
from distgraph.models.attention_in_place import AttendInPlace
from distgraph.models.codes import EdgeCode
from distgraph.models.layers import Lookup, joined
from distgraph.sampling.plan import Edges
from distgraph.sampling.scales import Scales

WIDTHS = [(), (1,), (49,), (3, 0, 20), (2, 64, 1, 5, 7)]


def edges_and_code(widths):
    """Also returns what the edges' code should be. Some categories are blank."""
    torch.manual_seed(0)
    categories = torch.zeros(30, 4, len(widths), dtype=torch.int16)
    expected = [values := torch.randn(30, 4, 3)]
    for column, width in enumerate(widths):
        value = torch.randint(width + 1, (30, 4))
        categories[..., column] = (value + sum(widths[:column])) * (value > 0)
        expected.append(F.one_hot(value, width + 1)[..., 1:])
    scales = Scales.model_construct(vocabularies=[list(range(width)) for width in widths])
    edges = Edges(torch.rand(30, 4) < 0.8, torch.ones(30, 4), values, categories)
    return edges, EdgeCode(scales), torch.cat(expected, dim=-1)


@pytest.mark.parametrize("widths", WIDTHS)
def test_each_category_has_its_own_one_hot_columns(widths):
    edges, code, expected = edges_and_code(widths)
    assert torch.equal(code(edges), expected)
    assert torch.equal(joined(code.parts(edges)), expected)


@pytest.mark.parametrize("widths", [(0,), (1, 0, 20), (2, 64, 1, 5, 7)])
@pytest.mark.parametrize("after", [0, 1])
def test_attention_reads_one_hot_columns_in_place(widths, after):
    edges, code, expected = edges_and_code(widths)
    more = [torch.randn(30, 4, 2)] * after
    keys, row = torch.cat([expected, *more], dim=-1), torch.randint(9, (30,), dtype=torch.int32)
    query = torch.randn(2, 9, keys.shape[-1], requires_grad=True)
    found = AttendInPlace.of(query, row, [*code.parts(edges), *map(Lookup, more)], edges.real)
    plain, pull = attend(query[:, row], keys, edges.real), torch.randn_like(found)
    torch.testing.assert_close(found, plain)
    torch.testing.assert_close(*(torch.autograd.grad(one, query, pull) for one in (found, plain)))
