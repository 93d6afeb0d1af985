"""Times one ingest. It imports no torch, which would count towards its memory."""

import tempfile
import time
from pathlib import Path
from typing import Any

from distgraph.progress import Progress
from distgraph.store.ingest import ingest
from distgraph.store.options import DataOptions


def time_ingest(path: str, store: str, memory_gb: float, progress: Progress) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:  # loads or compiles the kernels
        ingest(DataOptions(events=100), Path(folder))
    started, cpu_started = time.perf_counter(), time.process_time()
    data = DataOptions(path=path, memory_gb=memory_gb)
    manifest = ingest(data, store, progress, append=True).manifest
    return {
        "events": manifest.sources[-1].events,
        "nodes": manifest.data.nodes,
        "seconds": time.perf_counter() - started,
        "cpu_seconds": time.process_time() - cpu_started,
    }
