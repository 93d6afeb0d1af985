"""`distgraph JOB key=value ...`, and the scripts in jobs/."""

import argparse
import signal
import sys
from collections.abc import Callable, Sequence
from typing import Any

from distgraph import api
from distgraph.config.bench import BenchConfig
from distgraph.config.compose import BENCH_GROUPS, GROUPS, choices, compose, leaves
from distgraph.config.ingest import IngestConfig
from distgraph.config.report import ReportConfig
from distgraph.config.run import RunConfig
from distgraph.config.use import (
    ClassifyConfig,
    EmbedConfig,
    EvaluateConfig,
    PredictConfig,
    UpdateConfig,
)
from distgraph.errors import DistgraphError
from distgraph.options import Options, flattened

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
_GROUPS_OF = {"ingest": ("data",), "train": GROUPS, "bench": BENCH_GROUPS}  # of files in configs/


def main(job: str | None = None, arguments: Sequence[str] | None = None) -> None:
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    if job is None:
        job, arguments = _jobs_parser().parse_args(arguments[:1]).job, arguments[1:]
    parser = _job_parser(job)
    if {"-h", "--help"} & set(arguments):
        parser.epilog = _options_help(job)
    flags = vars(parser.parse_intermixed_args(arguments))
    try:
        _JOBS[job][0](dict(map(_option, flags.pop("options"))), **flags)
    except DistgraphError as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt as stop:
        resumes = "The same command with the same out resumes the run." * (job == "train")
        print("\nInterrupted.", *filter(None, (str(stop), resumes)), file=sys.stderr)
        sys.exit(128 + getattr(stop, "signal", signal.SIGINT))


def _option(argument: str) -> tuple[str, str | None]:
    key, equals, value = argument.partition("=")
    if not equals:
        raise DistgraphError(f"Expected key=value, such as data.path=FILE, but got {argument!r}.")
    # Hydra marks a key that its file lacks with a plus, which is never needed here.
    return key.lstrip("+"), None if value == "null" else value


def _jobs_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("distgraph")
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
    parser.add_argument("-q", "--quiet", action="store_true", help="print only errors")
    if job in _GROUPS_OF:
        parser.add_argument("--config-dir", help="a folder with more model/, data/, ... files")
    if job == "train":
        parser.add_argument("-m", "--multirun", action="store_true", help="sweep key=1,2,3")
    return parser


def _purpose(job: str) -> str:
    return (_JOBS[job][0].__doc__ or "").partition(" Returns")[0]


def _options_help(job: str) -> str:
    schema = _JOBS[job][1]
    lines = [f"  {group}={'|'.join(choices(group))}" for group in _GROUPS_OF.get(job, ())]
    composed = compose(schema, job, {}).model_dump(mode="json") if job == "train" else {}
    defaults = {key: value for key, value in flattened(composed) if key != "out"}
    for key, field in sorted(leaves(schema), key=lambda leaf: leaf[0].startswith(_WHERE)):
        default = defaults.get(key, None if field.is_required() else field.default)
        shown = ",".join(default) if isinstance(default, tuple | list) else default
        shown = shown if isinstance(shown, str | int | float) else ""
        required = " Required." if field.is_required() else ""
        lines.append(f"  {f'{key}={shown}':<34} {field.description}{required}")
    return "\n".join(["options, with their defaults:", *lines])
