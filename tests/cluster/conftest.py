"""A real Ray head, in a network of its own that holds only 127.0.0.1."""

import os
import secrets
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest
from hosts import AS_ROOT, JOIN_USER, RAY_SETTINGS, hold

CHECKOUT = Path(__file__).parents[2]


class Network:
    def __init__(self, holder, home, folder):
        self.folder = folder
        self._enter = ["nsenter", f"--target={holder.pid}", "--net", *JOIN_USER]
        # A Ray head probes the cloud metadata addresses unless its home folder holds this file.
        (home / "ray_bootstrap_config.yaml").write_text("{}")
        self._environment = os.environ | {
            "HOME": str(home),
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            **RAY_SETTINGS,
            "RAY_AUTH_TOKEN": secrets.token_hex(16),
            "RAY_TMPDIR": str(home),
            "GLOO_SOCKET_IFNAME": "lo",
        }
        self._environment.pop("RAY_ADDRESS", None)

    def start(self, *command, cwd=None):
        return subprocess.Popen(
            [*self._enter, *map(str, command)],
            cwd=cwd or self.folder,
            env=self._environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            # A test run in the background would otherwise pass on that it ignores Ctrl-C.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )

    def running(self, *command):
        """A test that fails leaves no job behind."""
        return ending(self.start(*command))

    def run(self, *command, cwd=None):
        """Return the exit status and all that was printed."""
        with ending(self.start(*command, cwd=cwd)) as process:
            output, _ = process.communicate(timeout=600)
            return process.returncode, output


@contextmanager
def ending(process):
    try:
        yield process
    finally:
        # Asked politely, a Ray head takes half a minute to end.
        if process.poll() is None:
            parent = psutil.Process(process.pid)
            for member in (parent, *parent.children(recursive=True)):
                with suppress(psutil.NoSuchProcess):
                    member.kill()
        process.wait(60)


@pytest.fixture(scope="module")
def network(tmp_path_factory):
    if not shutil.which("unshare") and not os.environ.get("CI"):
        pytest.skip("Ray is started only in a Linux network namespace")
    holder = hold("unshare", *AS_ROOT, "--net", setup="true")
    # Ray's socket paths must be short, so its home is not under pytest's folder.
    with ending(holder), tempfile.TemporaryDirectory(prefix="dg") as home:
        folder = tmp_path_factory.mktemp("checkout")
        shutil.copytree(CHECKOUT / "jobs", folder / "jobs")
        yield Network(holder, Path(home), folder)


@pytest.fixture(scope="module")
def head(network):
    with ending(network.start("ray", "start", "--head", "--block", "--num-cpus=2")):
        deadline = time.monotonic() + 120
        while network.run("ray", "job", "list")[0]:
            assert time.monotonic() < deadline, "the Ray head did not start"
            time.sleep(1)
        yield network
