"""Times one job as a user's program calls it."""

import pkgutil
import time
from typing import Any

from distgraph.progress import Progress


def time_job(job: str, options: dict[str, Any], progress: Progress) -> dict[str, Any]:
    """The time includes importing torch, opening the run and writing the output."""
    started = time.perf_counter()
    returned = pkgutil.resolve_name(f"distgraph:{job}")(options, quiet=True)
    return {"seconds": time.perf_counter() - started, "returned": returned}
