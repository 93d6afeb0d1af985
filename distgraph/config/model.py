"""The switches that turn one set of parts into each model."""

import re
from typing import Annotated, Any, Literal, Self

import yaml
from pydantic import AfterValidator, Field, NonNegativeFloat, PositiveInt, model_validator

from distgraph.options import Options, Text

_PERIODS = ("auto", "hour", "day", "week", "month", "quarter", "year")
_STREAM_SWITCHES = (
    *("time_code", "message", "message_peer", "aggregator", "random_start", "embedding"),
    *("decoder_input", "decoder_layers"),
)
_STREAM_UPDATERS = ("gru", "lstm", "rnn")
_FEW_EDGES = 32  # read for a node
_NEF_TGN = "distgraph.models.nef_tgn.NefTgn"


def _typed(arguments: dict[str, Any]) -> dict[str, Any]:
    """The command line gives text, and a layer wants `heads=2` as a number."""
    return {k: yaml.safe_load(v) if isinstance(v, str) else v for k, v in arguments.items()}


class NefOptions(Options):
    """Neighbourhood edge features: what anonymous walks from both nodes say about a pair."""

    in_messages: bool = False
    """Add an event's NEF to its messages (the paper's Msg switch)."""
    in_embedding: bool = False
    """Add a NEF to each first-hop edge of the embedding (the paper's Emb switch)."""
    in_decoder: bool = False
    """Give the decoder the candidate pair's NEF. Messages then reuse it, detached."""
    walks: int = Field(8, ge=1, le=255)
    """Walks from each node of a pair."""
    hops: int = Field(2, ge=1, le=8)
    """Steps in a walk."""
    bias: Literal["rank", "decay"] = "rank"
    """Pick a hop log-uniformly by recency rank, or with weight exp(-decay * age)."""
    decay: NonNegativeFloat | None = None
    """Per second; 0 is uniform. Default: one over a node's mean gap between training events."""
    features: bool = False
    """Read edge and node features along walks, besides age and direction."""
    width: PositiveInt = 32
    """Width of a position's code, a walk's code and the NEF."""
    encoder: Literal["mlp", "lstm", "mean"] = "mlp"
    """How a walk's positions become one code (lstm against mean is the paper's RNN switch)."""
    pooling: Literal["mean", "attention"] = "mean"
    """How the walks' codes become the NEF."""

    @property
    def used(self) -> bool:
        return self.in_messages or self.in_embedding or self.in_decoder

    @property
    def reused_in_messages(self) -> bool:
        return self.in_messages and self.in_decoder

    @property
    def sampled_for_messages(self) -> bool:
        return self.in_messages and not self.in_decoder

    @model_validator(mode="after")
    def _check_sizes(self) -> Self:
        if self.encoder == "lstm" and self.width % 2:
            raise ValueError("model.nef.width must be even: each LSTM direction takes half")
        # A position's counts are packed into one int64.
        if self.encoder != "mlp" and (self.walks + 1) ** (self.hops + 1) >= 2**63:
            raise ValueError("model.nef.walks and model.nef.hops are too many; lower either")
        return self


class RolandOptions(Options):
    """What only snapshot models have."""

    updates_all: bool = False
    """Update every node in every snapshot, as the reference does, and not only the active ones."""
    layer: str | None = None
    """A PyG layer such as GCNConv, or a class's import path. Default: residual edge convolution."""
    layer_arguments: Annotated[dict[str, Any], AfterValidator(_typed)] = Field(default_factory=dict)
    """Keyword arguments for that layer."""
    both_ways: bool = True
    """Pass messages against the direction of an edge too."""
    reads_receiver: bool = False
    """A message of the residual edge convolution also reads its receiver."""
    raw_edges: bool = False
    """Describe an edge as the reference does: time and unscaled numbers, under batch norm."""
    input_blocks: int = Field(0, ge=0, le=4)
    """Linear blocks before the first layer."""
    norm: Literal["layer", "batch", "none"] = "layer"
    """What follows each block and layer."""
    ema_share: float = Field(0.5, gt=0, le=1)
    """The new vector's share under model.updater=ema."""
    mlp_layers: int = Field(2, ge=1, le=8)
    """Linear layers under model.updater=mlp."""
    attention_window: int = Field(10, ge=2, le=100)
    """Snapshots that model.updater=attention sees, the new one included."""
    decoder_width: PositiveInt | None = None
    """Default: twice model.width."""
    pair_statistics: bool = True
    """If false, model.statistics describes nodes only."""

    @property
    def biased(self) -> bool:
        """Batch norm cancels a bias, whose gradient is then rounding noise that Adam amplifies."""
        return self.norm != "batch"

    @property
    def divisible(self) -> bool:
        """Whether trainers can share a step. Batch norm must see all of it."""
        return not (self.updates_all or self.raw_edges or self.norm == "batch")


def checked_period(text: str) -> str:
    length = re.fullmatch(r"(\d+) ?events|(\d+(?:\.\d+)?)%?", text)
    if text not in _PERIODS and not (length and float(length[1] or length[2])):
        raise ValueError(f"expected {', '.join(_PERIODS)}, seconds, a share like 1% or 500events")
    return text


class ModelOptions(Options):
    """The defaults are plain TGN. The samplers read these too, to know what to fetch."""

    name: str = "tgn"
    """The model's name in reports."""
    factory: str = _NEF_TGN
    """Import path of the model's class."""
    arguments: dict[str, Any] = Field(default_factory=dict)
    """Keyword arguments for a class of your own."""
    snapshot: Annotated[Text, AfterValidator(checked_period)] | None = None
    """ROLAND's snapshots: hour, day, week, month, quarter, year, seconds, 1%, 500events or auto."""
    width: PositiveInt = 100
    """Width of node states and embeddings."""
    time_code: Literal["thresholds", "fourier"] = "thresholds"
    """Code an age by fixed soft thresholds on its logarithm, or by trainable cosines."""
    time_width: PositiveInt = 100
    """Width of an age's code."""
    message: Literal["identity", "mlp"] = "identity"
    """What is done to a message before the updater reads it."""
    message_peer: Literal["state", "embedding"] = "state"
    """What a message says of the other node."""
    aggregator: Literal["last", "mean"] = "last"
    """How a node's events within one step become one message."""
    mean_over: PositiveInt = 4
    """The mean aggregator covers this many of the latest."""
    updater: Literal["gru", "lstm", "rnn", "moving_average", "ema", "mlp", "attention"] = "gru"
    """What folds news into a state: gru or lstm; rnn for streams; the rest for ROLAND."""
    random_start: bool = False
    """Start every node from one random vector, not from zeros."""
    embedding: Literal["attention", "sum", "projection", "state"] = "attention"
    """How a state becomes an embedding; the first two read neighbours."""
    layers: int = Field(1, ge=1, le=16)
    """Hops of neighbours that the embedding reads."""
    neighbours: PositiveInt = 10
    """Latest neighbours read at each hop."""
    heads: PositiveInt = 2
    """Attention heads."""
    statistics: bool = False
    """Give the embedding a node's counts and ages, and the decoder the pair's."""
    statistics_window: PositiveInt = 256
    """Those counts cover this many of each node's latest events."""
    path_partners: PositiveInt = 8
    """Counted three-step paths leave through this many of each node's latest partners."""
    path_events: PositiveInt = 16
    """And follows this many of each such partner's latest events."""
    decoder_input: Literal["embedding", "state"] = "embedding"
    """What the decoder reads of each node."""
    decoder_layers: int = Field(2, ge=2)
    """Linear layers in the decoder."""
    retrieval_weight: NonNegativeFloat = 0.0
    """Weight of a loss on the embeddings' dot product, which keeps them useful by themselves."""
    nef: NefOptions = NefOptions()
    roland: RolandOptions = RolandOptions()

    @property
    def block_hops(self) -> int:
        """A layer of PyG's may weigh a message by its sender's degree, which takes one hop more."""
        return self.layers + (self.roland.layer is not None)

    @property
    def neighbour_hops(self) -> int:
        return self.layers if self.embedding in ("attention", "sum") else 0

    @property
    def attends(self) -> bool:
        return (self.updater if self.snapshot else self.embedding) == "attention"

    @property
    def has_light_steps(self) -> bool:
        """Whether a pair costs only a few products of the model's width."""
        nef = self.nef
        many_walks = nef.in_embedding or nef.walks * nef.hops > _FEW_EDGES
        heavy_walks = nef.used and (nef.encoder != "mlp" or many_walks)
        few_neighbours = self.neighbours**self.neighbour_hops <= _FEW_EDGES
        return self.factory == _NEF_TGN and few_neighbours and not heavy_walks

    @property
    def events_per_message(self) -> int:
        return self.mean_over if self.aggregator == "mean" else 1

    @model_validator(mode="after")
    def _check_parts_fit(self) -> Self:
        if self.snapshot and (self.updater == "rnn" or self.nef.used):
            raise ValueError("model.updater=rnn and model.nef are for stream models, not ROLAND")
        for name in _STREAM_SWITCHES if self.snapshot else ():
            if getattr(self, name) != ModelOptions.model_fields[name].default:
                raise ValueError(f"model.{name} is for stream models, which take no model.snapshot")
        if not self.snapshot:
            if self.updater not in _STREAM_UPDATERS or self.roland != RolandOptions():
                raise ValueError("this model.updater and model.roland need model=roland")
            if self.layers > 3:
                raise ValueError("model.layers is at most 3 for a stream model")
        if self.roland.updates_all and self.statistics:
            raise ValueError("model.statistics cannot go with model.roland.updates_all")
        if self.attends and self.width % self.heads:
            raise ValueError("model.width must be a multiple of model.heads")
        if self.nef.in_embedding and not self.neighbour_hops:
            raise ValueError("model.nef.in_embedding needs model.embedding=attention or sum")
        return self
