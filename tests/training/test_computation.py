import threading

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from distgraph.cluster import local
from distgraph.cluster.cores import Threads
from distgraph.models.nef_tgn import NefTgn
from distgraph.models.onednn import onednn_pays, onednn_products
from distgraph.training.padding import FOR_CPU, FOR_GPU
from distgraph.training.parcels import PackedParcel, Parcel
from graphs import ROLANDS, engine_of, losses_and_rows, random_events, scores_of, store_of


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    folder, events = tmp_path_factory.mktemp("store"), random_events(200, 30, instants=25)
    return store_of(folder, events, amount=range(200), type=["a", "b"] * 100)


@given(st.integers(0, 10**7), st.sampled_from([FOR_CPU, FOR_GPU]))
def test_padding_adds_a_bounded_share_and_leaves_a_padded_length_alone(rows, padding):
    length = padding.length(rows)
    assert (
        max(rows, 1)
        <= length
        <= rows + max(padding.least_unit, rows / padding.lengths_per_doubling)
    )
    assert padding.length(length) == length


def test_padding_changes_no_loss_row_or_score(store, variant, monkeypatch):
    def results(padded):
        monkeypatch.setattr("distgraph.training.engine.onednn_pays", lambda: padded)
        options = variant | {"train.batch_size": 20, "train.optimizer": "sgd"}
        return losses_and_rows(store, options), scores_of(store, options, fit_on=50)

    torch.testing.assert_close(results(True), results(False), atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize(("threads", "precision"), [(1, 32), (2, 32), (1, 16)])
def test_rows_made_beside_the_gradients_are_the_same_bits(store, monkeypatch, threads, precision):
    makers, make = [], NefTgn._new_rows

    def noting_the_thread(*arguments):
        makers[-1].add((threading.current_thread() is main, torch.get_num_threads()))
        return make(*arguments)

    def results(helped):
        makers.append(set())
        monkeypatch.setattr(local, "trainer_threads", lambda *_: Threads(threads, helped))
        return losses_and_rows(store, {"train.batch_size": 20, "train.precision": precision})

    main = threading.current_thread()
    monkeypatch.setattr(NefTgn, "_new_rows", noting_the_thread)
    torch.testing.assert_close(results(True), results(False), atol=0, rtol=0)
    assert makers == [{(False, threads)}, {(True, threads)}]


@pytest.mark.parametrize(("model", "padding"), [("nef_tgn", FOR_CPU), ("roland", None)])
def test_a_packed_plan_holds_the_same_tensors(store, model, padding):
    def arrays(part):
        found = []
        if isinstance(part, torch.Tensor):
            return [part]
        for child in part.values() if isinstance(part, dict) else part:
            found += arrays(child) if isinstance(child, tuple | list | dict | torch.Tensor) else []
        return found

    with engine_of(store, ROLANDS.get(model, {}) | {"protocol": "holdout"}) as engine:
        *_, last = engine.feed.parcels(engine.programme.training._replace(epoch=1))
    packed = PackedParcel(last.plan, padding)
    packed.data = torch.zeros(packed.size, dtype=torch.uint8)
    packed.write(packed.data.numpy())
    unpacked, expected = packed.tensors(), Parcel(last.plan, padding).tensors()
    assert unpacked.pairs.weight.sum() == len(last.plan.pairs.label) > 0
    bare = [plan._replace(exchange=None, pairs=plan.pairs[:-1]) for plan in (unpacked, expected)]
    torch.testing.assert_close(*map(arrays, bare), atol=0, rtol=0)


@pytest.mark.parametrize("model", ["nef_tgn", "tgn", "jodie", "dyrep"])
def test_bfloat16_is_near_full_precision_but_not_the_same(store, model):
    options = {"model": model, "train.batch_size": 20, "train.optimizer": "sgd"}
    (full, _), (half, _) = (
        losses_and_rows(store, options | {"train.precision": b}) for b in (32, 16)
    )
    assert 0 < (full - half).abs().max() < 0.05


@pytest.mark.skipif(not onednn_pays(), reason="this CPU multiplies through MKL")
@pytest.mark.parametrize("shape", [(16, 8, 8), (576, 100, 100), (100, 6000, 300)])
def test_onednn_multiplies_in_full_precision(shape):
    generator = np.random.default_rng(0)
    left, right = (generator.standard_normal(size, np.float32) for size in (shape[:2], shape[1:]))
    with onednn_products():
        product = torch.from_numpy(left) @ torch.from_numpy(right)
    np.testing.assert_allclose(product, left.astype(float) @ right, atol=1e-5 * shape[1] ** 0.5)
    assert torch.backends.mkldnn.matmul.fp32_precision != "bf16"
