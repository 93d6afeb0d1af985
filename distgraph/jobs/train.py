"""Ingests if need be, trains through the chosen launcher, and writes the results."""

from functools import partial

from distgraph.cluster.launchers import launch
from distgraph.config.run import RunConfig
from distgraph.config.use import UseConfig
from distgraph.evaluation.metrics import Metrics
from distgraph.evaluation.programme import Programme
from distgraph.evaluation.protocols import draw_up
from distgraph.inference.timeline import Cadence, Timeline
from distgraph.inference.trained import Trained
from distgraph.inference.update import new_version
from distgraph.inference.versions import Memory, Weights
from distgraph.jobs.update import next_version
from distgraph.models.building import model_class
from distgraph.progress import Progress
from distgraph.reporting.report import render_report
from distgraph.reporting.runs import runs_in
from distgraph.reporting.summary import over_seeds, summary
from distgraph.reporting.tensorboard import write_logs
from distgraph.run_folder import CONFIG, METRICS, REPORT, STORE, RunFolder
from distgraph.store.ingest import ingest
from distgraph.store.store import Store
from distgraph.training.fit import fit


def train(config: RunConfig, progress: Progress) -> Metrics:
    folder = RunFolder.at(config.out)
    folder.require_unfinished()
    model_class(config.model)  # a mistake here should not wait for the ingest
    store = open_store(config, [folder], folder / STORE, progress)
    return train_on(store, config, folder, progress)


def open_store(config: RunConfig, runs: list[RunFolder], default: str, progress: Progress) -> Store:
    """Events appended since one of `runs` began do not count."""
    if config.store is not None and not config.data.names_events:
        latest = Store.open(config.store)
        return next(filter(None, (run.begun_on(latest) for run in runs)), latest)
    return ingest(config.data, config.store or default, progress)


def train_on(
    store: Store, config: RunConfig, folder: RunFolder, progress: Progress, wide_scales: bool = True
) -> Metrics:
    """Return the run's metrics, after training whatever of it has not finished yet."""
    config = config.model_copy(update={"out": folder.url, "store": store.url})
    with folder.sole_use():
        if finished := folder.finished(config, store):
            return finished
        folder.require_unfinished()
        folder.begin(config, store, wide_scales)
        run = _train_once if config.seeds == 1 else _train_each_seed
        metrics = run(store, config, folder, progress) | {"out": str(folder)}
        losses, seeds = folder.losses(), runs_in(folder) if config.seeds > 1 else ()
        folder.write(REPORT, render_report(metrics, losses, folder.read(CONFIG).decode(), seeds))
        if config.seeds == 1:
            write_logs(folder, metrics, losses)
        folder.write_json(METRICS, metrics)
    progress.say(f"{summary(metrics)}\nResults are in {folder}")
    return metrics


def _train_each_seed(
    store: Store, config: RunConfig, folder: RunFolder, progress: Progress
) -> Metrics:
    runs = []
    for seed in range(config.seed, config.seed + config.seeds):
        once = config.model_copy(update={"seed": seed, "seeds": 1})
        own = RunFolder(folder / f"seed-{seed}")
        runs.append(train_on(store, once, own, progress, folder.has_wide_scales()))
    return over_seeds(runs)


def _train_once(store: Store, config: RunConfig, folder: RunFolder, progress: Progress) -> Metrics:
    programme = draw_up(store, config, folder.has_wide_scales())
    sizes = programme.facts["protocol"]
    progress.say(
        f"Protocol {sizes['name']}: {sizes['train']:,} events to train on, "
        f"{sizes['validation']:,} to validate, {sizes['test']:,} to test"
    )
    if programme.rounds and store.labels is not None:
        progress.say("This protocol scores no labels. For those, set protocol=holdout.")
    progress.say(f"Training {config.model.name} in {folder}")
    metrics = launch(
        config, programme, folder, progress, partial(fit, folder, log=write_logs), saves=True
    )
    _record_first_version(config, programme, folder)
    if config.train.refit:
        use = UseConfig(
            run=folder.url,
            store=store.url,
            trust_code=True,
            cluster=config.cluster,
            memory=config.memory,
        )
        next_version(Trained.open(use), config.train.learning_rate, progress)
        progress.say("Version 2 has learnt the held-out events too. The scores are version 1's.")
    return {
        "model": config.model.name,
        "seed": config.seed,
        "data": store.manifest.data.model_dump(),
        "synthetic": store.manifest.synthetic,
        **programme.facts,
        **metrics,
    }


def _record_first_version(config: RunConfig, programme: Programme, folder: RunFolder) -> None:
    store = programme.course.store
    time = store.index.time
    cuts = [int(time[event - 1]) + 1 for event in (*programme.cuts, len(time))]
    cadence = Cadence(cuts=cuts, snapshot=programme.facts["protocol"].get("snapshot"))
    timeline, memory = Timeline(store, config, cadence), None
    if config.eval.enabled:
        position = timeline.position(timeline.closed_steps())
        memory = Memory(versions=[1], changed_rows=0, position=position)
    validated = programme.cuts and config.eval.enabled and config.train.epochs > 1
    weights = Weights.saved_in(folder, 1, store, cuts[0], cuts[1 if validated else 0])
    new_version(1, timeline, weights, memory).save(folder)
