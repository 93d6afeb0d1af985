"""What the driver tells the trainers."""

from dataclasses import dataclass
from typing import Any

from distgraph.config.run import RunConfig


@dataclass(frozen=True)
class Crew:
    config: RunConfig
    gpus: bool
    folder: Any  # a reference, so that the processes in between import nothing for it
    job: Any  # likewise, to the pickled programme and task
    course: list[Any]  # likewise; Ray fetches an argument for each call, unless it is in a list
    samplers: list[Any]
    conductor: Any

    @property
    def exchange_seconds(self) -> int:
        """The longest wait for a peer. The driver's watch comes first: it can name who hangs."""
        return 3 * self.config.cluster.timeout_seconds + 60
