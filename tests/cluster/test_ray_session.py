"""A Ray that distgraph starts, in surroundings that a user has and the other tests do not."""

import sys
import sysconfig
from pathlib import Path

CONNECTING = """
import ray
from distgraph.cluster.ray_session import ray_session
from distgraph.config.run import ClusterOptions

def cores(address=None):
    with ray_session(ClusterOptions(name="ray", address=address)):
        return ray.get(ray.remote(lambda: ray.cluster_resources()).remote(), timeout=100)["CPU"]
"""


def assert_runs(network, surroundings, code, python=sys.executable):
    status, output = network.run(*surroundings, python, "-c", CONNECTING + code)
    assert status == 0, output


def test_it_starts_from_packages_in_the_users_home(network, tmp_path):
    packages = Path(sysconfig.get_path("purelib", "posix_user", {"userbase": tmp_path / ".local"}))
    packages.parent.mkdir(parents=True)
    packages.symlink_to(sysconfig.get_path("purelib"))
    assert_runs(network, ("env", f"HOME={tmp_path}"), "assert cores()", sys._base_executable)


def test_it_starts_in_a_batch_job_with_one_core_and_a_long_tmpdir(network, tmp_path):
    (scratch := tmp_path / ("long" * 10)).mkdir()
    confine = "import os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])"
    surroundings = ("env", "-u", "RAY_TMPDIR", f"TMPDIR={scratch}")
    assert_runs(network, surroundings, f"{confine}; assert cores() == 1")


def test_a_cluster_whose_token_is_in_a_file_can_be_joined_afterwards(head):
    save = 'mkdir -p ~/.ray && echo "$RAY_AUTH_TOKEN" > ~/.ray/auth_token && unset RAY_AUTH_TOKEN'
    surroundings = ("sh", "-c", f'{save} && exec "$@"', "sh")
    assert_runs(head, surroundings, "assert cores() and cores('127.0.0.1:6379') == 2")
