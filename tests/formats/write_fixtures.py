"""Writes a tiny store and runs, and their answers, into a folder named after this version.

Run it for each release that changes a format, and leave the earlier folders as they are.
"""

import json
import shutil
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np

import distgraph
from distgraph.run_folder import REPORT, RunFolder

DAYS = ("first.csv", "appended.csv", "next.csv")  # the last is left for the tests to append
_COMMON = {"model.width": 4, "model.time_width": 4, "train.batch_size": 20}
_COMMON |= {"train.learning_rate": 0.02, "eval.ranked_events": 5, "eval.ranked_negatives": 5}
_SAVED_AT = 5  # steps, which is within an epoch and a snapshot
RUNS = {
    "nef_tgn": {"model": "nef_tgn", "model.nef.width": 4, "model.nef.walks": 2, "train.epochs": 2},
    "roland": {"model": "roland", "model.snapshot": "50events"},
}


def answers_of(run):
    """From saved memory, from a replay, and for pairs, one of which has a stranger."""
    pairs = [("a0", "a1"), ("a5", "a2"), ("nobody", "a3")]
    return {
        "embed": run.embed(["a0", "a7"])["embedding"].to_pylist(),
        "embed_earlier": run.embed(["a1"], at="2024-01-03")["embedding"].to_pylist(),
        "score": run.score(pairs, horizon=None)["score"].to_pylist(),
    }


def _write_events(folder):
    generator, hour = np.random.default_rng(0), np.datetime64("2024-01-01T00:00:00")
    for name, events, accounts in zip(DAYS, (200, 30, 30), (12, 14, 16), strict=True):
        lines = ["sender,recipient,time,amount,type,flag"]
        for src in generator.integers(accounts, size=events):
            hour += np.timedelta64(generator.integers(2), "h")  # so that some events tie
            dst, kind = (src + generator.integers(3)) % accounts, generator.choice(["card", "wire"])
            lines.append(f"a{src},a{dst},{hour}Z,{generator.integers(1, 999)},{kind},{src % 2}")
        (folder / name).write_text("\n".join(lines) + "\n")
    ages = "".join(f"a{account},{20 + account}\n" for account in range(16))
    (folder / "accounts.csv").write_text(f"account,age\n{ages}")


def _train(folder, name):
    """Also keep a copy from just after its first checkpoint, as if it had been killed there."""
    write_losses = RunFolder.write_losses

    def write_and_copy(run, losses):
        write_losses(run, losses)
        if not (folder / f"{name}-unfinished").exists():
            shutil.copytree(run.url, folder / f"{name}-unfinished")

    options = _COMMON | RUNS[name] | {"checkpoint.every_steps": _SAVED_AT, "cluster.device": "cpu"}
    with mock.patch.object(RunFolder, "write_losses", write_and_copy):
        distgraph.train(options, store=folder / "store", out=folder / name, quiet=True)


def write(folder):
    _write_events(folder)
    accounts = {"node_table": folder / "accounts.csv"}
    first = {"path": folder / DAYS[0], "label": "flag", "node_features": "age"}
    distgraph.ingest(data=first | accounts, store=folder / "store", quiet=True)
    for name in RUNS:
        _train(folder, name)
    answers = {}
    for name in RUNS:
        run = distgraph.Run(folder / name)
        answers[name] = {"1": answers_of(run)}
        answers[name]["2"] = answers_of(run.update(folder / DAYS[1], data=accounts))
    with tempfile.TemporaryDirectory() as scratch:
        copy = shutil.copytree(folder, Path(scratch, "copy"))
        for name in RUNS:
            run = distgraph.Run(copy / name).update(copy / DAYS[2], data=accounts)
            answers[name]["3"] = answers_of(run)
    rounded = json.loads(json.dumps(answers), parse_float=lambda text: round(float(text), 6))
    (folder / "answers.json").write_text(json.dumps(rounded) + "\n")


if __name__ == "__main__":
    target = Path(__file__).parent / distgraph.__version__
    # A run records its paths, which should not be those of anybody's checkout.
    with tempfile.TemporaryDirectory() as scratch:
        write(Path(scratch))
        shutil.rmtree(target, ignore_errors=True)
        shutil.copytree(scratch, target, ignore=shutil.ignore_patterns(REPORT, "tensorboard"))
    target.chmod(0o755)
    print(f"Wrote {target}")
