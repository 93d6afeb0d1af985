"""Where each set-up's time went."""

from collections.abc import Sequence
from typing import NamedTuple

from distgraph.reporting.setups import Setup
from distgraph.reporting.summary import Table


class Timing(NamedTuple):
    setup: Setup
    seconds: dict[str, float]  # every timing on a page has the same phases, in the same order

    @property
    def total(self) -> float:
        return sum(self.seconds.values())

    def figure(self, phase: str) -> str:
        return f"{duration(self.seconds[phase])} ({self.seconds[phase] / self.total:.0%})"


def timings_of(setups: Sequence[Setup]) -> list[Timing]:
    timed = [setup for setup in setups if any(setup.metrics.get("seconds", {}).values())]
    phases = {phase: 0.0 for setup in timed for phase in setup.metrics["seconds"]}
    return [Timing(setup, phases | setup.metrics["seconds"]) for setup in timed]


def time_table(timings: Sequence[Timing]) -> Table:
    rows = ([own.setup.name, *map(duration, own.seconds.values())] for own in timings)
    return [["", *timings[0].seconds], *rows]


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:.1f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"
