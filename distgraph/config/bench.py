"""The options of a benchmark."""

from typing import Self

from pydantic import Field, PositiveInt, model_validator

from distgraph.config.run import ClusterOptions, new_run_name
from distgraph.options import Options, Text
from distgraph.store.options import DataOptions


class BenchConfig(Options):
    out: Text = Field(default_factory=new_run_name)
    """The folder for bench.json. Default: runs/DATE-TIME."""
    batch_size: int = Field(200, gt=0, le=2**26)
    """Events in a step, for every contender."""
    rounds: PositiveInt = 5
    """Timed passes for each contender, taken in turns; the median counts."""
    events: PositiveInt = 50_000
    """The most events in a pass."""
    data: DataOptions = DataOptions()
    cluster: ClusterOptions = ClusterOptions()

    @model_validator(mode="after")
    def _check_local(self) -> Self:
        if self.cluster.name != "local":
            raise ValueError("bench runs in one process, so cluster.name must be local")
        return self
