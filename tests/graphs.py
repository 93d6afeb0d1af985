"""Small event streams, and short ways to run a model on them. An event is (src, dst, time)."""

import itertools
import tempfile
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import torch
from hypothesis import strategies as st

from distgraph.cluster.local import local_engine
from distgraph.config.compose import compose
from distgraph.config.run import RunConfig
from distgraph.evaluation.draft import Draft
from distgraph.evaluation.programme import Exam
from distgraph.evaluation.protocols import draw_up
from distgraph.progress import SILENT
from distgraph.sampling.candidates import Candidates, ListedCandidates, Positives
from distgraph.sampling.search import pasts_of
from distgraph.store.index import TemporalIndex
from distgraph.store.index_builder import EventBatch, build_index
from distgraph.store.ingest import ingest
from distgraph.store.options import DataOptions
from distgraph.training.learner import Learner
from distgraph.training.parcels import Parcel

SMALL = {"model.width": 16, "model.time_width": 8, "model.nef.width": 8, "model.nef.walks": 4}

# Between them, these use every value of every switch.
VARIANTS = {
    "tgn": {"model": "tgn"},
    "nef_tgn": {"model": "nef_tgn"},
    "nef_tgn_paper": {"model": "nef_tgn_paper", "model.nef.decay": 0.01},
    "jodie": {"model": "jodie"},
    "dyrep": {"model": "dyrep"},
    "mean_lstm_two_hops": {
        "model": "nef_tgn_paper",
        "model.aggregator": "mean",
        "model.updater": "lstm",
        "model.message": "mlp",
        "model.layers": 2,
        "model.neighbours": 3,
        "model.random_start": True,
        "model.nef.encoder": "mean",
        "model.nef.pooling": "attention",
        "model.nef.hops": 2,
        "model.nef.decay": None,
    },
    "sum_with_features": {"model": "nef_tgn", "model.embedding": "sum", "model.nef.features": True},
}

_ROLAND = {"model": "roland", "model.snapshot": 10, "model.layers": 2, "model.neighbours": 4}
_PAPER = {"model": "roland_paper", "model.snapshot": 10, "train.snapshot_steps": 3}
ROLANDS = {
    "roland": _ROLAND,
    "roland_paper": _PAPER,
    "roland_paper_normed": _PAPER
    | {"model.roland.norm": "batch", "model.roland.reads_receiver": True},
    **{
        f"roland_{updater}": _ROLAND | {"model.updater": updater, "model.statistics": False}
        for updater in ("moving_average", "ema", "mlp", "lstm", "attention")
    },
    **{
        f"roland_{layer}": _ROLAND | {"model.roland.layer": layer, "model.statistics": False}
        for layer in ("GCNConv", "SAGEConv", "GATConv")
    },
}

# Few nodes and few times, so that repeats, ties and self-transfers are common.
streams = st.lists(
    st.tuples(st.integers(0, 5), st.integers(0, 5), st.integers(0, 12)), min_size=1, max_size=40
).map(lambda events: sorted(events, key=lambda event: event[2]))

_numbers = itertools.count()


def random_events(count, nodes, seed=0, instants=None):
    generator = np.random.default_rng(seed)
    time = np.sort(generator.integers(instants, size=count)) if instants else np.arange(count)
    return list(
        zip(*generator.integers(nodes, size=(2, count)).tolist(), time.tolist(), strict=True)
    )


def habitual_events(count, nodes=60, seed=0):
    """Each node pays the next two, so there is something to learn."""
    generator = np.random.default_rng(seed)
    src = generator.integers(nodes, size=count)
    dst = (src + generator.integers(1, 3, size=count)) % nodes
    return list(zip(src.tolist(), dst.tolist(), range(count), strict=True))


def index_of(events, nodes=6, numbers=None):
    src, dst, time = np.array(events, np.int64).T
    numbers = np.empty((len(events), 0)) if numbers is None else np.array(numbers, float)[:, None]
    batch = EventBatch(src, dst, time, numbers, np.empty((len(events), 0), np.int32))
    with tempfile.TemporaryDirectory() as folder:
        build_index(
            Path(folder), [batch], events=len(events), nodes=nodes, numbers=numbers.shape[1]
        )
        return TemporalIndex.open(Path(folder))


def history_of(events, node, before):
    """The plain reference: (neighbour, time, event) of each earlier event, oldest first."""
    return [
        (dst if src == node else src, time, number)
        for number, (src, dst, time) in enumerate(events)
        if node in (src, dst) and time < before
    ]


def file_of(folder, events, **columns):
    path = folder / f"events-{next(_numbers)}.parquet"
    src, dst, time = zip(*events, strict=True)
    pq.write_table(pa.table({"src": src, "dst": dst, "time": time, **columns}), path)
    return path


def store_of(folder, events, data=None, **columns):
    path = file_of(folder, events, **columns)
    return ingest(DataOptions(path=path, **data or {}), path.with_suffix(".store"))


def config_of(options=None):
    return compose(RunConfig, "train", SMALL | {"cluster.device": "cpu"} | (options or {}))


@contextmanager
def engine_of(store, options=None):
    config = config_of(options)
    with local_engine(config, draw_up(store, config), SILENT) as engine:
        yield engine


def plans_of(engine, part):
    return (Parcel(parcel.plan).tensors() for parcel in engine.feed.parcels(part))


class Recorder:
    """A scoreboard that keeps all it is given."""

    def __init__(self):
        self.scored = []

    def add(self, scored):
        self.scored.append(scored)

    def summary(self, total):
        return {}


def scores_of(store, options=None, fit_on=1, pairs=None):
    """Score every event, or the (event, slot, src, dst) `pairs`, under the seed's first weights.

    Scalers are fitted on the first `fit_on` events.
    """
    config, recorder = config_of(options), Recorder()
    draft = Draft(store, config, (fit_on, fit_on))
    draft.add_stream("all")
    parts = [
        draft.part(
            "all",
            split,
            Positives() if pairs is None else ListedCandidates(Candidates(*np.array(pairs).T)),
        )
        for split in ("train", "test")
    ]
    programme = draft.finish("all", Exam(parts[0]), [], {"protocol": {}})
    with local_engine(config, programme, SILENT) as engine:
        engine.replay([Exam(part, lambda: recorder) for part in parts], "")
    return np.concatenate([scored.logits for scored in recorder.scored])


def all_rows(table, field):
    return table.read(field, torch.arange(table.rows, device=table.device), 2**62).cpu()


def losses_and_rows(store, options):
    """Of one pass over the training events."""
    with engine_of(store, options) as engine:
        learner = Learner(engine.model, engine.config.train, engine.group)
        steps = engine.train(engine.programme.training._replace(epoch=1), learner, None)
        losses, table = torch.stack([loss for loss, _ in steps]).cpu(), engine.memory.table
        return losses, {field: all_rows(table, field) for field in table.widths}


def pasts_in(index, nodes, times):
    return pasts_of(index.histories, np.array(nodes), np.array(times))
