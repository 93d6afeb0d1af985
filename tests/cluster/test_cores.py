import pytest

from distgraph.cluster.cores import Threads, trainer_threads
from distgraph.config.compose import compose
from distgraph.config.run import RunConfig
from distgraph.evaluation.protocols import draw_up
from graphs import random_events, store_of

TWO_ON_RAY = {"cluster": "ray", "cluster.trainers": 2}


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return store_of(tmp_path_factory.mktemp("store"), random_events(300, 30))


@pytest.mark.parametrize(
    ("options", "machine", "expected"),
    [
        ({}, 1, Threads(1, helped=False)),
        ({}, 2, Threads(1, helped=True)),
        ({}, 64, Threads(1, helped=True)),
        ({"model": "tgn"}, 64, Threads(2, helped=True)),
        ({"model.neighbours": 100}, 16, Threads(15, helped=False)),
        ({"model": "tgn"}, 2, Threads(2, helped=False)),
        ({"model": "tgn", "cluster": "ray"}, 2, Threads(1, helped=True)),
        ({"train.batch_size": 8000}, 16, Threads(15, helped=False)),
        ({"model": "nef_tgn_paper"}, 16, Threads(15, helped=False)),
        ({"model": "roland", "model.snapshot": "50events"}, 16, Threads(1, helped=True)),
        (TWO_ON_RAY, 2, Threads(1, helped=False)),
        (TWO_ON_RAY | {"train.batch_size": 1000}, 64, Threads(3, helped=True)),
        ({"cluster.threads": 1}, 64, Threads(1, helped=False)),
        ({"cluster.threads": 8}, 64, Threads(8, helped=False)),
    ],
    ids=str,
)
def test_a_trainer_takes_the_threads_that_its_steps_can_use(store, options, machine, expected):
    config = compose(RunConfig, "train", options)
    cluster, course = config.cluster, draw_up(store, config).course
    assert trainer_threads(cluster, course, machine, cluster.trainers, samplers=1) == expected
