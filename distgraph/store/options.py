"""The `data.*` options. Nothing heavy is imported, so that a mistyped option fails at once."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from distgraph.options import Options, Text, as_text


def as_list(value: Any) -> Any:
    """Accept `a,b`, `[a,b]` and `[]`, and a lone value as a list of one."""
    value = as_text(value)
    if not isinstance(value, str):
        return value
    if value.startswith("[") and value.endswith("]"):
        value = value[1:-1]
    return [item.strip() for item in value.split(",") if item.strip()]


TextList = Annotated[tuple[Text, ...], BeforeValidator(as_list)]
Columns = Annotated[TextList, Field(min_length=1)]
Side = Literal["src", "dst"]

CONDITION = re.compile(r"^([^<>!=]+)(<=|>=|!=|<|>|=)([^<>=]*)$")
DATE_ORDERS = ("day_first", "month_first")

_TIME_WORDS = ("s", "ms", "us", "ns", "counter", *DATE_ORDERS)
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}
_BANK_ONLY = ("events", "nodes")
_FILES_ONLY = (
    *("src", "dst", "time", "time_format", "decimal", "placeholders"),
    *("separator", "header", "skip_lines", "encoding", "filter", "bad_rows"),
)
_NOT_FOR_TGB = (*_BANK_ONLY, *_FILES_ONLY, "url", "query", "since", "until", "label")
_HYDRA_MISSING = "???"


class DataOptions(Options):
    """Which events to use, and how to read them."""

    path: Text | None = None
    """CSV or Parquet: a file, glob, folder or URL. Without it, the synthetic bank."""
    query: Text | None = None
    """A SQL query, in DuckDB's dialect, whose rows are the events; in place of data.path."""
    filter: TextList = ()
    """Read only the partition folders that meet conditions like country=DE|FR,month>=3."""
    url: Text | None = Field(None, pattern="^https?://")
    """A public file to download once and cache, unless data.path is set."""
    tgb: Literal["tgbl-wiki", "tgbl-coin"] | None = None
    """A link set to read with py-tgb: downloaded once, unless data.path names its folder."""
    src: Columns | None = None
    """The sender's column, by name or zero-based position; several if the id spans them."""
    dst: Columns | None = None
    """The recipient's column, or columns."""
    time: Columns | None = None
    """The time's column; two if date and time of day are apart."""
    features: TextList | None = None
    """Columns that describe an event. Default: a recognised amount, type and currency."""
    categories: TextList = ()
    """Further features, read as categories even if they hold digits."""
    currency: Text | None = None
    """The currency's column: a category, within which amounts are scaled. Default: a usual name."""
    label: Text | None = None
    """The column that gives the sender's class at each event. It is never a feature."""
    node_table: Text | None = None
    """CSV or Parquet with a row of static features for each account."""
    node_id: Columns | None = None
    """The node table's id column, or columns. Default: a usual name."""
    node_side: Side | None = None
    """Whom that table describes, if a bipartite store's senders and recipients share ids."""
    node_features: TextList = ()
    """The node table's columns that describe an account."""
    node_categories: TextList = ()
    """Further node features, read as categories even if they hold digits."""
    bipartite: bool = False
    """Senders and recipients have separate ids, like users and items."""
    since: Text | None = None
    """Use events from this time on."""
    until: Text | None = None
    """Use events strictly before this time."""
    time_format: Text | None = None
    """Unix s, ms, us or ns, counter, day_first, month_first, or a pattern like %d/%m/%Y."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark in amounts, where the values leave doubt."""
    placeholders: TextList = ("NULL", "null", "NaN", "nan", "N/A", "n/a", "#N/A", "\\N")
    """Ids that stand for nobody. Their rows are skipped and counted, like blank ones."""
    bad_rows: Literal["stop", "skip"] = "stop"
    """Whether an unreadable row stops ingest, or is counted and kept in skipped.parquet."""
    separator: Text | None = None
    """The character between CSV columns, or tab or space. Default: detected."""
    header: bool | None = None
    """Whether the first CSV row names the columns. Default: detected."""
    skip_lines: int | None = Field(None, ge=0)
    """Lines of title above the CSV table. Default: detected."""
    encoding: Text = "utf-8"
    """The CSV's text encoding, such as cp1252 or utf-16."""
    memory_gb: float = Field(2.0, ge=0.25)
    """Memory for ingest's joins and sorts, which spill to disk beyond it."""
    events: int = Field(100_000, ge=2)
    """Events in the synthetic bank."""
    nodes: int | None = Field(None, ge=2)
    """Accounts in the synthetic bank. Default: a tenth of the events."""
    seed: int = Field(0, ge=0)
    """Seed of the synthetic bank."""

    @property
    def names_events(self) -> bool:
        """If not, a job that has a store takes it as it is."""
        return self != DataOptions(memory_gb=self.memory_gb)

    @field_validator("separator")
    @classmethod
    def _one_character(cls, separator: str | None) -> str | None:
        if separator is not None:
            separator = _SEPARATOR_NAMES.get(separator, separator)
            if len(separator) != 1 or separator in '"\r\n':
                raise ValueError("expected one character, or tab or space")
        return separator

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, encoding: str) -> str:
        try:
            "a".encode(encoding)
        except LookupError:
            raise ValueError("expected an encoding like utf-8, cp1252 or utf-16") from None
        return encoding

    @field_validator("filter")
    @classmethod
    def _conditions(cls, conditions: tuple[str, ...]) -> tuple[str, ...]:
        if not all(map(CONDITION.match, conditions)):
            raise ValueError("expected conditions like country=DE|FR,month>=3")
        return conditions

    @field_validator("time_format")
    @classmethod
    def _unit_or_pattern(cls, time_format: str | None) -> str | None:
        if time_format and time_format not in _TIME_WORDS and "%" not in time_format:
            raise ValueError(f"expected {', '.join(_TIME_WORDS)} or a pattern like %d/%m/%Y")
        return time_format

    @model_validator(mode="after")
    def _fits_the_source(self) -> Self:
        if self.path == _HYDRA_MISSING:
            raise ValueError("this data has no public file. Set data.path to an export of it")
        if self.query and (self.path or self.filter):
            raise ValueError("data.query names its own input, so drop data.path and data.filter")
        misfits: tuple[str, ...]
        if self.tgb:
            misfits, fault = _NOT_FOR_TGB, f"cannot go with {self.tgb}, which is read as it is"
        elif self.path or self.url or self.query:
            misfits, fault = (
                _BANK_ONLY,
                (
                    "sizes the synthetic bank, so it cannot go with a file. "
                    "To use a part of a file, set data.since or data.until"
                ),
            )
        else:
            misfits, fault = _FILES_ONLY, "describes a file, so it needs data.path"
        # By value, since a saved configuration spells out every default.
        for name in misfits:
            if getattr(self, name) != type(self).model_fields[name].default:
                raise ValueError(f"data.{name} {fault}")
        if not self.node_table and (self.node_id or self.node_features or self.node_categories):
            raise ValueError("data.node_id, node_features and node_categories need data.node_table")
        if self.node_side and not self.node_table:
            raise ValueError("data.node_side needs data.node_table")
        if self.nodes and self.nodes > self.events:
            raise ValueError(f"data.nodes cannot exceed data.events, which is {self.events}")
        return self
