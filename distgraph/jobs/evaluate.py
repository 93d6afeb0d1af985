"""Tests frozen weights on later events, and changes nothing in the run."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import numpy as np

from distgraph.config.use import EvaluateConfig
from distgraph.errors import DistgraphError
from distgraph.evaluation.holdout import final_candidates
from distgraph.evaluation.metrics import Metrics
from distgraph.inference import evaluate as backtest
from distgraph.inference.destination import Destination
from distgraph.inference.trained import Trained
from distgraph.jobs.use import SCORES, consult, result_folder
from distgraph.progress import Progress
from distgraph.reporting.results import evaluation_summary
from distgraph.run_folder import METRICS, RunFolder
from distgraph.sampling.snapshots import cut_snapshots, settled
from distgraph.store.fork import forked
from distgraph.store.ingest import ingest
from distgraph.store.location import Location
from distgraph.store.options import DataOptions
from distgraph.store.store import Store

_MOST_PERIODS, _AUTO_PERIODS = 1000, range(4, 61)


def evaluate(config: EvaluateConfig, progress: Progress) -> Metrics:
    trained, folder = Trained.open(config), result_folder(config.out, "evaluate")
    with _with_new_events(trained.store, config.data, folder, progress) as store:
        first = _first_event(trained, store, config)
        trained, time = trained.on(store), store.index.time
        provenance = trained.provenance(int(time[-1]) + 1)
        source = final_candidates(trained.config, len(time), len(time) - first)
        starts = _period_starts(config.period, store, first)
        out = Destination.at(folder / SCORES, provenance)
        task = partial(backtest.evaluate, first=first, starts=starts, out=out)
        scores = consult(trained, trained.programme({backtest.SOURCE: source}), progress, task)
        out.require_written()
        since = store.format_time(int(time[first]))
    metrics = {"job": "evaluate", **provenance, "since": since, **scores, "out": str(folder)}
    folder.write_json(METRICS, metrics)
    progress.say(f"{evaluation_summary(metrics)}\nResults are in {folder}")
    return metrics


@contextmanager
def _with_new_events(
    store: Store, data: DataOptions, folder: RunFolder, progress: Progress
) -> Iterator[Store]:
    if not data.names_events:
        yield store
        return
    url = folder / f".store-{secrets.token_hex(4)}"
    with forked(store, url):
        try:
            longer = ingest(data, url, progress, append=True, on_trial=True)
        except DistgraphError as error:
            copy, own = (str(Location.of(one)) for one in (url, store.url))
            raise DistgraphError(str(error).replace(copy, own)) from None
        if added := longer.manifest.data.events - store.manifest.data.events:
            progress.say(f"Read {added:,} new events. The run and its store stay as they are.")
        yield longer


def _first_event(trained: Trained, store: Store, config: EvaluateConfig) -> int:
    learnt_before = since = trained.version.weights.learnt_before
    if config.since is not None:
        since = trained.moment(config.since, "since")
    elif store.generation > trained.store.generation:
        # Late events only join the history: scoring from them on would take in stored ones too.
        stored, time = trained.store.index.time, store.index.time
        first = int(
            np.searchsorted(time, stored[-1]) + len(stored) - np.searchsorted(stored, stored[-1])
        )
        if first == len(time):
            raise DistgraphError("All the new events precede stored ones. Set since to score them.")
        return first
    elif config.data.names_events:
        raise DistgraphError(
            f"Version {trained.version.number} holds these events already. Leave data.path out "
            "and set since, or choose an earlier version."
        )
    until = store.format_time(learnt_before)
    if since < learnt_before:
        raise DistgraphError(f"The weights learnt from events until {until}. Set since no earlier.")
    first = int(np.searchsorted(store.index.time, since))
    if first == store.index.event_count:
        raise DistgraphError(
            f"No event is left to score from {store.format_time(since)} on. The weights learnt "
            f"from those until {until}. Set data.path to later ones."
        )
    return first


def _period_starts(period: str, store: Store, first: int) -> np.ndarray:
    time, scale = store.index.time[first:], store.manifest.time
    if period == "auto":
        days = int(time[-1] - time[0]) * scale.seconds_per_tick / 86_400
        lengths = (
            {"day": 1, "week": 7, "month": 30, "quarter": 91} if scale.ticks_per_second else {}
        )
        fitting = (name for name, length in lengths.items() if days // length in _AUTO_PERIODS)
        period = next(fitting, "10%")
    rule = settled(period, time, scale, by_calendar=True)
    starts = cut_snapshots(rule, time, scale, "period").start
    if len(starts) > _MOST_PERIODS:
        raise DistgraphError(f"period={period} makes over {_MOST_PERIODS:,}. Choose a longer one.")
    return starts
