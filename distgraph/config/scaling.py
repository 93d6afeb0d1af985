"""The options of the scaling sweep and of the capacity estimate."""

import re
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import BeforeValidator, Field, PositiveFloat, PositiveInt, model_validator

from distgraph.options import Options, Text, flattened
from distgraph.store.options import as_list

_SET_BY_THE_SUITE = re.compile(r"model|train\.batch_size|out|store|(data|cluster)(\..*)?")


def _spelt_out(value: Any) -> Any:
    """Accept 2e10, since nobody counts ten zeros."""
    is_short = isinstance(value, str) and re.fullmatch(r"\d+(\.\d+)?e\d\d?", value)
    return float(value) if is_short else value


Size = Annotated[int, BeforeValidator(_spelt_out), Field(ge=100)]
Sizes = Annotated[tuple[Size, ...], BeforeValidator(as_list)]
Counts = Annotated[tuple[PositiveInt, ...], BeforeValidator(as_list)]


class ScalingOptions(Options):
    """Each axis varies alone. A sweep takes the axes that are set, or a few values of each."""

    events: Sizes = ()
    """Graph sizes to sweep: a store's first so many events, or synthetic banks of these sizes."""
    trainers: Counts = ()
    """Numbers of trainers to sweep, on Ray."""
    samplers: Counts = ()
    """Numbers of samplers to sweep."""
    batch_sizes: Counts = ()
    """Global batch sizes to sweep."""
    launchers: Annotated[tuple[Literal["local", "ray"], ...], BeforeValidator(as_list)] = ()
    """local,ray compares the two, with one trainer."""
    weak: bool = False
    """Give each trainer of the sweep batch_size events and cluster.samplers samplers."""
    plan_ahead: bool = False
    """Make the plans before the clock starts, which sets the samplers' time aside."""
    repeats: PositiveInt = 1
    """Go through the sweep so often; the median counts."""
    model: Text = "nef_tgn"
    """The model to train, here and in suite=capacity."""
    options: dict[str, Any] = Field(default_factory=dict)
    """Further options of train, such as scaling.options.memory.precision=16."""

    @model_validator(mode="after")
    def _check_options(self) -> Self:
        for key, _ in flattened(self.options):
            if _SET_BY_THE_SUITE.fullmatch(key):
                own = "scaling.model" if key == "model" else key.removeprefix("train.")
                raise ValueError(f"Write {own} in place of scaling.options.{key}")
        return self


class Target(NamedTuple):
    """A run to estimate. What is None follows from the short run."""

    events: int
    nodes: int | None
    trainers: int | None
    samplers: int | None


class CapacityOptions(Options):
    """The four lists run side by side, a target to a place. A lone value holds for all."""

    events: Annotated[Sizes, Field(min_length=1)] = (1_000_000_000,)
    """Events of each run to estimate."""
    nodes: Sizes = ()
    """Their nodes. Default: as many for each event as the short run has."""
    trainers: Counts = ()
    """Their trainers, each with the short run's batch for one. Default: cluster.trainers."""
    samplers: Counts = ()
    """Their samplers. Default: as many for each trainer as the short run has."""
    fit_events: Size | None = None
    """Make the short run on a graph of so many events. Default: the whole data."""
    check: bool = False
    """Also train an epoch of each target for real, and report the estimate's errors."""
    trainers_per_machine: PositiveInt = 8
    """On the machines to size."""
    memory_gb: PositiveFloat = 1000
    """Each one's memory."""
    disk_gb: PositiveFloat = 8000
    """Each one's disk."""
    network_gbit: PositiveFloat = 100
    """Each one's network, in Gbit/s."""

    @property
    def targets(self) -> list[Target]:
        lists: list[Any] = [getattr(self, name) or (None,) for name in Target._fields]
        count = max(map(len, lists))
        return [Target(*(values[at % len(values)] for values in lists)) for at in range(count)]

    @model_validator(mode="after")
    def _check_lengths(self) -> Self:
        if len({len(getattr(self, name)) for name in Target._fields} - {0, 1}) > 1:
            raise ValueError(
                "capacity.events, nodes, trainers and samplers need one value, or equally many"
            )
        return self
