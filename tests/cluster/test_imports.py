import subprocess
import sys


def test_the_processes_between_driver_and_trainers_import_neither_torch_nor_numba():
    code = "import sys; from distgraph.cluster import ray_standby, ray_train; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "ray.train" in modules
    assert not {"torch", "numba"} & set(modules)
