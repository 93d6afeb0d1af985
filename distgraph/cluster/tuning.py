"""Settings that torch reads from the environment, and only as it starts."""

import os


def tune_torch() -> dict[str, str]:
    """Set what the user has not. Returns the settings, for workers."""
    # Large tensors get huge pages, or a large step spends a quarter of its time in page faults.
    settings = {"THP_MEM_ALLOC_ENABLE": "1"}
    # By default a thread spins for milliseconds on one that has lost its core, which makes training
    # ten times slower beside other work. A short wait costs nothing on an idle machine.
    policy = os.environ.get("OMP_WAIT_POLICY")
    settings |= {"OMP_WAIT_POLICY": policy} if policy else {"GOMP_SPINCOUNT": "3000"}
    return {name: os.environ.setdefault(name, value) for name, value in settings.items()}
