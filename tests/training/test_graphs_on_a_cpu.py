"""The GPU's route, with stand-ins for CUDA's streams and graphs. test_gpu.py runs the real ones."""

from contextlib import nullcontext
from unittest.mock import MagicMock

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import distgraph
from distgraph.models.attention_in_place import AttendInPlace
from distgraph.models.walk_kernels import MeanCode
from distgraph.training import cuda_graphs
from distgraph.training.padding import Padding
from distgraph.training.parcels import Uploader
from graphs import SMALL, VARIANTS, file_of, losses_and_rows, random_events, scores_of, store_of
from inference_runs import assert_same_embeddings

NEEDS_THE_HOST = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}


class Graph(TorchDispatchMode):
    """Like CUDA's, it repeats the captured operations on the same tensors, and no Python."""

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        assert not NEEDS_THE_HOST & set(operation.tags), operation
        result = operation(*arguments, **options or {})
        self.operations.append((operation, arguments, options or {}, result))
        return result

    def capture_begin(self, *pool, **mode):
        self.operations = []
        self.__enter__()

    def capture_end(self):
        self.__exit__(None, None, None)

    @torch.no_grad()
    def replay(self):
        for operation, arguments, options, result in self.operations:
            fresh = operation(*arguments, **options)
            for kept, new in zip(tree_leaves(result), tree_leaves(fresh), strict=True):
                if kept is not None and kept.data_ptr() != new.data_ptr():
                    kept.copy_(new)


def take_the_gpus_route(patch):
    def route(model, device, *_):
        uploader = Uploader(Padding(2, 8), device)
        return uploader, cuda_graphs.GraphedComputation(model, device, bfloat16=False)

    empty = torch.empty
    patch.setattr(torch, "empty", lambda *size, pin_memory=False, **more: empty(*size, **more))
    patch.setattr(torch.Tensor, "record_stream", lambda *_: None)
    for name in ("Stream", "current_stream", "graph_pool_handle", "set_device"):
        patch.setattr(torch.cuda, name, lambda *_: MagicMock(device="cpu"))
    patch.setattr(torch.cuda, "stream", nullcontext)
    patch.setattr(torch.cuda, "CUDAGraph", Graph)
    for kernel in (AttendInPlace, MeanCode):
        patch.setattr(kernel, "takes", lambda *_: False)
    patch.setattr(cuda_graphs, "_MOST_GRAPHS", 2)
    patch.setattr("distgraph.training.engine._route", route)


@pytest.mark.parametrize("name", ["nef_tgn", "tgn", "jodie", "dyrep", "sum_with_features"])
def test_replayed_graphs_give_the_same_losses_rows_and_scores(tmp_path, monkeypatch, name):
    events = random_events(300, 40, instants=25)
    store = store_of(tmp_path, events, amount=range(300), type=["a", "b"] * 150)
    options = VARIANTS[name] | {"train.batch_size": 14, "train.optimizer": "sgd"}
    expected = losses_and_rows(store, options), scores_of(store, options, fit_on=50)
    take_the_gpus_route(monkeypatch)
    replayed = losses_and_rows(store, options), scores_of(store, options, fit_on=50)
    torch.testing.assert_close(replayed, expected, atol=1e-5, rtol=1e-4)


def test_replayed_graphs_answer_the_same_within_a_step(tmp_path, monkeypatch):
    data = {"path": file_of(tmp_path, random_events(300, 40))}
    distgraph.train(SMALL | {"train.max_steps": 1}, data=data, out=tmp_path / "run", quiet=True)
    run = distgraph.Run(tmp_path / "run")
    expected = run.embed(at=150)
    take_the_gpus_route(monkeypatch)
    monkeypatch.setattr("distgraph.inference.oracle._NODES_PER_QUESTION", 4)
    threaded = {"cluster.samplers": 1}  # samplers that take turns cannot feed an uploader
    assert_same_embeddings(run.embed(at=150, **threaded), expected)


def test_the_stand_in_refuses_a_model_that_a_graph_could_not_hold(tmp_path, monkeypatch):
    take_the_gpus_route(monkeypatch)
    with pytest.raises(AssertionError, match="unique"):
        losses_and_rows(store_of(tmp_path, random_events(50, 9)), VARIANTS["nef_tgn_paper"])
