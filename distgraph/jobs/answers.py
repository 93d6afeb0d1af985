"""The jobs that answer from a trained run at one time: embed and predict."""

from typing import Any

import torch

from distgraph.config.use import EmbedConfig, PredictConfig
from distgraph.errors import DistgraphError
from distgraph.evaluation.metrics import Metrics
from distgraph.extras import require
from distgraph.inference import embed as embedding
from distgraph.inference.predict import score_pairs, top_counterparties
from distgraph.inference.trained import Trained
from distgraph.jobs.use import consult, result_file
from distgraph.progress import Progress
from distgraph.store.listing import read_listing
from distgraph.store.location import Location


def embed(config: EmbedConfig, progress: Progress) -> Metrics:
    if config.cluster.name == "local" and not config.cluster.threads:
        # With no gradients to compute, sampling is half of the work.
        cluster = config.cluster.model_copy(
            update={"threads": max(1, torch.get_num_threads() // 2)}
        )
        config = config.model_copy(update={"cluster": cluster})
    return _answer(config, progress, embedding.embed, "nodes", {"node": config.node})


def predict(config: PredictConfig, progress: Progress) -> Metrics:
    require(*["faiss"] * (not config.pairs), *["lightgbm"] * bool(config.horizon))
    if config.pairs:
        return _answer(
            config, progress, score_pairs, "pairs", {"src": config.src, "dst": config.dst}, config
        )
    return _answer(config, progress, top_counterparties, "nodes", {"node": config.node}, config)


def _answer(
    config: EmbedConfig, progress: Progress, task: Any, option: str, columns: Any, *more: Any
) -> Metrics:
    trained = Trained.open(config)
    store, time = trained.store, trained.moment(config.at)
    if time <= store.index.time[0]:
        first = store.format_time(store.index.time[0])
        raise DistgraphError(f"at={config.at} is not after the first event, at {first}.")
    listing, inputs = None, {}
    if url := getattr(config, option):
        listing = read_listing(store, option, url, columns)
        inputs[option] = listing.fingerprint
    provenance = trained.provenance(time, **inputs)
    out = result_file(config.out, provenance)
    if time < trained.version.weights.learnt_before:
        progress.say(f"Note: the weights learnt from events until {provenance['learnt_before']}.")
    programme = trained.programme(strangers=bool(listing and listing.has_unknown))
    counts = consult(trained, programme, progress, task, time, listing, out, *more)
    line = f"Wrote {counts['rows']:,} rows to {Location.of(out.url)}"
    line += f", from version {provenance['version']} as of {provenance['as_of']}"
    if counts["unknown"]:
        line += f"; {counts['unknown']:,} listed have an id without history, and are flagged"
    progress.say(line)
    return provenance | counts | {"out": str(Location.of(out.url))}
