"""A run's results as a table, for the terminal and the report alike."""

import shlex
import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import Any

type Table = list[list[str]]  # the first row is the header

BASELINE = "EdgeBank"
METRIC_NAMES = {"ap": "AP", "auc": "AUC", "mrr": "MRR", "accuracy": "accuracy"}
SET_NAMES = {
    "validation": "validation",
    "validation_historical": "validation, historical negatives",
    "validation_new_nodes": "validation, new nodes",
    "test": "test",
    "test_historical": "test, historical negatives",
    "test_new_pairs": "test, pairs that never met",
    "test_new_nodes": "test, new nodes",
    "validation_labels": "validation, node labels",
    "test_labels": "test, node labels",
    "test_labels_new_nodes": "test, labels of new nodes",
}
_MAIN_SCORES = [
    ("validation", "ap"),
    ("validation", "mrr"),
    ("test", "ap"),
    ("test", "auc"),
    ("test", "mrr"),
    ("test_new_pairs", "ap"),
    ("test_labels", "auc"),
]


def score_sets(metrics: dict[str, Any]) -> list[str]:
    return [key for key in metrics if key.startswith(("validation", "test", "baseline", "recency"))]


def main_scores(runs: Sequence[dict[str, Any]]) -> list[tuple[str, str]]:
    """Return the sets and metrics by which these runs are compared."""
    return [(key, name) for key, name in _MAIN_SCORES if any(name in r.get(key, {}) for r in runs)]


def baseline_of(metrics: dict[str, Any], key: str) -> dict[str, Any]:
    return metrics.get(key.replace("test", "baseline"), {}) if key.startswith("test") else {}


def epochs_of(metrics: dict[str, Any]) -> list[dict[str, Any]]:
    """A run by snapshots has none: its one entry only sums them up."""
    return [] if metrics.get("snapshots") else metrics.get("epochs", [])


def snapshots_reached(metrics: dict[str, Any]) -> int:
    """By a run by snapshots, or by all of its seeds. Nothing is listed for the first."""
    listed = len(metrics.get("snapshots", []))
    return 1 + listed if listed else metrics.get("snapshots_reached", 0)


def results_table(metrics: dict[str, Any]) -> Table:
    sets = [key for key in SET_NAMES if key in metrics]
    columns = [name for name in METRIC_NAMES if any(name in metrics[key] for key in sets)]
    table = [["", "events", *(METRIC_NAMES[name] for name in columns), BASELINE]]
    for key in sets:
        scores, baseline = metrics[key], baseline_of(metrics, key)
        shared = next((name for name in columns if name in baseline), None)
        table.append(
            [
                SET_NAMES[key],
                f"{scores['events']:,.0f}",
                *(figure(scores, name) for name in columns),
                f"{METRIC_NAMES[shared]} {figure(baseline, shared)}" if shared else "",
            ]
        )
    return table if sets else []


def sweep_table(runs: Sequence[dict[str, Any]]) -> Table:
    """One row a run: the options that vary, and its main scores."""
    keys = list(dict.fromkeys(key for run in runs for key in run["options"]))
    columns = main_scores([run["metrics"] for run in runs])
    return [
        [*keys, *(f"{key.replace('_', ' ')} {METRIC_NAMES[name]}" for key, name in columns)],
        *(
            [str(run["options"].get(key, "")) for key in keys]
            + [figure(run["metrics"].get(key, {}), name) for key, name in columns]
            for run in runs
        ),
    ]


def figure(scores: dict[str, Any], name: str) -> str:
    if name not in scores:
        return ""
    if scores[name] is None:
        return "undefined"
    deviation = scores.get(f"{name}_deviation")
    return f"{scores[name]:.4f}" + ("" if deviation is None else f" ± {deviation:.4f}")


def headline(metrics: dict[str, Any]) -> str:
    data = metrics["data"]
    kind = "synthetic events" if metrics["synthetic"] else "events"
    line = f"{metrics['model']} on {data['events']:,} {kind} between {data['nodes']:,} nodes"
    if "seeds" in metrics:
        line += f", mean of {len(metrics['seeds'])} seeds"
    if taken := snapshots_reached(metrics):
        total = metrics["protocol"]["snapshots"]
        line += f", {f'only the first {taken:,} of ' * (taken < total)}{total:,} snapshots"
    elif metrics.get("epochs"):
        line += f", epoch {metrics['best_epoch']} of {len(metrics['epochs'])}"
    if metrics["train_events_per_second"]:
        line += f", trained at {metrics['train_events_per_second']:,.0f} events/s"
    return line


def remarks(metrics: dict[str, Any]) -> list[str]:
    reasons = ((label, metrics.get(key, {}).get("undefined")) for key, label in SET_NAMES.items())
    return [f"Undefined for {label}: {reason}." for label, reason in reasons if reason]


def summary(metrics: dict[str, Any]) -> str:
    return "\n".join(["", headline(metrics), aligned(results_table(metrics)), *remarks(metrics)])


def finding(metrics: dict[str, Any]) -> list[str]:
    """Say in words what the test's AUC means, if there is one."""
    own, baseline = (metrics.get(key, {}).get("auc") for key in ("test", "baseline"))
    if own is None or baseline is None:
        return []
    return [
        f"In the test, it ranked a real payment above a random one {own:.1%} of the time.",
        f"Repeating the past ({BASELINE}) gets {baseline:.1%}.",
    ]


def next_steps(metrics: dict[str, Any], program: str) -> str:
    out = metrics["out"].removeprefix(f"{Path.cwd()}/")
    run = shlex.quote(out)
    steps = {
        "See the curves": f"open {out}/report.html in a browser",
        "List whom each account may pay": f"{program} predict run={run} top_k=5 out=leads.csv",
        "Embed the accounts": f"{program} embed run={run} out=embeddings.parquet",
    }
    if metrics["synthetic"]:
        steps["Train on your own events"] = f"{program} train data.path=FILE.csv"
    lines = (f"  {why}: {how}" for why, how in steps.items())
    return "\n".join(["", *finding(metrics), "Next:", *lines])


def aligned(table: Table) -> str:
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return "\n".join(
        "   ".join(
            cell.rjust(width) if at else cell.ljust(width)
            for at, (cell, width) in enumerate(zip(row, widths, strict=True))
        ).rstrip()
        for row in table
    )


def over_seeds(runs: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """Return the mean of each score, with its sample deviation as `<name>_deviation`."""
    first = runs[0]
    combined = {key: first[key] for key in ("model", "data", "synthetic")}
    combined["seeds"] = [run["seed"] for run in runs]
    # Masks are redrawn for each seed, so the sizes of the splits are means too.
    combined["protocol"] = {
        key: fact
        if isinstance(fact, str)
        else statistics.mean(run["protocol"][key] for run in runs)
        for key, fact in first["protocol"].items()
    }
    if reached := min(map(snapshots_reached, runs)):
        combined["snapshots_reached"] = reached
    speeds = [run["train_events_per_second"] for run in runs]
    combined["train_events_per_second"] = statistics.mean(speeds) if all(speeds) else None
    timed = [run["seconds"] for run in runs if "seconds" in run]
    if phases := dict.fromkeys(phase for seconds in timed for phase in seconds):
        combined["seconds"] = {
            phase: statistics.mean(seconds.get(phase, 0) for seconds in timed) for phase in phases
        }
    for key in score_sets(first):
        combined[key] = {}
        for name in ("events", *METRIC_NAMES):
            values = [run.get(key, {"events": 0}).get(name) for run in runs]
            if None not in values:
                combined[key][name] = statistics.mean(values)
                combined[key][f"{name}_deviation"] = statistics.stdev(values)
            elif name in first[key]:
                combined[key] |= {name: None, "undefined": "some seed has no score"}
    return combined
