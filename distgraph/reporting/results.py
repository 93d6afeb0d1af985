"""What `evaluate` and `classify` found, as tables for the terminal."""

from typing import Any

from distgraph.reporting.summary import aligned, figure, results_table

_INPUTS = ("embeddings", "aggregates", "both")


def evaluation_summary(metrics: dict[str, Any]) -> str:
    periods = [["period from", "events", "AP", "AUC", "EdgeBank AP"]] + [
        [period["start"], f"{period['events']:,}"]
        + [figure(period, name) for name in ("ap", "auc", "baseline_ap")]
        for period in metrics["periods"]
    ]
    title = f"\nVersion {metrics['version']}, on the events since {metrics['since']}"
    return "\n".join([title, aligned(results_table(metrics)), "", aligned(periods)])


def classification_summary(metrics: dict[str, Any]) -> str:
    labels, later = metrics["labels"], metrics.get("out_of_time", {})
    shown = ["auc", "gini", "ks", "brier"] if "from" in later else []
    heads = ["out-of-time AUC", "Gini", "KS", "Brier"] if shown else []
    table = [["from", "cross-validated AUC", *heads]] + [
        [inputs, figure(metrics[inputs], "auc"), *(figure(later[inputs], name) for name in shown)]
        for inputs in _INPUTS
    ]
    classes = ", ".join(f"{count:,} of {name!r}" for name, count in labels["classes"].items())
    lines = [
        f"\nLabels: {classes}. Left out: {labels['without_events']:,} without an earlier event, "
        f"{labels['blank']:,} blank",
        aligned(table),
    ]
    if metrics["positive"] is not None:
        lines.append(f"The score is the probability of {metrics['positive']!r}.")
    if metrics["point_in_time"] and metrics["undated_node_features"]:
        lines.append(
            "The node table has no dates: it must hold only what was known before the labels."
        )
    if shown:
        lines.append(f"Out of time: the {later['labels']:,} labels from {later['from']} on.")
    elif later:
        lines.append(f"There is no out-of-time test, since {later['undefined']}.")
    else:
        lines.append(
            "Not point-in-time: these labels have no dates, so the inputs include events after "
            "the outcome. Set labels.date."
        )
    return "\n".join(lines)
