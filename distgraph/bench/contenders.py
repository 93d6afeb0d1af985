"""The trainers that `throughput` times, each in a process that lasts for all of its turns.

In one process they would slow each other, by scattering the heap and evicting oneDNN's kernels.
"""

import json
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from typing import Any

import torch

from distgraph.cluster.local import local_engine
from distgraph.config.run import RunConfig
from distgraph.errors import DistgraphError
from distgraph.evaluation.protocols import draw_up
from distgraph.models.onednn import onednn_products
from distgraph.progress import SILENT
from distgraph.store.store import Store
from distgraph.training.learner import Learner

# Trains a fresh model for one pass. Returns the seconds that its steps took, and the mean loss.
type Contender = Callable[[], tuple[float, float]]


def ours(store: Store, options: dict[str, Any], steps: int) -> Contender:
    config = RunConfig.model_validate(options)
    programme = draw_up(store, config)
    part = programme.training._replace(steps=programme.training.steps[:steps], epoch=1)

    def run() -> tuple[float, float]:
        with local_engine(config, programme, SILENT) as engine:
            learner = Learner(engine.model, config.train, engine.group)
            # A GPU's graphs and samplers belong to the engine, so it warms up for itself.
            means = []
            for _ in range(2 if engine.group.device.type == "cuda" else 1):
                engine.forget()
                started = time.perf_counter()
                losses = [loss for loss, _ in engine.train(part, learner, "")]
                means.append(float(torch.stack(losses).mean()))
            return time.perf_counter() - started, means[0]

    return run


def peer(
    store: Store, events: int, batch_size: int, device: str, threads: int, onednn: bool
) -> Contender:
    from distgraph.bench.pyg_tgn import Events, PygTgn

    torch.set_num_threads(threads)

    def run() -> tuple[float, float]:
        with onednn_products() if onednn else nullcontext():
            model = PygTgn(Events.of(store.index, events), events, batch_size, torch.device(device))
            started = time.perf_counter()
            loss = model.train_epoch()
            return time.perf_counter() - started, loss

    return run


@contextmanager
def apart(
    kind: Callable[..., Contender],
    store: Store,
    environment: Mapping[str, str] | None = None,
    **arguments: Any,
) -> Iterator[Contender]:
    """Make `ours` or `peer` in a new process, which waits between its turns."""
    call = json.dumps([kind.__name__, store.url, store.generation, arguments])
    command, pipe = [sys.executable, "-m", __name__, call], subprocess.PIPE
    with subprocess.Popen(command, 0, stdin=pipe, stdout=pipe, env=environment) as child:

        def run() -> tuple[float, float]:
            assert child.stdin is not None
            assert child.stdout is not None
            with suppress(BrokenPipeError):
                child.stdin.write(b"\n")
            if not (answer := child.stdout.readline()):
                raise DistgraphError(f"A contender ended with status {child.wait()}.")
            if isinstance(figures := json.loads(answer), str):
                raise DistgraphError(figures)
            return tuple(figures)

        try:
            yield run
        finally:
            child.kill()


def _take_turns(kind: str, store: str, generation: int, arguments: dict[str, Any]) -> None:
    try:
        contender = globals()[kind](Store.open(store, generation), **arguments)
        for _ in sys.stdin:
            print(json.dumps(contender()), flush=True)
    except DistgraphError as error:
        print(json.dumps(str(error)))


if __name__ == "__main__":
    with suppress(KeyboardInterrupt):  # the parent has had it too, and says so
        _take_turns(*json.loads(sys.argv[1]))
