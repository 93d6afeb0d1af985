"""Joins or starts a Ray cluster."""

import logging
import os
import secrets
import site
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path

import ray

from distgraph.allowance import usable_cores
from distgraph.config.run import ClusterOptions
from distgraph.errors import DistgraphError
from distgraph.store.location import without_credentials

_connect = partial(ray.init, logging_level=logging.ERROR, log_to_driver=False)
_TOKEN = secrets.token_hex(32)
_LONGEST_TEMPORARY_PATH = 39  # bytes: Ray's sockets add 68, and the system allows 107
_NO_REPORTS = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/"}
# Ray would start a worker for each core and wait for them, though none has our actors' HOME.
_NO_IDLE_WORKERS = {"RAY_enable_worker_prestart": "0", "RAY_prestart_worker_first_driver": "0"}


@contextmanager
def ray_session(cluster: ClusterOptions) -> Iterator[None]:
    """Leave a connection that the caller already has as it is."""
    address = cluster.address or os.environ.get("RAY_ADDRESS")
    with ExitStack() as stack:
        if not ray.is_initialized():
            stack.enter_context(_joined(address) if address else _private_cluster())
        yield


@contextmanager
def _joined(address: str) -> Iterator[None]:
    try:
        context = _connect(address)
    except ray.exceptions.AuthenticationError as error:  # it names the remedy
        fault = f"Cannot sign in to Ray at {address}: {error}"
        raise DistgraphError(without_credentials(fault)) from None
    except (ConnectionError, ValueError, RuntimeError) as error:  # the last for an unknown scheme
        fault = without_credentials(f"Cannot reach Ray at {address}: {error}")
        raise DistgraphError(f"{fault}\nCheck cluster.address.") from None
    with context:
        yield


@contextmanager
def _private_cluster() -> Iterator[None]:
    """Start Ray on this machine, such that it calls no outside address.

    Even with usage statistics off, a head posts one report, and probes the cloud metadata
    addresses unless its home folder holds a cluster file. So the head gets a home of its own.
    """
    workers = {"env_vars": {"HOME": str(Path.home())}}
    settings = _NO_REPORTS | _NO_IDLE_WORKERS
    settings["PYTHONUSERBASE"] = site.getuserbase()  # or Python would look for it in the new home
    if len(os.fsencode(os.environ.get("TMPDIR", ""))) > _LONGEST_TEMPORARY_PATH:
        settings["RAY_TMPDIR"] = os.environ.get("RAY_TMPDIR", "/tmp")
    with tempfile.TemporaryDirectory() as home, _environment(RAY_AUTH_TOKEN=_token()):
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        with _environment(HOME=home, **settings):
            context = _connect(
                "local", num_cpus=usable_cores(), include_dashboard=False, runtime_env=workers
            )
        with context:
            yield


def _token() -> str:
    """Ray keeps the first that a process reads, so this must suit the user's other clusters too."""
    if token := os.environ.get("RAY_AUTH_TOKEN"):
        return token
    saved = Path(os.environ.get("RAY_AUTH_TOKEN_PATH") or Path.home() / ".ray" / "auth_token")
    with suppress(OSError):
        return saved.read_text().strip() or _TOKEN
    return _TOKEN


@contextmanager
def _environment(**values: str) -> Iterator[None]:
    before = {name: os.environ[name] for name in values if name in os.environ}
    os.environ.update(values)
    try:
        yield
    finally:
        for name in values:
            del os.environ[name]
        os.environ.update(before)
