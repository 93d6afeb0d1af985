"""The jobs that answer from a trained run at one time: embed and predict."""

from collections.abc import Callable
from functools import partial

from distgraph.config.use import AnswerConfig, EmbedConfig, PredictConfig
from distgraph.errors import DistgraphError
from distgraph.evaluation.metrics import Metrics
from distgraph.extras import require
from distgraph.inference.destination import Destination
from distgraph.inference.embed import write_embeddings
from distgraph.inference.predict import score_pairs, top_counterparties
from distgraph.inference.trained import Trained
from distgraph.jobs.use import consult
from distgraph.progress import Progress
from distgraph.store.listing import ColumnOptions, read_listing


def embed(config: EmbedConfig, progress: Progress) -> Metrics:
    task = partial(write_embeddings, side=config.side)
    return _answer(config, progress, task, "nodes", {"node": config.node})


def predict(config: PredictConfig, progress: Progress) -> Metrics:
    require(*["faiss"] * (not config.pairs), *["lightgbm"] * bool(config.horizon))
    if config.pairs:
        task = partial(score_pairs, config=config)
        return _answer(config, progress, task, "pairs", {"src": config.src, "dst": config.dst})
    task = partial(top_counterparties, config=config)
    return _answer(config, progress, task, "nodes", {"node": config.node})


def _answer(
    config: AnswerConfig,
    progress: Progress,
    task: Callable[..., Metrics],
    option: str,
    columns: ColumnOptions,
) -> Metrics:
    """`option` is the one that may name a file of accounts or pairs, with these `columns`."""
    trained = Trained.open(config)
    store, time = trained.store, trained.moment(config.at)
    if time <= store.index.time[0]:
        first = store.format_time(store.index.time[0])
        raise DistgraphError(f"at={config.at} is not after the first event, at {first}.")
    listing, inputs = None, {}
    if url := getattr(config, option):
        listing = read_listing(store, option, url, columns)
        inputs[option] = listing.fingerprint
        if listing.of_recipients and isinstance(config, PredictConfig):
            raise DistgraphError(f"{option} lists recipients, who pay nobody in a bipartite store.")
    provenance = trained.provenance(time, **inputs)
    out = Destination.at(config.out, provenance)
    if time < trained.version.weights.learnt_before:
        until = provenance["learnt_before"]
        progress.warn(f"the weights learnt from events until {until}, which is after this time.")

    programme = trained.programme(strangers=bool(listing and listing.has_unknown))
    task = partial(task, time=time, listing=listing, out=out)
    counts = consult(trained, programme, progress, task)
    out.require_written()

    line = f"Wrote {counts['rows']:,} rows to {out}"
    line += f", from version {provenance['version']} as of {provenance['as_of']}"
    if counts["unknown"]:
        line += f"; {counts['unknown']:,} listed have an id without history, and are flagged"
    progress.say(line)
    return provenance | counts | {"out": str(out)}
