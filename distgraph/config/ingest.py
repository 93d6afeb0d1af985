"""The options of an ingest."""

from distgraph.options import Options, Text
from distgraph.store.options import DataOptions


class IngestConfig(Options):
    store: Text
    """The folder or URL to write."""
    dry_run: bool = False
    """Only say how a sample is read, and estimate the disk that the ingest needs."""
    data: DataOptions = DataOptions()
