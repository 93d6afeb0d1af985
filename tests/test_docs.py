"""Every page's links, options and examples. A new page in docs/ is checked like the rest."""

import csv
import json
import re
import runpy
import shutil
import subprocess
import tomllib
from contextlib import chdir, suppress
from pathlib import Path

import pyarrow.csv
import pyarrow.parquet as pq
import pytest

import distgraph
from distgraph import api
from distgraph.cli import main
from distgraph.config.bench import BenchConfig
from distgraph.config.compose import compose, leaves
from distgraph.config.run import RunConfig
from distgraph.config.use import ClassifyConfig
from graphs import SMALL, habitual_events
from manual import PAGES, ROOT, anchors_of, examples_of, job_in, prose_of, spans_of, words_of

README, TUTORIAL = ROOT / "README.md", ROOT / "docs/tutorial.md"
MAKEFILE, PAYMENTS = (ROOT / "Makefile").read_text(), "payments.csv"
TOY = SMALL | {"train.max_steps": 2, "seeds": 1, "eval.ranked_events": 10}
OUT_OF_REACH = re.compile(r"://|cuda|=gpu|=tgbl|^bench$|^--help$")
PLACEHOLDER = re.compile(r"…|(^|=)[A-Z][A-Z_]*\b")
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


class Parsed(Exception):
    pass


def parse(arguments, in_ray_job=False):
    """A job opens its progress display once its options hold."""

    def stop(quiet):
        raise Parsed

    with pytest.MonkeyPatch.context() as patch, suppress(Parsed):
        patch.setattr(api, "_progress", stop)
        patch.setattr(api, "inside_ray_job", lambda: in_ray_job)
        try:
            main(arguments=arguments)
        except SystemExit as exit:
            return exit.code


@pytest.fixture(scope="module")
def toy_files(tmp_path_factory):
    """A twentieth of the tutorial's payments, and the other files that pages name."""
    with chdir(folder := tmp_path_factory.mktemp("files")):
        runpy.run_path(str(ROOT / "examples/tutorial/make_files.py"))
        payments = Path("payments.csv").read_text().splitlines(keepends=True)[::20]
        Path("payments.csv").write_text("".join(payments))
        rows = list(csv.DictReader(payments))
        accounts = sorted({row["sender"] for row in rows})
        facts = (f"{one},{n},{'ab'[n % 2]},{n % 3}\n" for n, one in enumerate(accounts))
        Path("accounts.csv").write_text("account,balance,segment,branch\n" + "".join(facts))
        Path("clients.csv").write_text("\n".join(accounts[:5]))
        Path("pairs.csv").write_text(f"src,dst\n{accounts[0]},{accounts[1]}\n")
        (partition := Path("lake/country=DE/year=2024")).mkdir(parents=True)
        pq.write_table(pyarrow.csv.read_csv("payments.csv"), partition / "part.parquet")
    return folder


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def at_toy_size(checkout, toy_files, monkeypatch):
    def shrunk(schema, job, options, config_dir=None):
        as_written = compose(schema, job, options, config_dir)
        if job == "bench" or options.get("protocol") == "tgb":
            return as_written
        options = dict(options)
        if config_dir is None:
            options.pop("data", None)  # a public set
        reads_files = options.keys() & {"data", "data.path", "data.query"}
        if not reads_files and (job == "ingest" or "store" not in options):
            options |= {"data.events": 1000, "data.nodes": 100}
        return compose(schema, job, options | (TOY if job == "train" else {}), config_dir)

    shutil.copytree(toy_files, checkout, dirs_exist_ok=True)
    monkeypatch.setattr(api, "compose", shrunk)


def supply(job, arguments):
    """Make what a command reads, if no command before it on the page has."""
    options = dict(word.split("=", 1) for word in arguments if "=" in word)
    missing = {key: value for key, value in options.items() if not any(Path().glob(value or "."))}
    if "data.path" in missing:
        file = Path(missing["data.path"].replace("*", "any"))
        file.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(next(Path().glob("lake/*/*/*")) if file.suffix != ".csv" else PAYMENTS, file)
    if run := missing.get("run") or missing.get("runs"):
        distgraph.train(data={"path": PAYMENTS}, out=run.replace("*", "any"), quiet=True)
    if "store" in missing and job == "train" and "data.path" not in options:
        distgraph.ingest(data={"path": PAYMENTS}, store=missing["store"], quiet=True)


def follow(page, monkeypatch):
    names = {}
    for kind, code in examples_of(page):
        print(">", code)
        words = words_of(code) if kind == "shell" else []
        if kind == "python":
            exec(code, names)
        elif words[0] in ("mkdir", "echo"):
            subprocess.run(code, shell=True, check=True)
        elif words[0] == "python" and words[1].startswith("examples/"):
            runpy.run_path(words[1])
        elif arguments := job_in(words):
            if words[0].startswith("PYTHONPATH="):
                monkeypatch.syspath_prepend(words[0].partition("=")[2])
            given = [word for word in arguments if not PLACEHOLDER.search(word)]
            assert not parse(given, in_ray_job=words[0] == "ray")
            if given == arguments and not any(map(OUT_OF_REACH.search, arguments)):
                supply(arguments[0], arguments)
                main(arguments=[word for word in arguments if not word.startswith("cluster")])


def test_the_tutorial_runs_as_written(checkout, monkeypatch, capsys):
    follow(TUTORIAL, monkeypatch)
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


def test_the_readmes_examples_run_as_written_and_leave_the_files_that_it_names(
    checkout, monkeypatch
):
    rows = [f"a{src},a{dst},{time}\n" for src, dst, time in habitual_events(330)]
    for name, part in ((PAYMENTS, rows[:300]), ("next-day.csv", rows[300:])):
        Path(name).write_text("sender,recipient,time\n" + "".join(part))
    follow(README, monkeypatch)
    for name in ("metrics.json", "report.html", "versions/2/version.json"):
        assert Path("runs/first", name).exists()
    assert len(pq.read_table("leads.parquet")) == 10 * len(pq.read_table("embeddings.parquet"))


def test_the_demo_says_what_it_found_and_what_it_suggests_runs(checkout, capsys):
    (demo,) = re.findall(r"demo: setup\n\t\$\(BIN\)/distgraph (.*)", MAKEFILE)
    main(arguments=[*words_of(demo), "data.events=2000"])
    (metrics,) = checkout.glob("runs/*/metrics.json")
    said, auc = capsys.readouterr().out, json.loads(metrics.read_text())["test"]["auc"]
    assert f"above a random one {auc:.1%} of the time" in said
    *on_the_run, on_a_file = map(words_of, re.findall(r": \S*distgraph (.*)", said))
    assert not parse(on_a_file)
    for arguments in on_the_run:
        main(arguments=arguments)
    assert all(Path(name).exists() for name in ("leads.csv", "embeddings.parquet"))


@pytest.mark.parametrize("page", sorted(set(PAGES) - {README, TUTORIAL}), ids=lambda p: p.name)
def test_a_pages_examples_run_at_toy_size(page, at_toy_size, monkeypatch):
    follow(page, monkeypatch)


@each_page
def test_the_commands_and_options_in_a_pages_text_exist(page):
    schemas = (RunConfig, BenchConfig, ClassifyConfig)
    options = {key for schema in schemas for key, _ in leaves(schema)}
    groups = "|".join({key.partition(".")[0] for key in options if "." in key})
    for span in spans_of(page):
        for key in re.findall(rf"(?:^| )((?:{groups})(?:\.[a-z_]+)+)(?:=| |$)", span):
            is_file = key.endswith((".py", ".json", ".yaml", ".parquet", ".csv", ".html"))
            known = (f"{key}.".startswith(f"{o}.") or o.startswith(f"{key}.") for o in options)
            assert is_file or any(known), key
        if re.match("distgraph [a-z]+ ", span):
            given = [word for word in span.split()[1:] if not PLACEHOLDER.search(word)]
            faults = (parse(given) or "").splitlines()
            assert all(fault.endswith(" is required.") for fault in faults), (span, faults)


@each_page
def test_what_a_page_asks_of_other_programs_exists(page):
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    commands = [words_of(code) for kind, code in examples_of(page) if kind == "shell"]
    for program, *arguments in commands:
        if program == "make":
            assert f"\n{arguments[0]}:" in MAKEFILE
        elif program == "pip":
            for listed in re.findall(r"\[(.*)\]", " ".join(arguments)):
                assert set(listed.split(",")) <= extras["optional-dependencies"].keys()
        elif program == "ray":
            from ray.scripts.scripts import cli as command

            while hasattr(command, "commands"):
                command = command.commands[arguments.pop(0)]
            with chdir(ROOT):
                command.make_context(program, arguments)
    for word in [*spans_of(page), *(word for words in commands for word in words)]:
        if re.fullmatch(r"(configs|distgraph/\w+|examples|infra|tests)/[\w./-]*", word):
            assert (ROOT / word).exists() or word.startswith("distgraph/predictions"), word


@each_page
def test_a_pages_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose_of(page)):
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not anchor or anchor in anchors_of(target), f"{file}#{anchor}"


def test_the_readme_lists_every_page():
    assert all(f"](docs/{page.name})" in README.read_text() for page in PAGES[1:])
