"""Calls a function in a process of its own, and watches its private memory and its disk."""

import json
import pkgutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import nullcontext, suppress
from itertools import count, takewhile
from pathlib import Path
from typing import Any

import psutil

from distgraph.cluster.signals import stop_requests
from distgraph.errors import DistgraphError
from distgraph.progress import SILENT, Progress
from distgraph.reporting.console import console_progress

_SECONDS_BETWEEN_LOOKS = 0.1
_LOOKS_BETWEEN_WALKS = 5


def measure(
    function: str,
    progress: Progress,
    watched: Path | None = None,
    environment: dict[str, str] | None = None,
    **arguments: Any,
) -> dict[str, Any]:
    """Return the figures that `module:function` returns, and the peaks that it reached.

    Watching a folder's size takes time from the child, so ask for it only where it is reported.
    """
    # SIGTERM would otherwise leave the child running.
    with stop_requests(patient=False), tempfile.TemporaryDirectory() as scratch:
        answer = Path(scratch, "answer.json")
        call = json.dumps([function, arguments, str(answer), progress is SILENT])
        memory = disk = 0
        with subprocess.Popen([sys.executable, "-m", __name__, call], env=environment) as child:
            try:
                process = psutil.Process(child.pid)
                for look in takewhile(lambda _: child.poll() is None, count()):
                    with suppress(psutil.Error, OSError):  # a file or the process has just gone
                        memory = max(memory, private_bytes(process))
                        if watched and look % _LOOKS_BETWEEN_WALKS == 0:
                            held = disk_bytes(watched) + _nameless_bytes(process, watched)
                            disk = max(disk, held)
                    time.sleep(_SECONDS_BETWEEN_LOOKS)
            finally:
                child.kill()
        if child.returncode:
            raise DistgraphError(f"A measurement ended with status {child.returncode}: {function}")
        if isinstance(figures := json.loads(answer.read_text()), str):
            raise DistgraphError(figures)
        on_disk = {"disk_gb": max(disk, disk_bytes(watched)) / 1e9} if watched else {}
        return dict(figures) | {"private_gb": memory / 1e9} | on_disk


def disk_bytes(folder: Path) -> int:
    return sum(path.stat().st_blocks * 512 for path in folder.rglob("*"))


def private_bytes(process: psutil.Process) -> int:
    """Leave out the pages of mapped files, which the system can take back. Only Linux tells."""
    memory = process.memory_info()
    return int(memory.rss - getattr(memory, "shared", 0))


def _nameless_bytes(process: psutil.Process, folder: Path) -> int:
    """Count the scratch files that last only while they are mapped."""
    maps = Path(f"/proc/{process.pid}/maps")
    lines = maps.read_text(errors="replace").splitlines() if maps.exists() else []
    spans = (line.split()[0] for line in lines if str(folder) in line and "(deleted)" in line)
    return sum(int(stop, 16) - int(start, 16) for start, stop in (s.split("-") for s in spans))


def _answer(function: str, arguments: dict[str, Any], answer: str, quiet: bool) -> None:
    with nullcontext(SILENT) if quiet else console_progress() as progress:
        try:
            figures = pkgutil.resolve_name(function)(progress=progress, **arguments)
        except DistgraphError as error:
            figures = str(error)
        except KeyboardInterrupt:  # the parent has had it too, and says so
            sys.exit(128 + signal.SIGINT)
    Path(answer).write_text(json.dumps(figures))


if __name__ == "__main__":
    _answer(*json.loads(sys.argv[1]))
