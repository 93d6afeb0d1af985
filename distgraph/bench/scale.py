"""Measures ingest and training on a large synthetic bank and on hard ones, against small ones."""

import shutil
from pathlib import Path
from typing import Any

from distgraph.bench.fresh_process import disk_bytes, measure
from distgraph.bench.machine import describe_machine
from distgraph.config.bench import BenchConfig
from distgraph.config.compose import compose
from distgraph.config.run import RunConfig
from distgraph.errors import DistgraphError
from distgraph.options import flattened
from distgraph.progress import Progress
from distgraph.reporting.summary import aligned
from distgraph.run_folder import RunFolder
from distgraph.store.location import Location
from distgraph.store.synthetic import SyntheticBank

_HARD_CASES = ("hub", "dates", "many_nodes")
_PHASES = ("early", "late", "validation")

type Figures = dict[str, dict[str, Any]]  # by measurement


def measure_scale(config: BenchConfig, progress: Progress) -> dict[str, Any]:
    suite, sizes = _Suite(config, progress), config.scale
    events = sizes.case_events
    for name, bank in {
        "small": SyntheticBank(sizes.small_events),
        "ordinary": SyntheticBank(events),
        "hub": SyntheticBank(events, hub_share=0.3),
        "dates": SyntheticBank(events, events_per_day=events // 10),
        "many_nodes": SyntheticBank(events, events * 9 // 10),
    }.items():
        against = "ordinary" if name in _HARD_CASES else name
        suite.ingest(name, name, bank, range(bank.events), against)
        if name == "small":
            suite.train(name, name, against)  # compiles the kernels, and is then measured again
        suite.train(name, name, against)
        shutil.rmtree(suite.store(name))

    bank = SyntheticBank(sizes.events, sizes.nodes)
    suite.ingest("large", "large", bank, range(bank.events), "ordinary")
    suite.train("large", "large", "small")
    suite.train("large_on_disk", "large", "small", placement="disk")
    appended = range(bank.events, bank.events + sizes.appended_events)
    suite.ingest("append", "large", bank, appended, "large")
    suite.train("appended", "large", "small")

    share = suite.ingests["append"]["seconds"] / suite.ingests["large"]["seconds"]
    report = suite.save(append_share=share)
    tables = [_ingest_table(suite.ingests), f"Appending took {share:.1%} of the large ingest"]
    tables += [_training_table(suite.trainings)] if suite.trainings else []
    progress.say("\n\n".join(["", *tables, f"Results and the large store are in {suite.folder}"]))
    return report


class _Suite:
    def __init__(self, config: BenchConfig, progress: Progress) -> None:
        self._config, self._progress = config, progress
        self.folder, self._banks = (
            RunFolder.at(config.out),
            Path(RunFolder.at(config.out) / "banks"),
        )
        self.ingests: Figures = {}
        self.trainings: Figures = {}
        self._training = {"model": config.scale.model, "train.batch_size": config.batch_size}
        self._training |= flattened({"cluster": config.cluster.model_dump()})
        compose(RunConfig, "train", self._training)  # a mistake should not wait for an ingest
        if not Location.of(config.out).is_local or self._banks.exists():
            raise DistgraphError(f"{self.folder}: suite=scale needs a new local folder as out.")
        self._banks.mkdir(parents=True)

    def store(self, name: str) -> Path:
        return self._banks / name

    def ingest(
        self, name: str, store: str, bank: SyntheticBank, events: range, against: str
    ) -> None:
        self._progress.say(f"Ingest: {name}")
        file, folder = self._banks / f"{name}.parquet", self.store(store)
        bank.write_period(file, events.start, events.stop, self._progress)
        figures = self.ingests[name] = measure(
            "distgraph.bench.timed_ingest:time_ingest",
            self._progress,
            watched=folder,
            path=str(file),
            store=str(folder),
            memory_gb=self._config.data.memory_gb,
        )
        file.unlink()
        figures["store_gb"] = disk_bytes(folder) / 1e9
        figures["seconds_per_event"] = figures["seconds"] / figures["events"]
        figures["against"] = against
        figures["cost"] = figures["seconds_per_event"] / self.ingests[against]["seconds_per_event"]
        self.save()

    def train(self, name: str, store: str, against: str, placement: str = "auto") -> None:
        if not self._config.scale.steps:
            return
        self._progress.say(f"Training: {name}")
        figures = self.trainings[name] = measure(
            "distgraph.bench.timed_training:time_training",
            self._progress,
            store=str(self.store(store)),
            options=self._training | {"memory.placement": placement},
            steps=self._config.scale.steps,
        )
        figures["against"] = against
        for phase in _PHASES:
            rate = f"{phase}_events_per_second"
            figures[f"{phase}_share"] = figures[rate] / self.trainings[against][rate]
        self.save()

    def save(self, **more: float) -> dict[str, Any]:
        """A suite that is cut short keeps what it has measured."""
        report = {
            "scale": self._config.scale.model_dump(),
            "batch_size": self._config.batch_size,
            "ingest": self.ingests,
            "training": self.trainings,
            **more,
            "machine": describe_machine(self._config.cluster, "duckdb"),
        }
        self.folder.write_json("bench.json", report)
        return report


def _ingest_table(ingests: Figures) -> str:
    head = [
        "ingest",
        "events",
        "nodes",
        "s",
        "cost per event",
        "private GB",
        "peak disk GB",
        "store GB",
    ]
    rows = [
        [
            name,
            f"{figures['events']:,}",
            f"{figures['nodes']:,}",
            f"{figures['seconds']:.1f}",
            "" if figures["against"] == name else f"{figures['cost']:.2f} x {figures['against']}",
            *(f"{figures[key]:.2f}" for key in ("private_gb", "disk_gb", "store_gb")),
        ]
        for name, figures in ingests.items()
    ]
    return aligned([head, *rows])


def _training_table(trainings: Figures) -> str:
    head = ["events/s", *_PHASES, "share of", "first step s", "private GB"]
    rows = [
        [
            name,
            *(
                f"{figures[f'{phase}_events_per_second']:,.0f} ({figures[f'{phase}_share']:.0%})"
                for phase in _PHASES
            ),
            figures["against"],
            f"{figures['seconds_to_first_step']:.1f}",
            f"{figures['private_gb']:.2f}",
        ]
        for name, figures in trainings.items()
    ]
    return aligned([head, *rows])
