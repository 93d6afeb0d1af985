"""The wheel, in a read-only environment that holds only what the wheel says that it needs."""

import json
import os
import subprocess
import sys
import sysconfig
import venv
from importlib.metadata import Distribution, distribution
from pathlib import Path

import pytest
from packaging.requirements import Requirement

import distgraph
from graphs import SMALL, habitual_events

ROOT = Path(__file__).parents[1]


def needed_by(package, extras=(), seen=None):
    seen = {} if seen is None else seen
    for need in map(Requirement, package.requires or ()):
        wanted = not need.marker or any(need.marker.evaluate({"extra": e}) for e in ("", *extras))
        if wanted and (key := (need.name, *sorted(need.extras))) not in seen:
            seen[key] = distribution(need.name)
            needed_by(seen[key], need.extras, seen)
    return seen.values()


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    """The dependencies are links to those of this environment, so nothing is downloaded."""
    folder = tmp_path_factory.mktemp("wheel")
    build = [sys.executable, "-m", "hatchling", "build", "--target=wheel", f"--directory={folder}"]
    subprocess.run(build, cwd=ROOT, check=True)
    venv.create(folder / "venv", symlinks=True)
    pip = [sys.executable, "-m", "pip", f"--python={folder}/venv/bin/python", "install", "--quiet"]
    wheel = folder / f"distgraph-{distgraph.__version__}-py3-none-any.whl"
    subprocess.run([*pip, "--no-index", "--no-deps", wheel], check=True, env=_without_checkout())
    site = site_of(folder / "venv")
    for package in needed_by(Distribution.at(next(site.glob("distgraph-*.dist-info")))):
        for name in {file.parts[0] for file in package.files} - {"..", "__pycache__"}:
            if not (site / name).exists():
                (site / name).symlink_to(package.locate_file(name))
    return folder / "venv"


def site_of(environment):
    return Path(sysconfig.get_path("purelib", "venv", {"base": environment}))


def _without_checkout():
    return {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}


def command(environment, folder, *arguments):
    """A mount, since root can write to a file of any mode."""
    read_only = 'mount --bind -o ro "$0" "$0" && exec "$0/bin/distgraph" "$@"'
    return subprocess.run(
        ["unshare", "--map-root-user", "--mount", "sh", "-c", read_only, environment, *arguments],
        cwd=folder,
        env=_without_checkout() | {"NUMBA_DEBUG_CACHE": "1"},
        capture_output=True,
        text=True,
        check=False,
    )


def test_the_wheel_holds_every_file_of_the_package_and_its_configs(environment):
    def files(folder):
        found = (file for file in folder.rglob("*.*") if "__pycache__" not in file.parts)
        return {file.relative_to(folder) for file in found}

    configs = {"configs" / file for file in files(ROOT / "configs")}
    assert files(site_of(environment) / "distgraph") == files(ROOT / "distgraph") | configs


def test_it_trains_with_a_users_config_finds_its_kernels_and_names_a_missing_extra(
    environment, tmp_path
):
    rows = "".join(f"{src}|{dst}|{time}\n" for src, dst, time in habitual_events(300))
    (tmp_path / "ledger.txt").write_text(f"von|an|tag\n{rows}")
    (tmp_path / "mine/data").mkdir(parents=True)
    (tmp_path / "mine/data/ledger.yaml").write_text(
        "{path: ledger.txt, src: von, dst: an, time: tag}"
    )
    options = [f"{key}={value}" for key, value in SMALL.items()]
    train = ["train", "--config-dir=mine", "data=ledger", "train.epochs=1", *options]
    for out in ("first", "second"):
        done = command(environment, tmp_path, *train, f"out={out}")
        assert done.returncode == 0, done.stderr
    assert json.loads((tmp_path / "second/metrics.json").read_text())["data"]["events"] == 300
    assert "[cache] data loaded" in done.stdout
    assert "[cache] data saved" not in done.stdout

    refused = command(environment, tmp_path, "predict", "run=first", "out=leads.csv")
    assert refused.stderr.endswith("Run: pip install faiss-cpu lightgbm\n"), refused.stderr
