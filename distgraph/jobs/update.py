"""Appends new events to a run's store, and makes the run's next version."""

from functools import partial

from distgraph.config.use import UpdateConfig
from distgraph.errors import DistgraphError
from distgraph.evaluation.metrics import Metrics
from distgraph.evaluation.programme import training_candidates
from distgraph.inference import update as updating
from distgraph.inference.trained import Trained
from distgraph.inference.versions import Version, Weights, finished_version, folder_of, unfinished
from distgraph.jobs.use import consult
from distgraph.progress import Progress
from distgraph.run_folder import METRICS, RunFolder
from distgraph.store.ingest import ingest
from distgraph.store.store import Store


def update(config: UpdateConfig, progress: Progress) -> Metrics:
    folder = RunFolder.at(config.run)
    finished_version(folder)  # taking a folder that is no run would create it
    with folder.sole_use():
        if not folder.has(METRICS):  # stopped after version 1; resuming makes the versions anew
            raise unfinished(folder)
        trained = Trained.open(config.model_copy(update={"version": None}))
        if config.version not in (None, trained.version.number):
            raise DistgraphError(
                f"An update continues from the latest version, {trained.version.number}, and not "
                f"from {config.version}. Leave version out."
            )
        if config.data.names_events:
            store = ingest(config.data, trained.store.url, progress, append=True)
        else:
            store = Store.open(trained.store.url)
        for source in store.manifest.sources[trained.store.generation :]:
            names = ", ".join(record.name for record in source.inputs[:3])
            more = f" and {len(source.inputs) - 3:,} more" * (len(source.inputs) > 3)
            progress.say(f"Taking in {source.events:,} events from {names}{more}")
        rate = config.learning_rate or trained.config.train.learning_rate
        version = next_version(trained.on(store), rate if config.finetune else None, progress)
    made = version != trained.version
    progress.say(
        f"{'Made' if made else 'Nothing is new since'} version {version.number} of "
        f"{trained.folder}: {version.events:,} events until {version.last_event}"
    )
    return (
        {"run": str(trained.folder), "version": version.number, "made": made}
        | version.model_dump(include={"events", "last_event", "store_fingerprint"})
        | {"weights_fingerprint": version.weights.fingerprint}
    )


def next_version(trained: Trained, learning_rate: float | None, progress: Progress) -> Version:
    """Return the latest version as it is, if there is nothing to add, learn or save."""
    latest, index = trained.version, trained.store.index
    if learning_rate and trained.first_unlearnt() == index.event_count:
        learning_rate = None
    if trained.is_up_to_date and not learning_rate:
        return latest

    number = latest.number + 1
    trained.folder.remove(folder_of(number))  # what a killed update left
    sources = {updating.SOURCE: training_candidates(trained.config, index.event_count)}
    task = partial(updating.update, learning_rate=learning_rate)
    if not (result := consult(trained, trained.programme(sources), progress, task)):
        return latest
    weights, end = latest.weights, int(index.time[-1]) + 1
    if result["fine_tuned"]:
        weights = Weights.saved_in(trained.folder, number, trained.store, end, end)
    version = updating.new_version(number, trained.timeline, weights, result["memory"])
    version.save(trained.folder)
    return version
