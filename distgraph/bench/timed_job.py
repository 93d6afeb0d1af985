"""Times one job as a user's program or shell calls it."""

import pkgutil
import time
from typing import Any

from distgraph.progress import Progress


def time_job(
    job: str, options: dict[str, Any], progress: Progress, as_command: bool = False
) -> dict[str, Any]:
    """The time includes importing torch, opening the run and writing the output."""
    started, returned = time.perf_counter(), None
    if as_command:
        arguments = [f"{key}={value}" for key, value in options.items()]
        pkgutil.resolve_name("distgraph.cli:main")(job, ["--quiet", *arguments])
    else:
        returned = pkgutil.resolve_name(f"distgraph:{job}")(options, quiet=True)
    return {"seconds": time.perf_counter() - started, "returned": returned}
