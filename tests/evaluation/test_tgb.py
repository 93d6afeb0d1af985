import pickle
import shutil
import sys

import numpy as np
import pytest
import torch
from tgb.linkproppred.dataset import LinkPropPredDataset
from tgb.linkproppred.evaluate import Evaluator
from tgb.linkproppred.negative_generator import NegativeEdgeGenerator
from tgb.utils.info import DATA_URL_DICT
from torch_geometric.data import TemporalData

import distgraph
from distgraph.errors import DistgraphError
from distgraph.evaluation.boards import Scored
from distgraph.evaluation.protocols import draw_up
from distgraph.evaluation.tgb import TgbBoard, TgbCandidates
from distgraph.store import tgb_set
from distgraph.store.ingest import ingest
from graphs import SMALL, config_of, habitual_events, store_of

LAYOUTS = {
    "tgbl-wiki": (
        "user_id,item_id,timestamp,state_label,comma_separated_list_of_features",
        "{0},{1},{2}.0,0,0.5,-0.{0}",
    ),
    "tgbl-coin": ("time,src,dst,weight", "{2},0xa{0},0xa{1},8{0}.0"),
}


def load(name, folder):
    return LinkPropPredDataset(name, meta_dict={"dir_name": str(folder)}, download=False)


def generate(name, folder):
    """Write a set in TGB's format, with ties in time and py-tgb's own negatives."""
    header, row = LAYOUTS[name]
    rows = (row.format(src, dst, time // 3) for src, dst, time in habitual_events(900, nodes=60))
    (folder / f"{name}_edgelist_v2.csv").write_text("\n".join([header, *rows]))
    dataset = load(name, folder)
    src, dst, time = (torch.tensor(column) for column in columns(dataset))
    train, validation, test = (
        TemporalData(src=src[mask], dst=dst[mask], t=time[mask])
        for mask in (dataset.train_mask, dataset.val_mask, dataset.test_mask)
    )
    generator = NegativeEdgeGenerator(
        name, int(dst.min()), int(dst.max()), 10, "hist_rnd", historical_data=train
    )
    for split, events in (("val", validation), ("test", test)):
        generator.generate_negative_samples(events, split, str(folder))
        (folder / f"{name}_{split}_ns.pkl").rename(folder / f"{name}_{split}_ns_v2.pkl")
    return folder


def columns(dataset):
    return [dataset.full_data[key] for key in ("sources", "destinations", "timestamps")]


def edgebank_mrr(name, folder, split):
    """The plain reference, with nothing but py-tgb."""
    dataset, reciprocal = load(name, folder), []
    getattr(dataset, f"load_{split}_ns")()
    src, dst, time = columns(dataset)
    mask = getattr(dataset, f"{split}_mask")
    lists = dataset.negative_sampler.query_batch(src[mask], dst[mask], time[mask], split_mode=split)
    for event, negatives in zip(np.flatnonzero(mask), lists, strict=True):
        paid = dst[(src == src[event]) & (time < time[event])]
        scores = np.isin([dst[event], *negatives], paid).astype(float)
        question = {"y_pred_pos": scores[:1], "y_pred_neg": scores[1:], "eval_metric": ["mrr"]}
        reciprocal.append(Evaluator(name).eval(question)["mrr"])
    return {"mrr": pytest.approx(np.mean(reciprocal)), "events": len(reciprocal)}


@pytest.fixture(scope="module")
def sets(tmp_path_factory):
    return {name: generate(name, tmp_path_factory.mktemp(name)) for name in LAYOUTS}


def options(folder, name="tgbl-coin"):
    return {"data": name.replace("-", "_"), "data.path": folder, "protocol": "tgb"}


@pytest.fixture
def store(sets, tmp_path):
    return ingest(config_of(options(sets["tgbl-coin"])).data, tmp_path / "store")


@pytest.mark.parametrize("name", LAYOUTS)
def test_edgebank_scores_what_py_tgb_computes(sets, name, tmp_path):
    metrics = distgraph.train(options(sets[name], name), model="edgebank", out=tmp_path, quiet=True)
    assert metrics["validation"] == edgebank_mrr(name, sets[name], "val")
    assert metrics["test"] == metrics["baseline"] == edgebank_mrr(name, sets[name], "test")


def test_a_model_learns_to_rank_from_the_store_alone(store, tmp_path):
    given = SMALL | {"protocol": "tgb", "train.epochs": 3, "train.batch_size": 20}
    given |= {"train.learning_rate": 0.01, "train.averaging": 0, "cluster.device": "cpu"}
    metrics = distgraph.train(given, store=store.url, out=tmp_path / "run", quiet=True)
    assert metrics["test"]["mrr"] > 0.5  # chance gives 0.27


def test_negatives_do_not_travel_with_the_programme(store):
    programme = draw_up(store, config_of({"protocol": "tgb"}))
    assert len(pickle.dumps(programme)) < store.listed_negatives[1].nbytes


def test_a_trainer_with_an_empty_share_keeps_the_same_tallies(store):
    busy, idle, tallies = TgbBoard("test", "tgbl-coin"), TgbBoard("test", "tgbl-coin"), []
    for board, stop in ((busy, 900), (idle, 890)):
        pairs = TgbCandidates(store).draw(store.index, 890, stop, 0)
        board.add(Scored(pairs, -pairs.slot.astype(np.float32), None))
    alone = busy.summary(lambda tally: tallies.append(tally) or tally)
    assert alone["test"] == {"mrr": 1, "events": 10}
    assert idle.summary(lambda tally: tally + tallies.pop(0)) == alone


def test_without_a_path_the_set_comes_from_the_download_cache(sets, store, tmp_path, monkeypatch):
    cache = {DATA_URL_DICT["tgbl-coin"]: sets["tgbl-coin"]}
    monkeypatch.setattr(tgb_set, "downloaded", lambda url, progress: cache[url])
    assert ingest(config_of({"data": "tgbl_coin"}).data, store.url) == store


@pytest.mark.parametrize(
    ("damage", "said"),
    [
        (lambda file: file.unlink(), "tgbl-coin_test_ns_v2.pkl"),
        (lambda file: file.write_bytes(file.read_bytes()[:99]), "py-tgb cannot use"),
        (lambda file: file.write_bytes(pickle.dumps({})), "for other events"),
    ],
)
def test_damaged_negatives_are_refused(sets, store, tmp_path, damage, said):
    folder = shutil.copytree(sets["tgbl-coin"], tmp_path / "set")
    damage(folder / "tgbl-coin_test_ns_v2.pkl")
    data = config_of(options(folder)).data
    with pytest.raises(DistgraphError, match=said):
        ingest(data, tmp_path / "new")
    with pytest.raises(DistgraphError, match="does not match"):
        ingest(data, store.url)


def test_the_events_and_splits_of_a_set_cannot_be_changed(store):
    with pytest.raises(DistgraphError, match=r"data\.since"):
        config_of({"data": "tgbl_coin", "data.since": 5})
    with pytest.raises(DistgraphError, match=r"protocol\.test_share"):
        draw_up(store, config_of({"protocol": "tgb", "protocol.test_share": 0.3}))


def test_other_data_is_refused(tmp_path):
    with pytest.raises(DistgraphError, match="data=tgbl_wiki"):
        draw_up(store_of(tmp_path, habitual_events(50)), config_of({"protocol": "tgb"}))


def test_a_missing_py_tgb_names_its_install_command(sets, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "tgb", None)
    with pytest.raises(DistgraphError, match=r"pip install py-tgb"):
        ingest(config_of(options(sets["tgbl-coin"])).data, tmp_path / "store")
