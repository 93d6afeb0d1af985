"""The switches that turn one set of parts into each model."""

from typing import Any, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveInt, model_validator

from distgraph.options import Options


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


class ModelOptions(Options):
    """The defaults are plain TGN. The samplers read these too, to know what to fetch."""

    name: str = "tgn"
    """The model's name in reports."""
    factory: str = "distgraph.models.nef_tgn.NefTgn"
    """Import path of the model's class."""
    arguments: dict[str, Any] = Field(default_factory=dict)
    """Keyword arguments for a class of your own."""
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
    updater: Literal["gru", "lstm", "rnn"] = "gru"
    """The cell that folds a message into the state."""
    random_start: bool = False
    """Start every node from one random vector, not from zeros."""
    embedding: Literal["attention", "sum", "projection", "state"] = "attention"
    """How a state becomes an embedding; the first two read neighbours."""
    layers: int = Field(1, ge=1, le=3)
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

    @property
    def neighbour_hops(self) -> int:
        return self.layers if self.embedding in ("attention", "sum") else 0

    @property
    def events_per_message(self) -> int:
        return self.mean_over if self.aggregator == "mean" else 1

    @model_validator(mode="after")
    def _check_parts_fit(self) -> Self:
        if self.embedding == "attention" and self.width % self.heads:
            raise ValueError("model.width must be a multiple of model.heads")
        if self.nef.in_embedding and not self.neighbour_hops:
            raise ValueError("model.nef.in_embedding needs model.embedding=attention or sum")
        return self
