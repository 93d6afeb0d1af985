"""The options of an ingest."""

from distgraph.options import Options, Text
from distgraph.store.options import DataOptions


class IngestConfig(Options):
    store: Text
    """The folder or URL to write."""
    data: DataOptions = DataOptions()
