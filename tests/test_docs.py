import csv
import json
import re
import runpy
import shlex
from pathlib import Path

import pyarrow.parquet as pq

from distgraph.cli import main
from graphs import habitual_events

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


def test_the_readmes_first_examples_run_and_leave_the_files_that_it_names(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (demo,) = re.findall(
        r"demo: setup\n\t\$\(BIN\)/distgraph (.*)", (ROOT / "Makefile").read_text()
    )
    main(arguments=[*shlex.split(demo), "data.events=2000"])
    assert len(list(tmp_path.glob("runs/*/metrics.json"))) == 1

    rows = [f"a{src},a{dst},{time}\n" for src, dst, time in habitual_events(330)]
    for name, part in (("payments.csv", rows[:300]), ("next-day.csv", rows[300:])):
        Path(name).write_text("sender,recipient,time\n" + "".join(part))
    for command in re.findall(r"^distgraph (\w+ \w.*)", (ROOT / "README.md").read_text(), re.M):
        if "=" in command:
            main(arguments=shlex.split(command))
    for name in ("metrics.json", "report.html", "versions/2/version.json"):
        assert Path("runs/first", name).exists()
    assert len(pq.read_table("leads.parquet")) == 10 * len(pq.read_table("embeddings.parquet"))
