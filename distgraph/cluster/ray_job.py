"""What differs inside `ray job submit`. Imports no Ray."""

import os
from pathlib import Path

import psutil


def inside_ray_job() -> bool:
    return "RAY_JOB_CONFIG_JSON_ENV_VAR" in os.environ


def lasting_path(path: str) -> str:
    """Resolve a relative path against the folder in which this node's Ray was started.

    A job with a working directory runs in a temporary copy of it, which Ray later deletes.
    """
    if not inside_ray_job() or "://" in path or path.startswith("~"):
        return path
    raylet = next((up for up in psutil.Process().parents() if up.name() == "raylet"), None)
    return str(Path(raylet.cwd() if raylet else Path.home(), path))


def readable_path(path: str) -> str:
    """Like `lasting_path`, but a file that was uploaded with the job comes first."""
    uploaded = not Path(path).is_absolute() and inside_ray_job() and any(Path().glob(path))
    return path if uploaded else lasting_path(path)
