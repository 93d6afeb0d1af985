"""`distgraph JOB key=value ...`, and the scripts in jobs/."""

import argparse
import shlex
import shutil
import signal
import sys
from collections.abc import Callable, Sequence
from itertools import groupby
from typing import Any

from distgraph import __version__, api
from distgraph.config.bench import BenchConfig
from distgraph.config.compose import GROUPS_OF, choices, compose, leaves
from distgraph.config.ingest import IngestConfig
from distgraph.config.report import ReportConfig
from distgraph.config.run import RunConfig
from distgraph.config.use import (
    ClassifyConfig,
    EmbedConfig,
    EvaluateConfig,
    PredictConfig,
    UpdateConfig,
    UseConfig,
)
from distgraph.errors import DistgraphError
from distgraph.options import Options, flattened
from distgraph.reporting.summary import next_steps

_JOBS: dict[str, tuple[Callable[..., Any], type[Options]]] = {
    "ingest": (api.ingest, IngestConfig),
    "train": (api.train, RunConfig),
    "evaluate": (api.evaluate, EvaluateConfig),
    "embed": (api.embed, EmbedConfig),
    "predict": (api.predict, PredictConfig),
    "update": (api.update, UpdateConfig),
    "classify": (api.classify, ClassifyConfig),
    "report": (api.report, ReportConfig),
    "bench": (api.benchmark, BenchConfig),
}
_WHERE = ("cluster.", "memory.")  # listed after what a job does

# A run's precision is fixed, and only files can follow its events.
_NOT_FOR_A_RUN = ("memory.precision", "data.tgb", "data.events", "data.nodes", "data.seed")
_ON_A_RUN = {"data.path": "New events, as CSV or Parquet: a file, glob, folder or URL."}


def main(job: str | None = None, arguments: Sequence[str] | None = None) -> None:
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    if job is None:
        job, arguments = _jobs_parser().parse_args(arguments[:1] or ["--help"]).job, arguments[1:]
    parser = _job_parser(job)
    if {"-h", "--help"} & set(arguments):
        parser.epilog = _options_help(job)
    flags = vars(parser.parse_intermixed_args(arguments))
    try:
        result = _JOBS[job][0](dict(map(_option, flags.pop("options"))), **flags)
    except DistgraphError as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt as stop:
        resumes = "The same command with the same out resumes the run." * (job == "train")
        print("\nInterrupted.", *filter(None, (str(stop), resumes)), file=sys.stderr)
        sys.exit(128 + getattr(stop, "signal", signal.SIGINT))
    if job == "train" and "seed" in result and not flags["quiet"]:  # one run, and no sweep
        print(next_steps(result, _program()))


def _program() -> str:
    """Return what starts distgraph in the user's shell, whose environment may not be active."""
    inactive = sys.argv[0].endswith("/distgraph") and not shutil.which("distgraph")
    return shlex.quote(sys.argv[0]) if inactive else "distgraph"


def _option(argument: str) -> tuple[str, str | None]:
    key, equals, value = argument.partition("=")
    if not equals:
        raise DistgraphError(f"Expected key=value, such as data.path=FILE, but got {argument!r}.")
    # Hydra marks a key that its file lacks with a plus, which is never needed here.
    return key.lstrip("+"), None if value == "null" else value


def _jobs_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("distgraph", epilog="distgraph JOB --help lists its options.")
    parser.add_argument("--version", action="version", version=f"distgraph {__version__}")
    jobs = parser.add_subparsers(dest="job", required=True)
    for name in _JOBS:
        jobs.add_parser(name, help=_purpose(name))
    return parser


def _job_parser(job: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        f"distgraph {job}",
        description=_purpose(job),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("options", nargs="*", metavar="key=value", help="listed below")
    parser.add_argument("-q", "--quiet", action="store_true", help="print only errors and warnings")
    if job in GROUPS_OF:
        parser.add_argument("--config-dir", help="a folder with more model/, data/, ... files")
    if job == "train":
        parser.add_argument("-m", "--multirun", action="store_true", help="sweep key=1,2,3")
    return parser


def _purpose(job: str) -> str:
    return (_JOBS[job][0].__doc__ or "").partition(" Returns")[0]


def _options_help(job: str) -> str:
    schema = _JOBS[job][1]
    on_a_run = issubclass(schema, UseConfig)
    groups = ("cluster",) if on_a_run else GROUPS_OF.get(job, ())
    lines = [f"  {group}={'|'.join(choices(group))}" for group in groups]
    composed = compose(schema, job, {}).model_dump(mode="json") if job == "train" else {}
    defaults = {key: value for key, value in flattened(composed) if key != "out"}
    listed = [leaf for leaf in leaves(schema) if not (on_a_run and leaf[0] in _NOT_FOR_A_RUN)]
    listed.sort(key=lambda leaf: (leaf[0].startswith(_WHERE), "." in leaf[0]))
    for _, section in groupby(listed, key=lambda leaf: leaf[0].rpartition(".")[0]):
        lines += [""] * bool(lines)
        for key, field in section:
            default = _as_typed(defaults.get(key, field.default))
            about = _ON_A_RUN[key] if on_a_run and key in _ON_A_RUN else field.description
            required = " Required." if field.is_required() else ""
            lines.append(f"  {f'{key}={default}':<34} {about}{required}")
    return "\n".join(["options, with their defaults:", *lines])


def _as_typed(default: Any) -> str:
    """Spell a default as the command line takes it."""
    if isinstance(default, tuple | list):
        return ",".join(map(str, default))
    if isinstance(default, bool):
        return str(default).lower()
    return str(default) if isinstance(default, str | int | float) else ""
