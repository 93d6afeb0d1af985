import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sklearn.metrics import roc_auc_score

import distgraph
from distgraph.evaluation.node_labels import class_metrics
from graphs import SMALL, file_of, random_events

EVENTS = random_events(4000, 200)


def train(tmp_path, labels, **options):
    """Each node's one feature is its number modulo 3."""
    table = tmp_path / "accounts.parquet"
    pq.write_table(pa.table({"id": range(200), "size": [n % 3 for n in range(200)]}), table)
    data = {"path": file_of(tmp_path, EVENTS, status=labels), "label": "status"}
    data |= {"node_table": table, "node_id": "id", "node_features": "size"}
    base = SMALL | {"train.epochs": 1}
    return distgraph.train(base, data=data, out=tmp_path / "run", quiet=True, **options)


@pytest.mark.parametrize("classes", [2, 3])
def test_a_class_that_follows_a_node_feature_is_learnt(tmp_path, classes):
    labels = [
        None if time % 5 == 0 else "abc"[min(src % 3, classes - 1)] for src, _, time in EVENTS
    ]
    metrics = train(tmp_path, labels)["test_labels"]
    assert metrics["events"] == 320
    assert metrics["auc"] > 0.9


def test_hidden_nodes_are_classified_too(tmp_path):
    masks = {"inductive": True, "node_mask": 0.3, "edge_mask": 0}
    options = {"protocol": "paper", "seeds": 1} | {f"protocol.{k}": v for k, v in masks.items()}
    metrics = train(tmp_path, [src % 3 == 0 for src, _, _ in EVENTS], **options)
    assert 50 < metrics["test_labels_new_nodes"]["events"] < 200
    assert metrics["test_labels_new_nodes"]["auc"] > 0.8


def test_random_labels_are_not_learnt(tmp_path):
    metrics = train(tmp_path, np.random.default_rng(1).integers(2, size=len(EVENTS)))
    assert metrics["test_labels"]["auc"] == pytest.approx(0.5, abs=0.09)


def test_one_class_in_training_is_undefined(tmp_path):
    metrics = train(tmp_path, [time > 3900 for *_, time in EVENTS])["test_labels"]
    assert metrics["auc"] is None
    assert "fewer than two classes" in metrics["undefined"]


def test_multi_class_auc_matches_scikit_learn():
    generator = np.random.default_rng(0)
    chances, labels = generator.dirichlet([1, 1, 1], 50), generator.integers(3, size=50)
    expected = roc_auc_score(labels, chances, multi_class="ovr")
    assert class_metrics(chances, labels)["auc"] == pytest.approx(expected)


def test_a_model_without_embeddings_leaves_labels_undefined(tmp_path):
    metrics = train(tmp_path, [src % 2 for src, _, _ in EVENTS], model="edgebank")
    assert metrics["test_labels"]["undefined"] == "the model has no embeddings"
    assert metrics["test"] == metrics["baseline"]
