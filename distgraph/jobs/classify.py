"""Reads labels, checks that the run may be used for them, and has them classified."""

from collections import Counter
from functools import partial

import numpy as np
import pyarrow.compute as pc

from distgraph.config.use import ClassifyConfig
from distgraph.errors import DistgraphError
from distgraph.evaluation.metrics import Metrics
from distgraph.extras import optional_module
from distgraph.inference import classify as classifying
from distgraph.inference.classify import AccountLabels
from distgraph.inference.destination import Destination
from distgraph.inference.trained import Trained
from distgraph.jobs.use import SCORES, consult, result_folder
from distgraph.progress import Progress
from distgraph.reporting.results import classification_summary
from distgraph.run_folder import METRICS
from distgraph.sampling.accounts import event_counts
from distgraph.store.listing import UNKNOWN, Listing, read_listing
from distgraph.store.store import Store

_MOST_CLASSES = 100


def classify(config: ClassifyConfig, progress: Progress) -> Metrics:
    optional_module("lightgbm")
    trained, folder = Trained.open(config), result_folder(config.out, "classify")
    options = config.labels
    columns = {"labels.node": options.node, "labels.label": (options.label,)}
    columns |= {"labels.date": options.date} if options.date else {}
    arguments = "labels.path", options.path, columns, options.time_format
    listing = read_listing(trained.store, *arguments)
    if options.date and (listing.table["time"].to_numpy() > trained.moment(None)).any():
        # An account is described by all that precedes its date, not by what the version holds.
        trained = trained.on(Store.open(trained.store.url))
        listing = read_listing(trained.store, *arguments)
    store, now = trained.store, trained.moment(None)
    labels, left_out = _usable_labels(trained, listing, now, config)
    if store.manifest.bipartite:
        progress.say(f"The labels are read with labels.side={labels.side}")

    provenance = trained.provenance(now, labels=listing.fingerprint)
    out = Destination.at(folder / SCORES, provenance)
    task = partial(classifying.classify, labels=labels, now=now, out=out, config=config)
    results = consult(trained, trained.programme(), progress, task)
    out.require_written()
    if "from" in (later := results.get("out_of_time", {})):
        later["from"] = store.format_time(later["from"])
    counts = dict(zip(labels.classes, np.bincount(labels.label).tolist(), strict=True))
    metrics = {
        "job": "classify",
        **provenance,
        "data": store.manifest.data.model_dump(),
        "labels": {"used": len(labels.node), "classes": counts, **left_out},
        "positive": labels.classes[1] if len(labels.classes) == 2 else None,
        "undated_node_features": trained.scales.node_width,
        "point_in_time": labels.dated,
        "auc": results["embeddings"]["auc"],
        **results,
        "out": str(folder),
    }
    folder.write_json(METRICS, metrics)
    progress.say(f"{classification_summary(metrics)}\nResults are in {folder}")
    return metrics


def _usable_labels(
    trained: Trained, listing: Listing, now: int, config: ClassifyConfig
) -> tuple[AccountLabels, dict[str, int]]:
    """Also counts the rows that are left out."""
    store, dated = trained.store, config.labels.date is not None
    table = listing.table.filter(pc.field("label").is_valid())
    left_out = {"blank": len(listing.table) - len(table)}
    has_senders = (table["src_node"].to_numpy() != UNKNOWN).any()
    side = config.labels.side or ("src" if has_senders and not listing.of_recipients else "dst")
    table = table.append_column("node", table[f"{side}_node"])
    stored = table.filter(pc.field("node") != UNKNOWN)
    if len(table) and not len(stored):
        raise DistgraphError(
            f"No id in labels.path has an event. They look like {table['src'][0].as_py()!r}, and "
            f"the store's like {store.account_ids([0])[0]!r}. Check labels.node."
        )
    left_out["without_events"] = len(table) - len(stored)
    table = stored.group_by(["src", "node", "time"], use_threads=False).aggregate(
        [("label", "min"), ("label", "max")]
    )
    for row in table.filter(pc.field("label_min") != pc.field("label_max"))[:1].to_pylist():
        raise DistgraphError(
            f"labels.path gives {row['src']!r} both {row['label_min']!r} and {row['label_max']!r}. "
            "Keep one row, or set labels.date to tell them apart."
        )
    table = table.sort_by("time")
    node, text = table["node"].to_numpy(), table["label_min"].to_pylist()
    time = table["time"].to_numpy() if dated else np.full_like(node, now)
    if dated and len(time):
        _require_point_in_time(trained, int(time[0]))
    # An account that opens after its date is, at that date, one without events.
    seen = event_counts(store.index.histories, node, time) > 0
    left_out["without_events"] += int((~seen).sum())
    classes, label = _classes(np.array(text, object)[seen].tolist(), config)
    if len(np.unique(node[seen])) < config.folds:
        raise DistgraphError(f"The labels are of fewer accounts than folds={config.folds}.")
    return AccountLabels(node[seen], label, time[seen], classes, dated, side), left_out


def _require_point_in_time(trained: Trained, earliest: int) -> None:
    chosen_before = trained.version.weights.chosen_before
    if chosen_before > earliest:
        first, until = map(trained.store.format_time, (earliest, chosen_before))
        remedy = "Try version=1, or train" if trained.version.weights.version > 1 else "Train"
        raise DistgraphError(
            f"The earliest label is dated {first}, but the encoder was trained and validated on "
            f"events until {until}, so its embeddings would know the future. {remedy} with "
            f"protocol=holdout protocol.test_from={first}."
        )


def _classes(labels: list[str], config: ClassifyConfig) -> tuple[list[str], np.ndarray]:
    counts = Counter(labels)
    if not 2 <= len(counts) <= _MOST_CLASSES:
        raise DistgraphError(
            f"labels.label={config.labels.label} has {len(counts):,} classes among accounts with "
            f"events; expected 2 to {_MOST_CLASSES}."
        )
    rarest, count = counts.most_common()[-1]
    if count < config.folds:
        raise DistgraphError(
            f"The class {rarest!r} has {count} label(s), too few for folds={config.folds}. "
            "Merge or correct it, or lower folds."
        )
    classes = sorted(counts, key=lambda name: (len(name) * name.isdecimal(), name))
    positive = config.labels.positive
    if len(classes) == 2:
        if positive is None:
            positive = next((name for name in ("1", "true", "yes") if name in classes), rarest)
        elif positive not in classes:  # True and Yes were read in lower case
            positive = positive.lower()
        classes.sort(key=lambda name: name == positive)
    if positive is not None and (len(classes) > 2 or positive not in classes):
        raise DistgraphError(f"labels.positive must be one of two classes, and they are {classes}.")
    number = {name: at for at, name in enumerate(classes)}
    return classes, np.array([number[name] for name in labels])
