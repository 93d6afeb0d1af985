import csv
import json
import re
import runpy
import shlex
from pathlib import Path

import pyarrow.parquet as pq

from distgraph.cli import main

ROOT = Path(__file__).parents[1]


def test_the_tutorial_runs_as_written(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    blocks = re.findall(r"```(\w+)\n(.*?)```", (ROOT / "docs/tutorial.md").read_text(), re.DOTALL)
    for language, code in blocks:
        if language == "python":
            exec(code)
            continue
        for program, *arguments in map(shlex.split, code.splitlines()):
            if program == "python":
                runpy.run_path(str(ROOT / arguments[0]))
            else:
                main(arguments=arguments)

    said = capsys.readouterr().out
    assert "Made version 3" in said
    assert "Not point-in-time" in said
    assert json.loads(Path("runs/check/metrics.json").read_text())["test"]["auc"] > 0.8
    scores = pq.read_table("runs/defaults/scores.parquet")
    assert 0 < scores["label"].null_count < len(scores)
    with Path("leads.csv").open() as file:
        leads = list(csv.DictReader(file))
    assert len(leads) == 5 * len(pq.read_table("embeddings.parquet"))
    assert {lead["past_payments"] for lead in leads} == {"0"}
    assert json.loads(Path("leads.csv.json").read_text())["version"] == 3
