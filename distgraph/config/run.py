"""The options of a training run."""

import secrets
from datetime import UTC, datetime
from typing import Annotated, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from distgraph.config.model import ModelOptions
from distgraph.options import Options, Text
from distgraph.store.options import DataOptions

Moment = Annotated[str, BeforeValidator(str)]
Share = Annotated[float, Field(ge=0, lt=1)]
Bits = Annotated[Literal[16, 32], BeforeValidator(lambda bits: bits and int(bits))]
Seed = Annotated[int, Field(ge=0, lt=2**31)]

_WHOLE_SNAPSHOT = 2**40


def new_run_name() -> str:
    return f"runs/{datetime.now(UTC):%Y%m%d-%H%M%S}-{secrets.token_hex(2)}"


class ProtocolOptions(Options):
    name: Literal["holdout", "paper", "dyglib", "tgb", "live", "fixed"] = "holdout"
    """How events are split and scored; set by protocol=NAME."""
    validation_share: Share = 0.1
    """Share of the events that validate."""
    test_share: Share = 0.1
    """Share of the events, the latest, that test."""
    validation_from: Moment | None = None
    """Start validation at this date or time, in place of a share."""
    test_from: Moment | None = None
    """Start the test at this date or time, in place of a share."""
    node_mask: Share = 0.0
    """Share of the later nodes hidden from training (paper)."""
    edge_mask: Share = 0.0
    """Share of the events dropped (paper)."""
    inductive: bool = False
    """Score events with one hidden node, not those with none (paper)."""
    masking: Literal["text", "reference"] = "text"
    """Mask as the paper's text says, or as its authors' code, whose test_share is 0.2 (paper)."""
    rank_validation: bool = False
    """Also report the MRR of the validation edges, to choose settings by (live)."""
    first_test_step: int | None = Field(None, ge=0)
    """The first scored step from one snapshot to the next, from 0, in place of a share (fixed)."""
    both_ways: bool = False
    """A reversed copy of each edge is a label too (live, fixed)."""

    @property
    def by_snapshot(self) -> bool:
        return self.name in ("live", "fixed")

    @model_validator(mode="after")
    def _check_fit(self) -> Self:
        if self.validation_share + self.test_share >= 1:
            raise ValueError("protocol.validation_share and test_share leave nothing to train on")
        masked = self.node_mask or self.edge_mask or self.inductive or self.masking != "text"
        if masked and self.name != "paper":
            raise ValueError("masks and protocol.inductive need protocol=paper")
        if self.by_snapshot and (self.validation_from or self.test_from):
            raise ValueError("protocol.validation_from and test_from need protocol=holdout")
        if self.rank_validation and self.name != "live":
            raise ValueError("protocol.rank_validation needs protocol=live")
        if self.first_test_step is not None and self.name != "fixed":
            raise ValueError("protocol.first_test_step needs protocol=fixed")
        if self.both_ways and not self.by_snapshot:
            raise ValueError("protocol.both_ways needs protocol=live or fixed")
        if self.inductive and not self.node_mask:
            raise ValueError("protocol.inductive needs a protocol.node_mask above 0")
        return self


class TrainOptions(Options):
    epochs: PositiveInt = 30
    """The most passes over the training events."""
    patience: PositiveInt = 5
    """Stop after this many epochs without a better validation score."""
    batch_size: int = Field(200, gt=0, le=2**26)
    """The most events in a step, over all trainers."""
    batch_seconds: float | None = Field(None, gt=0, le=1e9)
    """Also end a step with each time window of this length."""
    max_steps: PositiveInt | None = None
    """End training after this many steps."""
    refit: bool = False
    """After the test, train on the held-out events too, and save that as version 2."""
    share: float = Field(1.0, gt=0, le=1)
    """Learn from only this share of the training events, the first; memory takes in the rest."""
    optimizer: Literal["adam", "nadam", "sgd"] = "adam"
    """SGD has momentum 0.9."""
    learning_rate: PositiveFloat = 1e-3
    """The optimiser's."""
    weight_decay: NonNegativeFloat = 0.0
    """An L2 penalty on the weights."""
    precision: Bits = 32
    """16 computes in bfloat16; the weights stay in 32 bits."""
    negatives: int = Field(1, ge=1, le=1000)
    """Training negatives for each event."""
    averaging: Share = 0.99
    """Keep a moving average of the weights with this decay a step, and use it; 0 turns it off."""
    historical_share: Share = 0.0
    """Share of the training negatives that are pairs from the past."""
    any_source: bool = False
    """Draw a negative's source at random too (live, fixed)."""
    snapshot_steps: PositiveInt = 3
    """The most steps on a snapshot, rounded up to whole passes over it (live, fixed)."""
    snapshot_patience: PositiveInt | None = None
    """Leave a snapshot after this many passes without a lower validation loss (live, fixed)."""
    restart: bool = False
    """Give each snapshot a fresh optimiser, with a cosine schedule (live, fixed)."""
    meta: float | None = Field(None, gt=0, le=1)
    """Reptile: start each snapshot from meta weights that move this far to its result (live)."""


class EvalOptions(Options):
    enabled: bool = True
    """If false, skip validation, the test and the closing replay."""
    ranked_events: int = Field(2000, ge=0)
    """MRR ranks a seeded sample of about this many test events, or sources of a snapshot."""
    ranked_negatives: PositiveInt = 100
    """Each against this many random destinations (holdout, live)."""


class ClusterOptions(Options):
    name: Literal["local", "ray"] = "local"
    """Where samplers and trainers run."""
    address: str | None = None
    """The Ray cluster to join. Default: the job's, RAY_ADDRESS, or a new one on this machine."""
    trainers: PositiveInt = 1
    """Trainer processes, one for each GPU. More than one needs Ray."""
    samplers: PositiveInt | None = None
    """Samplers. Default: as many as the cores allow, but one for CPU trainers on Ray."""
    threads: PositiveInt | None = None
    """CPU threads for each trainer. Default: what its steps can use of its share of the cores."""
    device: Literal["auto", "cpu", "cuda"] = "auto"
    """Where trainers compute; auto takes GPUs if there are any."""
    cuda_graphs: bool = True
    """Replay a GPU's steps as CUDA graphs, where the model allows."""
    placement: Literal["auto", "resources"] = "auto"
    """`resources` asks for Ray's custom resources trainer and sampler before any node has them."""
    wait_seconds: PositiveInt = 60
    """Wait so long for nodes that the cluster lacks."""
    timeout_seconds: PositiveInt = 900
    """Replace a trainer or sampler that has hung for so long."""
    restarts: int = Field(3, ge=0)
    """Restart the trainers from the last checkpoint at most so often."""

    @property
    def sampler_count(self) -> int:
        return self.samplers or 1

    @model_validator(mode="after")
    def _check_launcher(self) -> Self:
        if self.name == "local" and (self.trainers > 1 or self.address):
            raise ValueError("cluster.trainers above 1 and cluster.address need cluster=ray")
        return self


class MemoryOptions(Options):
    placement: Literal["auto", "gpu", "host", "disk"] = "auto"
    """Where a trainer keeps its node rows; auto takes the fastest place with room."""
    precision: Bits = 32
    """Bits for each stored value; 16 halves the rows."""


class CheckpointOptions(Options):
    every_seconds: PositiveFloat = 300
    """Save this often and after each epoch; after a slow save, wait 30 times its length."""
    every_steps: PositiveInt | None = None
    """Also save after so many steps."""
    keep: int = Field(2, ge=2)
    """Checkpoints to keep, so that a damaged one has one to fall back on."""


class RunConfig(Options):
    out: Text = Field(default_factory=new_run_name)
    """The run's folder or URL. Default: runs/DATE-TIME. An unfinished run there resumes."""
    store: Text | None = None
    """The store to train on, or to ingest data.path into. Default: OUT/store."""
    seed: Seed = 0
    """Fixes the weights, walks, negatives and masks."""
    seeds: PositiveInt = 1
    """Repeat with this many seeds, counting from seed, and report mean and deviation."""
    data: DataOptions = DataOptions()
    model: ModelOptions = ModelOptions()
    protocol: ProtocolOptions = ProtocolOptions()
    train: TrainOptions = TrainOptions()
    eval: EvalOptions = EvalOptions()
    cluster: ClusterOptions = ClusterOptions()
    memory: MemoryOptions = MemoryOptions()
    checkpoint: CheckpointOptions = CheckpointOptions()

    @property
    def events_per_step(self) -> int:
        """A model that updates every node takes each snapshot whole."""
        return _WHOLE_SNAPSHOT if self.model.roland.updates_all else self.train.batch_size

    @model_validator(mode="after")
    def _check_family(self) -> Self:
        if self.protocol.by_snapshot and not self.model.snapshot:
            raise ValueError(f"protocol={self.protocol.name} needs model=roland or roland_paper")
        if self.protocol.by_snapshot and (self.train.share < 1 or self.train.historical_share):
            raise ValueError("train.share and historical_share need a protocol such as holdout")
        if self.train.precision == 16 and (self.model.snapshot or self.model.nef.encoder != "mlp"):
            raise ValueError("train.precision=16 is not for ROLAND, or the paper's walk encoders")
        if self.model.snapshot and self.train.batch_seconds:
            raise ValueError("train.batch_seconds is for stream models; set model.snapshot")
        return self
