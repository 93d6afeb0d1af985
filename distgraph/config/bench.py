"""The options of a benchmark."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, PositiveInt, model_validator

from distgraph.config.run import ClusterOptions, new_run_name
from distgraph.config.scaling import CapacityOptions, ScalingOptions
from distgraph.options import Options, Text
from distgraph.store.options import DataOptions, as_list

StreamModel = Literal["tgn", "nef_tgn", "nef_tgn_paper", "jodie", "dyrep"]
ON_ANY_CLUSTER = ("scaling", "capacity")  # the other suites run in one process


class ScaleOptions(Options):
    events: int = Field(100_000_000, ge=1000)
    """Events in the large bank."""
    nodes: int | None = Field(None, ge=2)
    """Accounts in the large bank. Default: a tenth of its events."""
    appended_events: PositiveInt = 1_000_000
    """Events to append to the large bank."""
    case_events: int = Field(10_000_000, ge=1000)
    """Events in the ordinary bank that ingest is compared with, and in each hard case."""
    small_events: int = Field(1_000_000, ge=1000)
    """Events in the bank that training is compared with."""
    model: Text = "nef_tgn"
    """The model to train."""
    steps: int = Field(500, ge=0)
    """Timed steps in each measurement of training; 0 measures ingest alone."""

    @model_validator(mode="after")
    def _check_sizes(self) -> Self:
        if self.nodes and self.nodes > self.events:
            raise ValueError(f"scale.nodes cannot exceed scale.events, which is {self.events}")
        return self


class SnapshotOptions(Options):
    edges: int = Field(50_000, ge=10)
    """Edges in the snapshots that are timed in both graphs."""
    small_nodes: int = Field(100_000, ge=20)
    """Nodes in the small graph."""
    large_nodes: int = Field(5_000_000, ge=20)
    """Nodes in the large graph."""
    large_edges: int = Field(5_000_000, ge=10)
    """Edges in the large snapshot."""


class JobOptions(Options):
    events: int = Field(2_000_000, ge=1000)
    """Events in the bank that the jobs are timed on."""
    nodes: int = Field(1_000_000, ge=2)
    """Its accounts."""
    model: Text = "nef_tgn"
    """The model to train."""
    steps: int = Field(2000, ge=2)
    """The most training steps."""
    sources: PositiveInt = 20_000
    """Accounts to predict for."""
    labels: PositiveInt = 20_000
    """Accounts with a label to classify."""
    through: Literal["python", "command", "ray"] = "python"
    """How the jobs are called. With ray, each starts a cluster of its own."""


class BenchConfig(Options):
    suite: Literal[
        "throughput", "race", "walks", "scale", "snapshots", "jobs", "scaling", "capacity"
    ] = "throughput"
    """throughput, race, walks: beside a peer. scale, snapshots, jobs; scaling, capacity."""
    out: Text = Field(default_factory=new_run_name)
    """The folder for bench.json. Default: runs/DATE-TIME."""
    store: Text | None = None
    """The store to measure on, or to ingest data.path into (scaling, capacity)."""
    models: Annotated[tuple[StreamModel, ...], BeforeValidator(as_list), Field(min_length=1)] = (
        "tgn",
        "nef_tgn",
    )
    """The models to time beside PyG; nef_tgn_paper takes its authors' settings (throughput)."""
    batch_size: int = Field(200, gt=0, le=2**26)
    """Events in a step, for every contender."""
    rounds: PositiveInt = 5
    """Timed passes for each contender, taken in turns; the median counts."""
    events: PositiveInt = 50_000
    """The most events in a pass."""
    scale: ScaleOptions = ScaleOptions()
    snapshots: SnapshotOptions = SnapshotOptions()
    jobs: JobOptions = JobOptions()
    scaling: ScalingOptions = ScalingOptions()
    capacity: CapacityOptions = CapacityOptions()
    data: DataOptions = DataOptions()
    cluster: ClusterOptions = ClusterOptions()

    @model_validator(mode="after")
    def _check_suite(self) -> Self:
        if self.suite not in ON_ANY_CLUSTER and (self.cluster.name != "local" or self.store):
            raise ValueError(f"cluster=ray and store need suite={' or '.join(ON_ANY_CLUSTER)}")
        trainers = self.capacity.trainers
        if self.suite == "capacity" and self.cluster.trainers == 1 < max(trainers, default=1):
            raise ValueError(
                "capacity.trainers above 1 needs a short run that exchanges rows. "
                "Set cluster=ray cluster.trainers=2"
            )
        return self
