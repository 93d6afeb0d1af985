"""The options of the jobs that use a trained run."""

import re
from typing import Annotated, Self

from pydantic import AfterValidator, Field, PositiveFloat, PositiveInt, model_validator

from distgraph.config.model import checked_period
from distgraph.config.run import ClusterOptions, MemoryOptions, Moment, Seed
from distgraph.options import Options, Text
from distgraph.store.options import Columns, DataOptions, Side


def _checked_horizon(text: str) -> str:
    if not re.fullmatch(r"[0-9]+(\.[0-9]+)?[d%]?", text):
        raise ValueError("expected days like 30d, seconds, a share like 10%, or null")
    return text


class UseConfig(Options):
    run: Text
    """The folder or URL of a finished run."""
    version: PositiveInt | None = None
    """Training makes version 1, and each update one more. Default: the latest."""
    store: Text | None = None
    """The run's store, if it has moved."""
    trust_code: bool = False
    """Import a model or layer of your own that the run names."""
    cluster: ClusterOptions = ClusterOptions()
    memory: MemoryOptions = MemoryOptions()


class AnswerConfig(UseConfig):
    out: Text
    """The Parquet file to write, or a CSV if it ends in .csv."""
    at: Moment | None = None
    """Use only the events before this time. Default: all."""
    nodes: Text | None = None
    """CSV or Parquet that lists the accounts. Default: all that have an event."""
    node: Columns | None = None
    """That file's id column, or columns. Default: a usual name, or the only one."""

    @model_validator(mode="after")
    def _check_files(self) -> Self:
        if not self.out.lower().endswith((".parquet", ".pq", ".csv")):
            raise ValueError("out must end in .parquet or .csv")
        if self.node and not self.nodes:
            raise ValueError("node names a column of the file that nodes names, so set both")
        return self


class EmbedConfig(AnswerConfig):
    side: Side | None = None
    """In a bipartite store, senders or recipients. Default: as the id column's name says."""


class PredictConfig(AnswerConfig):
    pairs: Text | None = None
    """CSV or Parquet of pairs to score, in place of each account's top_k."""
    src: Columns | None = None
    """That file's sender column. Default: a usual name, or the first of two."""
    dst: Columns | None = None
    """Its recipient column."""
    top_k: int = Field(10, ge=1, le=10_000)
    """Counterparties for each account."""
    new_only: bool = False
    """Leave out those that the account has paid before."""
    horizon: Annotated[Text, AfterValidator(_checked_horizon)] | None = "10%"
    """Score payments within 30d, seconds, or a share of the events so far; null: the next event."""
    candidates: int = Field(50, ge=2, le=1_000_000)
    """About so many come from each of history, walks, popularity and embedding search."""
    searched_nodes: PositiveInt = 250_000
    """The embedding search covers this many of the latest recipients."""

    @model_validator(mode="after")
    def _check_one_mode(self) -> Self:
        if self.pairs and (self.nodes or self.new_only or "top_k" in self.model_fields_set):
            raise ValueError("pairs cannot go with nodes, top_k or new_only")
        if (self.src or self.dst) and not self.pairs:
            raise ValueError("src and dst name columns of the file that pairs names, so set that")
        return self


class EvaluateConfig(UseConfig):
    out: Text
    """The folder for metrics.json and scores.parquet."""
    data: DataOptions = DataOptions()
    since: Moment | None = None
    """Score from this time on. Default: the new events, or all that the weights did not learn."""
    period: Annotated[Text, AfterValidator(checked_period)] = "auto"
    """Report by hour, day, week, month, quarter, year, seconds, a share like 10%, or auto."""


class UpdateConfig(UseConfig):
    data: DataOptions = DataOptions()
    finetune: bool = False
    """Also train, for one pass, on every event that the weights have not learnt from."""
    learning_rate: PositiveFloat | None = None
    """For that pass. Default: the run's."""

    @model_validator(mode="after")
    def _check_rate(self) -> Self:
        if self.learning_rate and not self.finetune:
            raise ValueError("learning_rate needs finetune=true")
        return self


class LabelOptions(Options):
    path: Text
    """CSV or Parquet with a row for each label."""
    node: Columns | None = None
    """The id column, or columns. Default: a usual name."""
    side: Side | None = None
    """In a bipartite store, whom the labels are of. Default: as that name or the ids say."""
    label: Text
    """The class column."""
    positive: Text | None = None
    """Of two classes, the one to score. Default: 1, true or yes, or else the rarer."""
    date: Columns | None = None
    """The column of as-of dates: an account is described by the events before its date."""
    time_format: Text | None = None
    """As data.time_format, for those dates."""


class ClassifyConfig(UseConfig):
    out: Text
    """The folder for metrics.json and scores.parquet."""
    labels: LabelOptions
    folds: int = Field(5, ge=2, le=100)
    """Folds of the cross-validation."""
    test_share: float = Field(0.25, gt=0, lt=1)
    """The out-of-time test takes about this share of dated labels, the latest."""
    seed: Seed = 0
    """Fixes the folds and the trees."""
