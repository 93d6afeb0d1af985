"""What the driver tells Ray Train, and the trainers."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from distgraph.config.run import RunConfig
    from distgraph.run_folder import RunFolder


@dataclass(frozen=True)
class Order:
    """Plain values, so that the processes between driver and trainers import nothing for them."""

    trainers: int
    resources: dict[str, float]  # for each
    gpus: bool
    restarts: int
    one_node: bool  # and the cluster will get no more
    conductor: Any
    crew: Any  # a reference to it


@dataclass(frozen=True)
class Crew:
    config: RunConfig
    folder: RunFolder
    job: Any  # a reference to the pickled programme and task, so that no trainer keeps the bytes
    # A reference that goes with each request, since Ray warns of one that a restart needs. Unless
    # it is in a list, Ray fetches it each time.
    course: list[Any]
    samplers: list[Any]
    conductor: Any

    @property
    def exchange_seconds(self) -> int:
        """The longest wait for a peer. The driver's watch comes first: it can name who hangs."""
        return 3 * self.config.cluster.timeout_seconds + 60
